import numpy as np
import pytest
from scipy.stats import ttest_rel

from langchain_sala.evaluation.intervals import estimate_mean, estimate_paired_difference


def test_with_many_queries_it_is_the_paired_t_interval():
    first, second = (np.random.default_rng(0).random((2, 1000)) < [[0.6], [0.5]]).astype(float)
    low, high = ttest_rel(first, second).confidence_interval()
    gap = estimate_paired_difference(first, second)
    assert gap.value - gap.margin == pytest.approx(100 * low, abs=0.02)
    assert gap.value + gap.margin == pytest.approx(100 * high, abs=0.02)
    assert (gap.verdict, estimate_paired_difference(second, first).verdict) == ("better", "worse")


@pytest.mark.parametrize("count", [1, 2, 3, 4])
def test_a_few_queries_that_agree_prove_nothing(count):
    assert (
        estimate_paired_difference(np.ones(count), np.zeros(count)).verdict
        == "no measurable difference"
    )


@pytest.mark.parametrize("count", [10, 50, 300])
def test_equal_selectors_are_told_apart_at_most_one_time_in_twenty(count):
    runs = (np.random.default_rng(1).random((2000, 2, count)) < 0.6).astype(float)
    assert np.mean([estimate_paired_difference(*run).is_measurable for run in runs]) <= 0.055


def test_skipped_queries_are_left_out():
    assert estimate_mean(np.array([1, np.nan, 0])).value == 50
