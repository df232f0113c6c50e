"""What a fragment adds to a fit, and to an example's size."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from langchain_sala.prediction.fitted.fragment_weights import compute_fragment_weights
from langchain_sala.prediction.fitted.item_index import ItemIndex
from langchain_sala.solutions.fragments import extract_name_fragments


def get_weights_by_name(solutions):
    """Each solution is a string, whose characters are its names."""
    fragments = ItemIndex.from_rows(map(extract_name_fragments, solutions))
    names = [name for _, name in fragments.items]
    return [dict(zip(names, row, strict=True)) for row in compute_fragment_weights(fragments)]


def test_a_rare_fragment_counts_more_in_coverage_the_same_in_a_fit_and_less_as_a_stray():
    coverage, fit, size = get_weights_by_name(["fr", "f", "f", "f", *"abcdeg"])
    assert coverage["r"] > coverage["f"]
    assert fit["r"] == pytest.approx(fit["f"])
    assert 0 < size["r"] < size["f"]


@given(st.lists(st.sets(st.sampled_from("abcdef")), min_size=1, max_size=30))
def test_a_fragment_that_every_solution_has_does_not_count_in_a_fit(solutions):
    _, fit, size = get_weights_by_name([["wrapper", *sorted(names)] for names in solutions])
    assert fit["wrapper"] == size["wrapper"] == 0
    assert all(0 <= size[name] <= fit[name] + 1e-12 for name in fit)
