from hypothesis import given
from hypothesis import strategies as st

from langchain_sala.solutions.fragments import (
    VALUE_MASK,
    CopyCounts,
    FragmentKind,
    extract_affix_fragments,
    extract_question_words,
    extract_token_fragments,
    mask_values,
    tokenize_solution,
)


def mask_pool(pairs):
    examples = [(extract_question_words(q), tokenize_solution(solution)) for q, solution in pairs]
    literal_tokens = CopyCounts.count(examples).find_literal_tokens()
    return [mask_values(tokens, words, literal_tokens) for words, tokens in examples]


def test_copied_values_are_masked_and_words_of_the_notation_are_not():
    oslo, cape_town, _ = mask_pool(
        [
            ("Count the shops in Oslo", "count(shop, city = 'Oslo')"),
            ("Count the shops in Cape Town", "count(shop, city = 'Cape Town')"),
            ("How many depots?", "count(depot)"),
        ]
    )
    assert oslo == cape_town == ["count", "shop", "city", "=", VALUE_MASK]


def test_affixes_keep_their_punctuation_and_mask_values():
    fragments = extract_affix_fragments("count(shop('Oslo'))", {"oslo"}, set())
    assert (FragmentKind.PREFIX, "count", "(", "shop") in fragments
    assert (FragmentKind.SUFFIX, "(", VALUE_MASK, "))") in fragments
    assert extract_affix_fragments("", set(), set()) == []


def test_flags_operators_and_any_script_are_tokens():
    tokens = tokenize_solution("ls -la | grep größe_2 >= नमस्ते 東京")
    assert tokens == ["ls", "-la", "|", "grep", "größe_2", ">=", "नमस्ते", "東", "京"]


@given(st.lists(st.sampled_from("abc"), max_size=12))
def test_a_solutions_fragments_are_distinct(tokens):
    fragments = extract_token_fragments(tokens)
    assert len(fragments) == len(set(fragments))
    assert bool(fragments) == bool(tokens)
