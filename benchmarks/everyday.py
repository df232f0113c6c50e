"""match@4 and shown@4 on the everyday pools, beside BM25 and MiniLM.

python -m benchmarks.everyday ../shared/data/everyday            # on each pool's queries
python -m benchmarks.everyday ../shared/data/everyday --folds    # within the pools, for tuning
"""

import argparse
from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np
from langchain_core.embeddings import Embeddings

from langchain_sala import SALAExampleSelector, read_examples
from langchain_sala.chains.encoder import MeanPooledEmbeddings
from langchain_sala.evaluation.baselines import BM25Selector, TopKSelector

K, FOLDS = 4, 5
DOMAINS = ("atis", "bash", "cypher", "geography", "intents")


class CachedMiniLM(Embeddings):
    def __init__(self):
        self._model, self._vectors = (
            MeanPooledEmbeddings("sentence-transformers/all-MiniLM-L6-v2"),
            {},
        )

    def embed_documents(self, texts):
        uncached_texts = [text for text in texts if text not in self._vectors]
        self._vectors.update(
            zip(uncached_texts, self._model.embed_documents(uncached_texts), strict=True)
        )
        return [self._vectors[text] for text in texts]

    def embed_query(self, text):
        return self.embed_documents([text])[0]


load_minilm = cache(CachedMiniLM)


def select_by_question(selector):
    return lambda query: selector.select_examples({"question": query["question"]})


def select_by_reference_draft(selector):
    return lambda query: selector.select_examples(query["question"], draft=query["answer"])


SELECTORS = {
    "BM25": lambda pool: select_by_question(BM25Selector(pool, k=K)),
    "MiniLM": lambda pool: select_by_question(TopKSelector(pool, load_minilm(), k=K)),
    "SALA": lambda pool: select_by_question(SALAExampleSelector.from_examples(pool, k=K)),
    "SALA with MiniLM": lambda pool: select_by_question(
        SALAExampleSelector.from_examples(pool, load_minilm(), k=K)
    ),
    "SALA, reference draft": lambda pool: select_by_reference_draft(
        SALAExampleSelector.from_examples(pool, k=K)
    ),
}


def strip_references(rows):
    """Return what a selector may see: neither `logic` nor `names`."""
    return [
        {"question": r["question"], "answer": r["answer"], "row": n} for n, r in enumerate(rows)
    ]


def list_splits(directory, in_folds):
    pool = read_examples(directory / "pool.jsonl")
    if not in_folds:
        return [(pool, read_examples(directory / "queries.jsonl"))]
    return [
        ([r for n, r in enumerate(pool) if n % FOLDS != f], pool[f::FOLDS]) for f in range(FOLDS)
    ]


def iter_scores(pool, queries, select):
    for query in queries:
        selected = [pool[example["row"]] for example in select(query)]
        shown = {name for example in selected for name in example["names"]}
        yield (
            sum(example["logic"] == query["logic"] for example in selected) / K
            if query["logic"]
            else np.nan,
            shown.issuperset(query["names"]),
        )


def measure_match_and_shown(data, build, *, in_folds=False, size=None):
    """Return match and shown for each column, and their mean. BIRD's databases make one column."""
    columns = defaultdict(list)
    for directory in sorted(data.iterdir()):
        for pool, queries in list_splits(directory, in_folds):
            select = build(strip_references(pool[:size]))
            columns[directory.name.split("-")[0]] += iter_scores(pool, queries, select)
    means = {name: 100 * np.nanmean(rows, axis=0) for name, rows in columns.items()}
    return {**means, "mean": np.mean(list(means.values()), axis=0)}


def measure_relevance(data, *, in_folds=False):
    """Return, for each pool, the percentage of each domain's queries that get examples."""
    split = {name: list_splits(data / name, in_folds)[0] for name in DOMAINS}
    fractions = {}
    for name, (pool, _) in split.items():
        selector = SALAExampleSelector.from_examples(
            strip_references(pool), k=K, min_relevance=0.05
        )
        fractions[name] = {
            other: 100 * np.mean([bool(selector.select_examples(q["question"])) for q in queries])
            for other, (_, queries) in split.items()
        }
    return fractions


def print_table(corner, rows, format_cell):
    columns = list(next(iter(rows.values())))
    print(f"\n| {corner} |", " | ".join(columns), "|")
    print("| --- " * (len(columns) + 1) + "|")
    for name, row in rows.items():
        print(
            f"| {name} |",
            " | ".join(format_cell(row[column]) for column in columns),
            "|",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--folds", action="store_true")
    arguments = parser.parse_args()
    for size in (None, 50, 20):
        rows = {
            name: measure_match_and_shown(
                arguments.data, build, in_folds=arguments.folds, size=size
            )
            for name, build in SELECTORS.items()
        }
        corner = f"first {size} examples" if size else "whole pools"
        print_table(corner, rows, lambda pair: f"{pair[0]:.1f} / {pair[1]:.1f}")
    print_table(
        "pool, by queries",
        measure_relevance(arguments.data, in_folds=arguments.folds),
        "{:.0f}".format,
    )


if __name__ == "__main__":
    main()
