"""Drafts, relevance, reranking, files, readers and evaluation, on a small pool and a large one."""

import csv
import json
import tempfile
from pathlib import Path

import openpyxl
import pyarrow.parquet
import yaml

from benchmarks.speed.pools import read_pool
from benchmarks.speed.timing import format_median, print_table, time_call, time_each
from langchain_sala import SALAExampleSelector, read_examples
from langchain_sala.evaluation import evaluate
from langchain_sala.solutions import read_solution


def write_files(pool, directory):
    paths = {
        kind: Path(directory, f"pool.{kind}")
        for kind in ("jsonl", "csv", "yaml", "xlsx", "parquet")
    }
    rows = [list(pool[0]), *(list(example.values()) for example in pool)]
    paths["jsonl"].write_text("\n".join(map(json.dumps, pool)), encoding="utf-8")
    paths["yaml"].write_text(yaml.safe_dump(pool), encoding="utf-8")
    with paths["csv"].open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(paths["xlsx"])
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(pool), paths["parquet"])
    return paths


def to_conversation(example):
    turns = zip(("user", "assistant"), example.values(), strict=True)
    return {"messages": [{"role": role, "content": content} for role, content in turns]}


def measure(directory):
    pool, questions = read_pool(directory)
    queries = read_examples(directory / "queries.jsonl")[:150]
    selector, build = time_call(lambda: SALAExampleSelector.from_examples(pool, k=4))
    conversations = list(map(to_conversation, pool))
    filtering_selector = selector.with_options(min_relevance=0.05)
    results = {
        "select_examples": time_each(selector.select_examples, questions[:150]),
        "with draft=": time_each(
            lambda query: selector.select_examples(query["question"], draft=query["answer"]),
            queries,
        ),
        "with min_relevance, the first after a change": time_call(
            lambda: filtering_selector.select_examples(questions[0])
        )[1]
        * 1000,
        "with min_relevance": time_each(filtering_selector.select_examples, questions[:150]),
        "rerank 20": time_each(
            lambda question: selector.rerank(question, pool[:20]), questions[:50]
        ),
        "build": build * 1000,
        "build from conversations": time_call(
            lambda: SALAExampleSelector.from_examples(conversations)
        )[1]
        * 1000,
        "evaluate, with no model": time_call(
            lambda: evaluate(pool, selectors=["bm25", "sala"], k=4)
        )[1]
        * 1000,
    }
    with tempfile.TemporaryDirectory() as temporary_directory:
        for kind, path in write_files(pool, temporary_directory).items():
            results[f"read a .{kind} file"] = time_each(read_examples, [path, path])
    return results


def run(data):
    directories = {
        "geography, 300": data / "everyday" / "geography",
        "spider, 7,000": data / "spider",
    }
    results = [measure(directory) for directory in directories.values()]
    rows = [[work, *(format_median(times[work]) for times in results)] for work in results[0]]
    print_table("Features on SQL pools, in median ms", ["work", *directories], rows)

    notations = ["atis", "tools", "cypher", "bash", "intents"]
    pools = {name: read_pool(data / "everyday" / name) for name in notations}
    row = [
        format_median(time_each(read_solution, [e["answer"] for e in pool]))
        for pool, _ in pools.values()
    ]
    print_table("Reading one solution, in median ms", notations, [row])

    pool, questions = pools["tools"]
    selector = SALAExampleSelector.from_examples(pool, k=4)
    inputs = [{"question": question} for question in questions]
    prompts = [selector.as_chat_prompt(tool_messages=native) for native in (False, True)]
    row = [format_median(time_each(prompt.invoke, inputs)) for prompt in prompts]
    print_table("A chat prompt of tool calls, in median ms", ["as text", "as tool messages"], [row])
