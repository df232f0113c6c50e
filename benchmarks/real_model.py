"""Induce, judge and parse with a real LLM on part of SVAMP, and score the selections.

    python -m benchmarks.real_model PATH/TO/svamp MODEL --base-url http://127.0.0.1:8000/v1

The server must be OpenAI-compatible. Turn the model's thinking off there.
"""

import argparse
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import mean, stdev

from langchain_core.runnables import RunnableLambda
from langchain_openai import ChatOpenAI

from langchain_sala import ReplyError, SALAExampleSelector, read_examples
from langchain_sala.chains.proposals import read_operations
from langchain_sala.chains.step_lists import read_step_lists, read_steps
from langchain_sala.evaluation.baselines import BM25Selector
from langchain_sala.llm.responses import read_verdict
from tests.endpoint import Request

K = 8


def record_calls(llm, calls):
    """Return a Runnable that calls `llm` and appends each request and response to `calls`."""

    def call_llm(prompt):
        response = llm.invoke(prompt)
        messages = [{"content": message.text} for message in prompt.to_messages()]
        calls.append((Request({"messages": messages}), response))
        return response

    return RunnableLambda(call_llm)


def is_usable(request, response, catalogue):
    parsers = {
        "induce": read_operations,
        "judge": read_verdict,
        "group": lambda text: read_step_lists(text, catalogue, request.problems),
        "parse": lambda text: read_steps(text, catalogue),
    }
    try:
        parsers[request.kind](response.text)
    except ReplyError:
        return False
    return response.response_metadata["finish_reason"] == "stop"


def print_usable_responses(label, calls, catalogue):
    totals = Counter(request.kind for request, _ in calls)
    usable = Counter(call[0].kind for call in calls if is_usable(*call, catalogue))
    for kind, total in totals.items():
        print(f"{label}, {kind}: {usable[kind]} of {total} responses usable")


def count_correct_parses(sequences, rows):
    """Count the sequences whose arithmetic steps are exactly the reference's operators."""
    return sum(
        [step.partition(":")[2] for step in steps if step.startswith("arithmetic")] == row["logic"]
        for steps, row in zip(sequences, rows, strict=True)
    )


def score_selections(selector, pool, queries):
    """Return match@K and cover@K, in percent, for each query that has a reference."""
    logic_by_question = {row["question"]: row["logic"] for row in pool}
    matches = [
        mean(
            100 * (logic_by_question[example["question"]] == query["logic"])
            for example in selector.select_examples({"question": query["question"]})
        )
        for query in queries
        if query["logic"]
    ]
    return matches, [100 * (match > 0) for match in matches]


def format_score(scores, baseline_scores):
    """Return the mean, and its paired difference from the baseline with a 95% interval."""
    differences = [score - base for score, base in zip(scores, baseline_scores, strict=True)]
    margin = 1.96 * stdev(differences) / len(differences) ** 0.5
    return f"{mean(scores):.1f} ({mean(differences):+.1f} ± {margin:.1f})"


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("model")
    parser.add_argument("--base-url", required=True)
    parser.add_argument("--examples", type=int, default=200)
    parser.add_argument("--queries", type=int, default=100)
    return parser.parse_args()


def main():
    arguments = parse_arguments()
    pool = read_examples(arguments.data_directory / "pool.jsonl")[: arguments.examples]
    queries = read_examples(arguments.data_directory / "queries.jsonl")[: arguments.queries]
    examples = [{"question": row["question"], "answer": row["answer"]} for row in pool]
    client = ChatOpenAI(
        model=arguments.model, base_url=arguments.base_url, api_key="unused", temperature=0
    )
    calls = []
    selector = SALAExampleSelector.from_examples(
        examples, llm=record_calls(client, calls), k=K, cache=False, timeout=None
    )
    print(selector.report)
    print_usable_responses("build", calls, selector.catalogue)
    print("operations kept:", selector.report.induced)
    steps_by_question = {entry.question: entry.steps for entry in selector.entries()}
    pool_steps = [steps_by_question[row["question"]] for row in pool]
    print(f"examples with steps: {sum(map(bool, pool_steps))} of {len(pool)}")
    print(f"examples with the correct operators: {count_correct_parses(pool_steps, pool)}")

    calls.clear()
    with ThreadPoolExecutor(16) as executor:
        explanations = list(executor.map(selector.explain, [row["question"] for row in queries]))
    print_usable_responses("queries", calls, selector.catalogue)
    query_steps = [item.steps if item.parser == "llm" else [] for item in explanations]
    print(f"queries with steps: {sum(map(bool, query_steps))} of {len(queries)}")
    print(f"queries with the correct operators: {count_correct_parses(query_steps, queries)}")

    parsed_examples = [
        example | {"steps": list(steps)}
        for example, steps in zip(examples, pool_steps, strict=True)
    ]
    selectors = {
        "BM25": BM25Selector(examples, k=K),
        "no LLM": SALAExampleSelector.from_examples(examples, k=K),
        "LLM parses examples": SALAExampleSelector.from_examples(
            parsed_examples, steps_key="steps", k=K
        ),
        "LLM parses examples and queries": selector,
    }
    scores = {name: score_selections(value, pool, queries) for name, value in selectors.items()}
    print("| selector | match (minus no LLM) | cover (minus no LLM) |")
    for name, (matches, covers) in scores.items():
        baseline_matches, baseline_covers = scores["no LLM"]
        cells = format_score(matches, baseline_matches), format_score(covers, baseline_covers)
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
