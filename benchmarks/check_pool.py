"""Measure how well and how quickly `check_pool` finds wrong examples, and time a sync.

python -m benchmarks.check_pool ../shared/data [detection] [speed] [sync] [--embeddings MODEL]
"""

import argparse
import random
import re
import time
from collections import Counter
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import numpy as np

from langchain_sala import SALAExampleSelector, read_examples
from langchain_sala.evaluation import check_pool
from langchain_sala.evaluation.baselines.lexical import BM25
from langchain_sala.solutions import read_solution
lazy from langchain_sala.chains.encoder import MeanPooledEmbeddings

PARTS = ("detection", "speed", "sync")
POOL_SIZE = 300
SYNC_POOL_SIZE = 30_000
CORRUPT_FRACTION = 0.1
# The score was designed on seeds 0 to 2 of a similar procedure, so these are fresh.
SEEDS = range(100, 105)


def read_pool(directory):
    rows = read_examples(directory / "pool.jsonl")
    return [{"question": row["question"], "answer": row["answer"]} for row in rows]


def swap_solutions(pool, rng, list_partners):
    """Return {index: wrong solution}, from pairs whose different solutions are exchanged."""
    replacements = {}
    for index in rng.sample(range(len(pool)), len(pool)):
        if len(replacements) >= CORRUPT_FRACTION * len(pool):
            break
        solution = pool[index]["answer"]
        partners = (
            other
            for other in list_partners(index)
            if other not in replacements and pool[other]["answer"] != solution
        )
        if index not in replacements and (partner := next(partners, None)) is not None:
            replacements |= {index: pool[partner]["answer"], partner: solution}
    return replacements


def swap_at_random(pool, rng):
    return swap_solutions(pool, rng, lambda index: rng.sample(range(len(pool)), len(pool)))


def swap_with_nearest(pool, rng):
    bm25 = BM25([row["question"] for row in pool])
    return swap_solutions(
        pool, rng, lambda index: np.argsort(-bm25.compute_scores(pool[index]["question"])).tolist()
    )


def overwrite_at_random(pool, rng):
    """The right solution is lost, so unlike in a swap no other example is a clue."""
    return {
        index: rng.choice([row["answer"] for row in pool if row != pool[index]])
        for index in rng.sample(range(len(pool)), round(CORRUPT_FRACTION * len(pool)))
    }


def change_one_name(pool, rng):
    """Replace one of a solution's names by one that another solution of the pool uses."""
    names = [read_solution(row["answer"]).names for row in pool]
    all_names = sorted({name for row_names in names for name in row_names})
    replacements = {}
    for index in rng.sample(range(len(pool)), len(pool)):
        others = [name for name in all_names if name not in names[index]]
        if names[index] and others and len(replacements) < CORRUPT_FRACTION * len(pool):
            pattern = rf"(?i)(?<![^\W_]){re.escape(rng.choice(names[index]))}(?!\w)"
            replacement = rng.choice(others).replace("\\", r"\\")
            solution, change_count = re.subn(pattern, replacement, pool[index]["answer"])
            if change_count:
                replacements[index] = solution
    return replacements


def measure_detection(pool, corrupt, seed, embeddings):
    """Return the percent of corrupt examples among as many top scores, and the percent reported."""
    replacements = {
        index: solution
        for index, solution in corrupt(pool, random.Random(seed)).items()
        if solution != pool[index]["answer"]
    }
    if not replacements:
        return np.nan, np.nan
    rows = [{**row, "answer": replacements.get(i, row["answer"])} for i, row in enumerate(pool)]
    report = check_pool(rows, embeddings)
    top_indices = np.argsort(report.scores)[-len(replacements) :].tolist()
    reported = {finding.index for finding in report.findings if finding.kind == "mismatch"}
    return [100 * len(replacements.keys() & s) / len(replacements) for s in (top_indices, reported)]


def print_detection(pools, embeddings):
    corruptions = (swap_at_random, overwrite_at_random, swap_with_nearest, change_one_name)
    print("Each cell: percent in the top scores / percent reported as a mismatch")
    names = (corrupt.__name__ for corrupt in corruptions)
    print("pool", *names, "untouched: mismatch, conflict, duplicate (%)", sep=" | ")
    rows = {}
    for name, pool in pools.items():
        counts = Counter(finding.kind for finding in check_pool(pool, embeddings).findings)
        rows[name] = [
            *np.concatenate(
                [
                    np.mean([measure_detection(pool, corrupt, s, embeddings) for s in SEEDS], 0)
                    for corrupt in corruptions
                ]
            ),
            *(100 * counts[kind] / len(pool) for kind in ("mismatch", "conflict", "duplicate")),
        ]
    rows["mean"] = np.nanmean(list(rows.values()), axis=0)
    for name, values in rows.items():
        cells = [f"{values[i]:.1f} / {values[i + 1]:.0f}" for i in range(0, len(values) - 3, 2)]
        print(name, *cells, ", ".join(f"{value:.1f}" for value in values[-3:]), sep=" | ")


def measure_cpu_seconds(function):
    started_at = time.process_time()
    function()
    return time.process_time() - started_at


def build_and_select(pool):
    """The first selection is included, because it waits for the model to be fitted."""
    SALAExampleSelector.from_examples(pool).select_examples(pool[0]["question"])


def print_speed(pools):
    print("pool | examples | check s | build s | ratio")
    ratios = []
    for name, pool in pools.items():
        repeat_count = 3 if len(pool) <= POOL_SIZE else 1
        check, build = (
            min(measure_cpu_seconds(partial(function, pool)) for _ in range(repeat_count))
            for function in (check_pool, build_and_select)
        )
        ratios.append(check / build)
        print(f"{name} | {len(pool):,} | {check:.2f} | {build:.2f} | {ratios[-1]:.1f}", flush=True)
    print(f"mean ratio {fmean(ratios):.1f}, maximum {max(ratios):.1f}")


def print_sync_speed(pool):
    rows = [
        {**row, "question": f"{row['question']} (request {index})"}
        for index, row in enumerate(islice(cycle(pool), SYNC_POOL_SIZE))
    ]
    with TemporaryDirectory() as directory:
        started_at = time.process_time()
        selector = SALAExampleSelector.from_examples(rows, store=Path(directory, "pool.sala"))
        build = time.process_time() - started_at
        rows[0] = {**rows[0], "answer": "SELECT 1"}
        sync = measure_cpu_seconds(partial(selector.sync, rows))
    print(f"One changed row in {len(rows):,}: sync {sync:.2f} s, build {build:.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", choices=PARTS)
    parser.add_argument("--embeddings", help="A Hugging Face encoder for the detection figures.")
    arguments = parser.parse_args()
    parts = arguments.parts or PARTS
    paths = sorted(arguments.data.glob("*/*/pool.jsonl"))
    pools = {path.parent.name: read_pool(path.parent) for path in paths}
    pools = {name: pool for name, pool in pools.items() if len(pool) == POOL_SIZE}
    if "detection" in parts:
        print_detection(pools, arguments.embeddings and MeanPooledEmbeddings(arguments.embeddings))
    if "speed" in parts:
        large_pools = ("spider", "break", "gsm8k")
        print_speed(pools | {name: read_pool(arguments.data / name) for name in large_pools})
    if "sync" in parts:
        print_sync_speed(read_pool(arguments.data / "spider"))


if __name__ == "__main__":
    main()
