"""Recall and shown as a pool grows, on both sides of each size at which the method changes.

python -m benchmarks.pool_sizes ../shared/data
"""

import random
import sys
from pathlib import Path

from langchain_sala import read_examples
from langchain_sala.evaluation import evaluate

HELD_OUT_COUNT = 300
POOL_SIZES = (50, 100, 200, 399, 400, 600, 1000, 1024, 1025, 2000, 4096, 4097, 6700)
MEASURES = ("recall", "shown")


def main(data):
    rows = read_examples(data / "spider" / "pool.jsonl")
    random.Random(1).shuffle(rows)
    examples = [{"question": row["question"], "answer": row["answer"]} for row in rows]
    held_out, pool = examples[:HELD_OUT_COUNT], examples[HELD_OUT_COUNT:]
    print("examples", *MEASURES, sep=" | ")
    for size in POOL_SIZES:
        result = evaluate(pool[:size], held_out, selectors=["sala"], k=4)["sala"]
        cells = (f"{result.estimate(measure).value:.1f}" for measure in MEASURES)
        print(size, *cells, sep=" | ", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
