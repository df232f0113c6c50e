"""Recall on follow-up questions, and on self-contained questions after an unrelated turn.

python -m benchmarks.follow_ups ../shared/data          # on the pools' queries
python -m benchmarks.follow_ups ../shared/data --tune   # on held-out pool examples

The conversations, in follow_ups.txt, are model-written. Each pool is measured a second time with
the letters of its questions and answers rotated by 13, which no word list survives.
"""

import argparse
import codecs
import random
from collections import defaultdict
from pathlib import Path
from statistics import fmean

from langchain_sala import SALAExampleSelector, read_examples
from langchain_sala.evaluation.recall import RecallScorer
from langchain_sala.prediction.follow_ups import RecentQuestions

K = 4
HELD_OUT_COUNT = 60
METHODS = {
    "last turn only": lambda questions: questions[-1],
    "concatenation": "\n".join,
    "SALA": RecentQuestions,
}


def read_conversations():
    """Return the user's messages by the file and the index of the row that they amount to."""
    conversations = defaultdict(dict)
    for line in Path(__file__).with_suffix(".txt").read_text(encoding="utf-8").splitlines():
        if line.startswith("["):
            section = conversations[line.strip("[]")]
        elif line[:1].isdigit():
            index, *questions = line.split(" | ")
            section[int(index)] = questions
    return conversations


def rotate_letters(text):
    return codecs.encode(text, "rot13")


def read_rows(path, transform):
    """Answers are transformed too, so that the values copied from questions still match."""
    return [
        {key: transform(row[key]) for key in ("question", "answer")} for row in read_examples(path)
    ]


def to_pair(row):
    return row["question"], row["answer"]


def measure_pool(path, conversations, transform):
    """Yield a table row for the follow-ups, and one for the changes of topic."""
    rows, pool = read_rows(path, transform), read_rows(path.with_name("pool.jsonl"), transform)
    if path.name == "pool.jsonl":
        rows, pool = pool[:HELD_OUT_COUNT], pool[HELD_OUT_COUNT:]
    selector = SALAExampleSelector.from_examples(pool, k=K, progress=False)
    scorer, generator = RecallScorer(list(map(to_pair, pool))), random.Random(0)

    def compute_recall(row, query):
        examples = selector.select_examples(query)
        return 100 * scorer.compute_recall(to_pair(row), map(to_pair, examples))

    cases = {
        "follow-ups": [(rows[i], [*map(transform, texts)]) for i, texts in conversations.items()],
        "changes of topic": [
            (row, [generator.choice(rows[:index] + rows[index + 1 :])["question"], row["question"]])
            for index, row in enumerate(rows)
        ],
    }
    for name, pairs in cases.items():
        means = [fmean(compute_recall(row, row["question"]) for row, _ in pairs)]
        for create_query in METHODS.values():
            means.append(fmean(compute_recall(row, create_query(texts)) for row, texts in pairs))
        yield [name, len(pairs), *(f"{mean:.1f}" for mean in means)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("--tune", action="store_true")
    arguments = parser.parse_args()
    header = ["pool", "case", "count", "full question", *METHODS]
    print("|", " | ".join(header), "|\n|", " | ".join(["---"] * len(header)), "|")
    for file_name, conversations in read_conversations().items():
        path = arguments.data_directory / file_name
        if (path.name == "pool.jsonl") == arguments.tune:
            for suffix, transform in (("", str), (", rotated", rotate_letters)):
                for row in measure_pool(path, conversations, transform):
                    print("|", " | ".join(map(str, [path.parent.name + suffix, *row])), "|")


if __name__ == "__main__":
    main()
