"""match@8 and cover@8 on the public pools, on small samples of them, and without calculator notes.

python -m benchmarks.selection_quality ../shared/data
"""

import random
import re
import sys
from pathlib import Path

from langchain_sala import read_examples
from langchain_sala.evaluation import evaluate

SELECTORS = ["random", "bm25", "sala-paper", "sala"]
SAMPLES = 5


def print_row(label, pools, queries):
    """Print one row: the mean over `pools`, and SALA's paired gain if there is only one."""
    reports = [evaluate(pool, queries, selectors=SELECTORS, logic_key="logic") for pool in pools]

    def compute_mean(name, score):
        return sum(report[name].estimate(score).value for report in reports) / len(reports)

    cells = [
        f"{compute_mean(name, 'match'):.1f} / {compute_mean(name, 'cover'):.1f}"
        for name in SELECTORS
    ]
    gains = [reports[0]["sala"].versus(reports[0]["bm25"], score) for score in ("match", "cover")]
    gain = " / ".join(f"{g.value:+.1f} ± {g.margin:.1f}" for g in gains) if len(pools) == 1 else ""
    print("|", " | ".join([label, *cells, gain]), "|", flush=True)


def main(data):
    def read_pool(name):
        return [read_examples(data / name / f"{part}.jsonl") for part in ("pool", "queries")]

    print("| pool |", " | ".join(SELECTORS), "| sala minus bm25 |")
    print("| --- " * (len(SELECTORS) + 2) + "|")
    for name in ("svamp", "spider", "break", "gsm8k"):
        pool, queries = read_pool(name)
        print_row(name, [pool], queries)
    bare = [{**row, "answer": re.sub(r"<<.*?>>", "", row["answer"])} for row in pool]
    print_row("gsm8k, `<<notes>>` removed", [bare], queries)
    for name in ("svamp", "gsm8k"):
        pool, queries = read_pool(name)
        samples = [random.Random(seed).sample(pool, 200) for seed in range(SAMPLES)]
        print_row(f"{name}, 200 examples", samples, queries)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
