"""The bounded cache for functions of a token."""

from unittest.mock import Mock

from langchain_sala.utils.memoization import MAX_CACHE_SIZE, memoize


def test_a_result_is_computed_once_until_the_cache_is_full():
    function = Mock(side_effect=str)
    memoized = memoize(function)
    assert [memoized(0), memoized(0)] == ["0", "0"]
    assert function.call_count == 1

    keys = range(MAX_CACHE_SIZE + 1)
    assert list(map(memoized, keys)) == list(map(str, keys))
    function.reset_mock()
    assert memoized(0) == "0"
    assert function.call_count == 1
