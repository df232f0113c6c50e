"""The inverted index of a pool's questions."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from langchain_sala.ranking.words import WordIndex

TOKENS = st.lists(st.sampled_from(["a", "b", "ab", "é", "?"]), max_size=3)


@given(st.lists(TOKENS, min_size=1), TOKENS)
def test_a_restored_index_matches_exactly_the_equal_questions(questions, query):
    index = WordIndex()
    for tokens in questions:
        index.append(tokens)
    restored = WordIndex(index.to_postings("fingerprint"))
    restored.append(query)
    expected = [row for row, tokens in enumerate([*questions, query]) if tokens == query]
    assert restored.find_question(query, np.arange(restored.row_count)) == expected
