"""Agreement with each pool's reference `logic`. Run with `-s` to see the figures."""

import re
from collections import Counter

import pytest

from langchain_sala.solutions import READERS, choose_reader, detect_notation, read_solution
from tests.support import read_public_rows


def count_equal_pairs(values):
    return sum(n * (n - 1) // 2 for n in Counter(values).values())


def remove_calculator_notes(answer):
    return re.sub(r"<<.*?>>", "", answer)


def measure_agreement(label, rows, reader, preprocess=str):
    """Precision and recall over the pairs of examples that share their steps or their logic."""
    rows = [row for row in rows if row["logic"]]
    solutions = [preprocess(row["answer"]) for row in rows]
    assert choose_reader(solutions) == reader
    steps = [READERS[reader](solution) for solution in solutions]
    logic = [tuple(row["logic"]) for row in rows]
    shared_pair_count = count_equal_pairs(zip(steps, logic, strict=True))
    precision, recall = (
        shared_pair_count / count_equal_pairs(steps),
        shared_pair_count / count_equal_pairs(logic),
    )
    print(f"\n{label}: {len(rows)} examples, precision {precision:.1%}, recall {recall:.1%}")
    return precision, recall


@pytest.mark.parametrize(
    ("pool", "reader", "min_recall"),
    [
        ("svamp", "arithmetic", 1),
        ("gsm8k", "arithmetic", 1),
        ("spider", "sql", 0.99),
        ("break", "program", 0.95),
        ("everyday/atis", "sql", 0.99),
        ("everyday/geography", "sql", 0.99),
        ("everyday/tools", "tools", 1),
    ],
)
def test_steps_group_a_pool_as_its_logic_does(pool, reader, min_recall):
    precision, recall = measure_agreement(pool, read_public_rows(pool), reader)
    assert precision == 1
    assert recall >= min_recall


def test_gsm8k_is_read_from_its_prose_alone():
    rows = read_public_rows("gsm8k")
    assert (
        min(measure_agreement("gsm8k, no notes", rows, "arithmetic", remove_calculator_notes))
        > 0.65
    )
    # `logic` misses every equation that has no note, so it is a valid reference only for these.
    annotated_rows = [
        row
        for row in rows
        if all("<<" in line for line in row["answer"].split("\n") if "=" in line)
    ]
    assert (
        min(
            measure_agreement(
                "gsm8k, fully annotated_rows, no notes",
                annotated_rows,
                "arithmetic",
                remove_calculator_notes,
            )
        )
        > 0.9
    )


@pytest.mark.parametrize("pool", ["commonsenseqa", "strategyqa"])
def test_pools_of_plain_prose_have_almost_no_steps(pool):
    rows = read_public_rows(pool)
    readable = sum(bool(READERS["mixed"](row["answer"])) for row in rows)
    print(f"\n{pool}: {readable} of {len(rows)} examples have steps")
    assert readable < len(rows) / 100


@pytest.mark.parametrize("pool", ["atis", "geography", "bird-california_schools", "intents"])
def test_names_are_those_of_the_reference(pool):
    for row in read_public_rows(f"everyday/{pool}"):
        assert sorted(read_solution(row["answer"]).names) == sorted(row["names"])


def test_tool_names_include_those_of_the_reference():
    for row in read_public_rows("everyday/tools"):
        assert set(row["names"]) <= set(read_solution(row["answer"]).names)


@pytest.mark.parametrize("pool", ["funql", "overnight", "top"])
def test_general_reader_parses_every_solution_of_a_notation_pool(pool):
    solutions = [row["answer"] for row in read_public_rows(f"notations/{pool}")]
    assert set(map(detect_notation, solutions)) == {"general"}
    assert len({read_solution(solution).steps for solution in solutions}) > 50


@pytest.mark.parametrize("pool", ["bash", "cypher"])
def test_nearly_all_of_a_pool_is_read_in_its_notation(pool):
    results = [read_solution(row["answer"]) for row in read_public_rows(f"everyday/{pool}")]
    assert sum(bool(parsed.steps) and not parsed.is_label for parsed in results) > 0.98 * len(
        results
    )
