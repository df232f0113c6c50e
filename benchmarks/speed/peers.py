"""Selection, DTW and building, each beside the tools that do the same job."""

import numpy as np
from langchain_core.embeddings import Embeddings
from langchain_core.example_selectors import SemanticSimilarityExampleSelector
from langchain_core.vectorstores import InMemoryVectorStore

from benchmarks.speed.pools import build_bm25_selector, read_pool
from benchmarks.speed.timing import (
    format_median,
    print_table,
    time_call,
    time_each,
    time_interleaved,
)
from langchain_sala import SALAExampleSelector
from langchain_sala.chains.encoder import MeanPooledEmbeddings
from langchain_sala.operations.catalogue import UNIT
from langchain_sala.ranking.dtw import SequenceTree


class Precomputed(Embeddings):
    """Spares embedding the pool a second time."""

    def __init__(self, encoder, vectors):
        self.encoder, self.vectors = encoder, vectors

    def embed_documents(self, texts):
        if all(text in self.vectors for text in texts):
            return [self.vectors[text] for text in texts]
        return self.encoder.embed_documents(texts)

    def embed_query(self, text):
        return self.encoder.embed_query(text)


def run(data):
    minilm = MeanPooledEmbeddings("sentence-transformers/all-MiniLM-L6-v2")
    minilm.embed_query("load the model")
    maths, questions = read_pool(data / "gsm8k")
    for build in (SALAExampleSelector.from_examples, build_bm25_selector):
        build(maths[:500])  # pays for the imports, as MiniLM just has
    pools = {
        "intents, 300": (*read_pool(data / "everyday" / "intents"), 4),
        "atis, 300": (*read_pool(data / "everyday" / "atis"), 4),
        "gsm8k, 300": (maths[:300], questions, 8),
        "gsm8k, 7,473": (maths, questions, 8),
    }
    results = {name: measure(minilm, *pool) for name, pool in pools.items()}
    rows = [[work, *(cells[work] for cells in results.values())] for work in results["atis, 300"]]
    print_table("Beside its peers: median ms (times SALA's)", ["work", *results], rows)

    ours, theirs = time_dtw(SALAExampleSelector.from_examples(maths), questions[:300])
    rows = [
        ["SALA", format_median(ours)],
        ["dtaidistance, C block mode", format_median(theirs, ours)],
    ]
    print_table("DTW against all of gsm8k", ["by", "median ms"], rows)


def measure(minilm, pool, queries, k):
    import faiss

    selector, build = time_call(lambda: SALAExampleSelector.from_examples(pool, k=k))
    questions = [example["question"] for example in pool]
    vectors, embed = time_call(lambda: minilm.embed_documents(questions))
    bm25, bm25_build = time_call(lambda: build_bm25_selector(pool, k))
    flat = faiss.IndexFlatIP(len(vectors[0]))
    flat.add(np.array(vectors, np.float32))
    embeddings = Precomputed(minilm, dict(zip(questions, vectors, strict=True)))
    embedding = SALAExampleSelector.from_examples(pool, embeddings, k=k)
    stock = SemanticSimilarityExampleSelector.from_examples(
        pool, embeddings, InMemoryVectorStore, k=k, input_keys=["question"]
    )

    def with_faiss(question):
        _, rows = flat.search(np.array([minilm.embed_query(question)], np.float32), k)
        return [pool[row] for row in rows[0]]

    ours, by_bm25, by_faiss, ours_embedding, by_stock = time_interleaved(
        [
            lambda question: selector.select_examples({"question": question}),
            bm25,
            with_faiss,
            lambda question: embedding.select_examples({"question": question}),
            lambda question: stock.select_examples({"question": question}),
        ],
        queries[:150],
    )
    return {
        "select: SALA": format_median(ours),
        "bm25s": format_median(by_bm25, ours),
        "MiniLM with FAISS": format_median(by_faiss, ours),
        "select: SALA with MiniLM": format_median(ours_embedding),
        "MiniLM with FAISS, again": format_median(by_faiss, ours_embedding),
        "SemanticSimilarityExampleSelector": format_median(by_stock, ours_embedding),
        "build: SALA": format_median(build * 1000),
        "indexing with bm25s": format_median(bm25_build * 1000, build * 1000),
        "embedding with MiniLM": format_median(embed * 1000, build * 1000),
    }


def time_dtw(selector, queries):
    """Each query's steps against every example's, with nothing cached."""
    from dtaidistance import dtw_ndim

    catalogue = selector.catalogue
    sequences = [entry.steps for entry in selector.entries() if entry.steps]
    tree = SequenceTree(sequences)
    of_example = np.array([tree.ids[steps] for steps in sequences])
    # Classical scaling gives the fewest dimensions that keep every distance.
    squared = (catalogue.compute_costs(tree.alphabet, tree.alphabet) / UNIT) ** 2
    centre = np.eye(len(squared)) - 1 / len(squared)
    values, axes = np.linalg.eigh(-centre @ squared @ centre / 2)
    points = axes[:, values > 1e-9] * np.sqrt(values[values > 1e-9])

    def to_series(steps):
        return np.ascontiguousarray(points[[tree.alphabet[step] for step in steps]])

    pool = list(map(to_series, sequences))

    def ours(steps):
        return tree.align(catalogue.compute_costs(steps, tree.alphabet)).distance[of_example]

    def theirs(steps):
        block = ((0, 1), (1, len(pool) + 1))
        return dtw_ndim.distance_matrix_fast(
            [to_series(steps), *pool],
            block=block,
            compact=True,
            parallel=False,
            inner_dist="euclidean",
        )

    inputs = [selector.steps_of(question) for question in queries]
    return time_each(ours, inputs), time_each(theirs, inputs)
