"""Each size is doubled up to far past normal use, so that a cliff would show."""

import random

import numpy as np

from benchmarks.speed.timing import format_number, print_table, time_each
from langchain_sala import Catalogue, SALAExampleSelector


def with_known_steps(pool, length, operations):
    """1,000 examples with random sequences, whose queries have random ones too."""
    generator = random.Random(0)
    names = [f"tool_{n}" for n in range(operations)]
    return SALAExampleSelector.from_examples(
        [{**example, "steps": generator.choices(names, k=length)} for example in pool[:1000]],
        steps_key="steps",
        catalogue=Catalogue().with_steps(names),
        parser=lambda _: generator.choices(names, k=length),
    )


def run(pool, queries):
    selector, inputs = SALAExampleSelector.from_examples(pool), queries[:30]

    def create_long_questions(size):
        return [" ".join(queries[start:])[:size] for start in range(0, 900, 30)]

    cases = {
        "characters in the question": {
            n: (selector, create_long_questions(n)) for n in (2500, 5000, 10_000, 20_000)
        },
        "k": {n: (selector.with_options(k=n), inputs) for n in (12, 25, 50, 100)},
        "steps in every sequence": {
            n: (with_known_steps(pool, n, 10), inputs) for n in (12, 25, 50, 100)
        },
        "operations": {n: (with_known_steps(pool, 6, n), inputs) for n in (38, 75, 150, 300)},
    }
    rows = [
        [
            name,
            *(
                f"{size:,}: {format_number(np.median(time_each(s.select_examples, q)))}"
                for size, (s, q) in sizes.items()
            ),
        ]
        for name, sizes in cases.items()
    ]
    print_table("Long inputs (size: median ms)", ["what grows", "", "", "", ""], rows)
