"""Every interface that users call, on a small pool, the real_examples one and a large one."""

import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np

from benchmarks.speed.pools import generate_examples
from benchmarks.speed.timing import (
    atime_each,
    format_number,
    format_percentiles,
    print_table,
    time_call,
    time_each,
)
from langchain_sala import SALAExampleSelector
from llama_index_sala import SALARetriever


def measure_interfaces(examples, new_examples, queries, directory):
    selector, path = (
        SALAExampleSelector.from_examples(examples),
        Path(directory, f"{len(examples)}.db"),
    )
    variables = [{"question": question} for question in queries]
    ids = []
    command = [Path(sys.executable).with_name("sala"), "select", path]
    timings = {
        "select_examples": time_each(selector.select_examples, variables),
        "aselect_examples": atime_each(selector.aselect_examples, variables),
        "with a filter": time_each(
            selector.with_options(filter={"user": 3}).select_examples, variables
        ),
        "with a token budget": time_each(
            selector.with_options(max_tokens=600).select_examples, variables
        ),
        "explain": time_each(selector.explain, variables),
        "as_prompt().invoke": time_each(selector.as_prompt().invoke, variables),
        "as_chat_prompt().invoke": time_each(selector.as_chat_prompt().invoke, variables),
        "LangChain retriever": time_each(selector.as_retriever().invoke, queries),
        "LlamaIndex retriever": time_each(SALARetriever(selector).retrieve, queries),
        "add_example": time_each(
            lambda example: ids.append(selector.add_example(example)), new_examples[:20]
        ),
        "delete": time_each(selector.delete, ids),
        "save, after a delete": [time_call(lambda: selector.save(path))[1] * 1000],
    }
    stored, load_seconds = time_call(lambda: SALAExampleSelector.load(path))
    return timings | {
        "load": [load_seconds * 1000],
        "select_examples, stored": time_each(stored.select_examples, variables),
        "add_example, stored": time_each(stored.add_example, new_examples[:20]),
        "sala select": time_each(
            lambda question: subprocess.run([*command, question], check=True, capture_output=True),
            queries[: 6 if len(examples) < 50_000 else 2],
        ),
    }, selector


def time_selections_during(work, selector, queries):
    """Time a selection every few milliseconds while another thread does `work`."""
    worker, times = threading.Thread(target=work), []
    worker.start()
    while worker.is_alive():
        question = queries[len(times) % len(queries)]
        times.append(time_call(lambda q=question: selector.select_examples(q))[1] * 1000)
        time.sleep(0.002)
    return [len(times), *format_percentiles(times), format_number(np.max(times))]


def run(pool, queries):
    real_examples = [{**example, "user": n % 10} for n, example in enumerate(pool)]
    pools = [real_examples[:100], real_examples, list(generate_examples(pool, 100_000))]
    new_examples = list(generate_examples(pool, 27_000, seed=1))
    with tempfile.TemporaryDirectory() as directory:
        timings, selectors = zip(
            *(measure_interfaces(rows, new_examples, queries[:300], directory) for rows in pools),
            strict=True,
        )
    rows = [
        [
            name,
            *(
                " / ".join(format_percentiles(times[name])[: 1 + (len(times[name]) > 10)])
                for times in timings
            ),
        ]
        for name in timings[0]
    ]
    print_table(
        "Interfaces, in ms (median / p99)",
        ["interface", *(f"{len(examples):,} examples" for examples in pools)],
        rows,
    )

    large = selectors[-1]
    jobs = {
        "500 single adds": lambda: list(map(large.add_example, new_examples[:500])),
        "one add of 26,500, which refits the model": lambda: large.add_examples(new_examples[500:]),
    }
    rows = [[name, *time_selections_during(job, large, queries)] for name, job in jobs.items()]
    header = ["meanwhile", "selections", "median ms", "p99", "longest"]
    print_table("Selecting from 100,000 examples while another thread adds", header, rows)
