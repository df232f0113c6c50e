"""Real pools, and large ones generated from them."""

import random
import re

from langchain_sala import read_examples
from langchain_sala.solutions import READERS

OPERATORS = {
    f"arithmetic:{name}": operator
    for name, operator in zip(["add", "subtract", "multiply", "divide"], "+-*/", strict=True)
}


def read_pool(directory):
    pool = [
        {key: row[key] for key in ("question", "answer")}
        for row in read_examples(directory / "pool.jsonl")
    ]
    return pool, [row["question"] for row in read_examples(directory / "queries.jsonl")]


def generate_examples(pool, size, seed=0):
    """Each example joins the start of one real problem to the end of another, steps included.

    Numbers are redrawn and a Zipf-distributed name is added, so both the distinct sequences and
    the vocabulary keep growing with the size, ever more slowly, as a real pool's do.
    """
    generator = random.Random(seed)
    parts = []
    for example in pool:
        sentences = re.split(r"(?<=[.?!]) +", re.sub(r"\d+", "\0", example["question"]))
        operators = [
            OPERATORS[step]
            for step in READERS["arithmetic"](example["answer"])
            if step in OPERATORS
        ]
        if operators:
            parts.append((sentences, operators))
    numbers = [str(int(10 ** generator.uniform(0.3, 3))) for _ in range(5000)]
    for _ in range(size):
        (first, opening), (second, closing) = generator.choices(parts, k=2)
        segments = " ".join(first[: len(first) // 2] + second[len(second) // 2 :]).split("\0")
        drawn = [*generator.choices(numbers, k=len(segments) - 1), ""]
        name = f"{int(generator.paretovariate(0.7)):x}".translate(
            str.maketrans("0123456789", "ghijklmnop")
        )
        operators = opening[: len(opening) // 2] + closing[len(closing) // 2 :]
        a, b, c = generator.choices(numbers, k=3)
        yield {
            "question": f"Z{name} asks: "
            + "".join(map(str.__add__, segments, drawn, strict=False)),
            "answer": "\n".join(
                f"Working this part out in the usual way gives <<{a}{operator}{b}={c}>>{c} in all."
                for operator in operators
            ),
            "user": generator.randrange(10),
        }


def build_bm25_selector(examples, k=8):
    """bm25s from a question to its examples, with stop words kept."""
    import bm25s

    tokenizer = bm25s.tokenization.Tokenizer(stopwords=None)
    index = bm25s.BM25()
    corpus = [example["question"] for example in examples]
    index.index(
        tokenizer.tokenize(corpus, return_as="tuple", show_progress=False), show_progress=False
    )

    def select(question):
        tokens = tokenizer.tokenize([question], update_vocab=False, show_progress=False)
        rows, _ = index.retrieve(tokens, k=k, show_progress=False, n_threads=0)
        return [examples[row] for row in rows[0]]

    return select
