"""A question's outline, in which each value is replaced by its role."""

from hypothesis import given
from hypothesis import strategies as st

from langchain_sala import SALAExampleSelector
from langchain_sala.prediction.fitted.outline import MAX_OUTLINE_WORDS, Outliner
from langchain_sala.utils.tokens import Question, tokenize

CITIES, COUNTRIES = ["Oslo", "Lima", "Cork"], ["Peru", "Chad", "Mali"]
POOL = [
    {
        "question": f"{opening} {value}",
        "sql": f"SELECT {column} FROM census WHERE {role} = '{value}'",
    }
    for opening, column in [("People in", "residents"), ("Size of", "area")]
    for role, values in [("city", CITIES), ("country", COUNTRIES)]
    for value in values
]


def fit_outliner(pairs):
    questions = [Question.from_text(question) for question, _ in pairs]
    return Outliner.fit(questions, [solution for _, solution in pairs], literal_tokens=set())


OUTLINER = fit_outliner([tuple(example.values()) for example in POOL])


def extract_ngrams(question):
    return OUTLINER.extract_ngrams(tokenize(question))


def test_values_with_the_same_role_give_the_same_outline():
    assert extract_ngrams("People in Oslo") == extract_ngrams("People in Lima")
    assert extract_ngrams("People in Oslo") != extract_ngrams("People in Peru")


def test_a_run_of_unseen_words_is_one_symbol_and_a_number_another():
    assert extract_ngrams("Size of New Delhi") == extract_ngrams("Size of Graz")
    assert (
        extract_ngrams("Size of 12") == extract_ngrams("Size of 7") != extract_ngrams("Size of x")
    )


def test_labels_have_no_outline():
    outliner = fit_outliner([("I want my money back", "refund"), ("I want it now", "delivery")])
    assert outliner.extract_ngrams(tokenize("I want it back")) == []


def test_the_nearest_example_has_a_value_of_the_same_role():
    pool = [
        *POOL,
        {"question": "Map Graz", "sql": "SELECT map FROM atlas WHERE city = 'Graz'"},
        {"question": "Size of Graz", "sql": "SELECT area FROM census WHERE city = 'Graz'"},
    ]
    [example] = SALAExampleSelector.from_examples(pool, k=1).select_examples("People in Graz")
    assert example["sql"].startswith("SELECT residents FROM census WHERE city =")


@given(st.text(max_size=300))
def test_any_question_has_a_bounded_outline(question):
    assert 1 <= len(extract_ngrams(question)) <= 3 * MAX_OUTLINE_WORDS + 1
