from fractions import Fraction

import numpy as np
import pytest
from dtaidistance import dtw_ndim
from hypothesis import given
from hypothesis import strategies as st

from langchain_sala import Catalogue
from langchain_sala.limits import MAX_STEPS
from langchain_sala.ranking.dtw import UNIT, SequenceTree, compute_similarity

LETTERS = "abcd"
sequences = st.lists(st.sampled_from(LETTERS), min_size=1, max_size=5).map(tuple)
# Few distinct costs, so that paths often tie.
tables = st.lists(st.integers(0, 3), min_size=16, max_size=16).map(
    lambda costs: np.array(costs).reshape(4, 4) * (UNIT // 2)
)


def list_paths(rows, columns):
    if (rows, columns) == (1, 1):
        return [[(0, 0)]]
    before = [(rows - 1, columns), (rows, columns - 1), (rows - 1, columns - 1)]
    return [
        [*path, (rows - 1, columns - 1)]
        for size in before
        if min(size) > 0
        for path in list_paths(*size)
    ]


def compute_costs(table, query, letters):
    return table[np.ix_([LETTERS.index(q) for q in query], [LETTERS.index(c) for c in letters])]


@given(sequences, st.lists(sequences, min_size=1, max_size=6), tables)
def test_agrees_with_a_search_over_every_path(query, pool, table):
    tree = SequenceTree(pool)
    costs = compute_costs(table, query, tree.alphabet)
    aligned, paths = tree.align(costs), tree.find_paths(costs)
    for number, steps in enumerate(tree.sequences):
        cells = compute_costs(table, query, steps)
        options = {
            tuple(path): (sum(cells.item(cell) for cell in path), len(path))
            for path in list_paths(len(query), len(steps))
        }
        cost, length = min(options.values())
        assert options[tuple(paths[number])] == (cost, length)
        assert aligned.distance[number] == float(Fraction(cost, length * UNIT))
        assert aligned.warps[number] == 2 * length - len(query) - len(steps)


def test_agrees_with_dtaidistance():
    catalogue, random = Catalogue(), np.random.default_rng(0)
    vectors = {name: catalogue.vectors[op.description] for name, op in catalogue.operations.items()}
    query, *pool = (
        tuple(random.choice(list(vectors), random.integers(2, 14)).tolist()) for _ in range(60)
    )
    tree = SequenceTree(pool)
    costs = catalogue.compute_costs(query, tree.alphabet)
    for steps, distance, path in zip(
        pool, tree.align(costs).distance, tree.find_paths(costs), strict=True
    ):
        series = (np.array([vectors[step] for step in side], float) for side in (query, steps))
        expected = dtw_ndim.distance(*series, inner_dist="euclidean")
        assert distance * len(path) == pytest.approx(expected)


def test_repeats_cost_nothing_but_count_as_warps():
    tree = SequenceTree([tuple("aaabbb"), tuple("ab"), ()])
    aligned = tree.align(np.array([[0, UNIT], [UNIT, 0]]))
    assert aligned.distance.tolist() == [0, 0, np.inf]
    assert aligned.warps.tolist()[:2] == [4, 0]


def test_the_longest_sequences_at_the_greatest_distance_do_not_overflow():
    tree = SequenceTree([("a",) * MAX_STEPS, ("a",)])
    assert tree.align(np.full((MAX_STEPS, 1), 2 * UNIT)).distance.tolist() == [2, 2]


def test_the_score_is_the_papers_equation_8():
    assert list(map(compute_similarity, [0, 0.25, 1, 1.7, np.inf])) == [1, 0.8, 0.5, 0.5, 0]
