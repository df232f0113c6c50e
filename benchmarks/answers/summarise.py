"""Print right answers for each pool that run.sh measured, and for all of them together."""

import json
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

from langchain_sala.evaluation.intervals import estimate_mean, estimate_paired_difference
from langchain_sala.evaluation.tables import format_markdown_table, format_with_margin

SELECTORS = ("minilm", "sala", "sala-minilm")


def read_trials(directory):
    """For each selector, its trials in order, as (question, whether the reply was right)."""
    trials = defaultdict(list)
    for path in (directory / "trials.jsonl", directory / "random" / "trials.jsonl"):
        for trial in map(json.loads, path.read_bytes().splitlines()):
            is_right = "correct" in trial["outcomes"].values()
            trials[trial["selector"]].append((trial["question"], is_right))
    return trials


def read_scores(trials, selector):
    return np.array([is_right for _, is_right in trials[selector]], float)


def compare_with_minilm(trials):
    minilm, *ours = (read_scores(trials, name) for name in SELECTORS)
    return [
        str(len(minilm)),
        *(f"{estimate_mean(one).value:.1f}" for one in (minilm, *ours)),
        *(format_with_margin(estimate_paired_difference(one, minilm), "+") for one in ours),
    ]


def compare_with_random(trials):
    """Gains over random, on only the sample of queries that it answered."""
    random = read_scores(trials, "random")
    sampled = (
        np.array([by_question[question] for question, _ in trials["random"]], float)
        for by_question in (dict(trials[name]) for name in SELECTORS)
    )
    gains = (format_with_margin(estimate_paired_difference(one, random), "+") for one in sampled)
    return [str(len(random)), f"{estimate_mean(random).value:.1f}", *gains]


def main(out):
    pools = {path.parent.name: read_trials(path.parent) for path in out.glob("*/trials.jsonl")}
    together = {
        name: [trial for trials in pools.values() for trial in trials[name]]
        for name in (*SELECTORS, "random")
    }
    rows = [*sorted(pools.items()), ("together", together)]
    tables = {
        compare_with_minilm: [*SELECTORS, *(f"{name} - minilm" for name in SELECTORS[1:])],
        compare_with_random: ["random", *(f"{name} - random" for name in SELECTORS)],
    }
    for compare, header in tables.items():
        cells = [[name, *compare(trials)] for name, trials in rows]
        print(format_markdown_table(["pool", "queries", *header], cells), end="\n\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
