import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from langchain_sala import SALAExampleSelector, demo_examples
from langchain_sala.prediction.follow_ups import (
    MAX_RECENT_QUESTIONS,
    FollowUpDetector,
    RecentQuestions,
    get_query_question,
)

QUESTIONS = [example["question"] for example in demo_examples("sql")]
DETECTOR = FollowUpDetector(QUESTIONS)
FIRST = "Which customers live in Norway?"


@pytest.mark.parametrize(
    "question",
    [
        "And in Peru?",
        "Peru?",
        "What about Peru?",
        "Which of them have no invoice?",
        "?",
        "那秘鲁呢",
    ],
)
def test_a_follow_up_comes_after_the_question_that_it_continues(question):
    completed = DETECTOR.complete_question(["How many albums are there?", FIRST, question])
    assert completed == f"{FIRST}\n{question}"


@pytest.mark.parametrize(
    "question", ["How many genres are there?", "Show the titles of albums released in 2001."]
)
def test_a_change_of_topic_stands_alone(question):
    assert DETECTOR.complete_question([FIRST, question]) == question


def test_a_chain_of_follow_ups_is_limited():
    questions = [FIRST, *["And Peru?"] * (MAX_RECENT_QUESTIONS - 1)]
    assert DETECTOR.complete_question(questions).splitlines() == questions
    assert FIRST not in DETECTOR.complete_question([*questions, "And Chile?"])


def test_a_language_with_no_word_list_is_judged_by_the_pools_questions():
    subjects = ["asiakasta", "albumia", "laskua", "artistia", "kappaletta"]
    countries = ["Norjassa", "Suomessa", "Ruotsissa", "Virossa"]
    detector = FollowUpDetector(
        f"Kuinka monta {a} meillä on {b}?" for a in subjects for b in countries
    )
    first, unrelated = (
        "Kuinka monta laskua meillä on Virossa?",
        "Kuinka monta työntekijää meillä on?",
    )
    assert detector.complete_question([first, "Entä Perussa?"]).startswith(first)
    assert detector.complete_question([first, unrelated]) == unrelated


def test_a_word_that_the_pool_uses_in_the_same_way_is_no_cue():
    weather = FollowUpDetector(f"Is it raining in city {number} today?" for number in range(30))
    question = "Is it raining in Oslo now?"
    assert weather.complete_question([FIRST, question]) == question
    assert DETECTOR.complete_question([FIRST, question]) != question


def test_an_empty_pool_finds_only_clear_follow_ups():
    detector = FollowUpDetector([])
    assert detector.complete_question([FIRST, "and order 13?"]).startswith(FIRST)
    assert detector.complete_question([FIRST, "Refund order 7"]) == "Refund order 7"


@given(st.lists(st.text(), max_size=5), st.lists(st.text(), min_size=1, max_size=4))
def test_the_result_is_a_suffix_of_the_conversation(pool_questions, questions):
    detector = FollowUpDetector(pool_questions)
    assert not math.isnan(detector.compute_log_odds(questions[-1]))
    suffixes = ["\n".join(questions[start:]) for start in range(len(questions))]
    assert detector.complete_question(questions) in suffixes


def test_a_selector_reads_a_conversation_or_a_history_variable():
    selector = SALAExampleSelector.from_examples(demo_examples("sql"), k=2)
    messages = [("user", FIRST), ("assistant", "None."), ("user", "And in Peru?")]
    history_query = {"input": "And in Peru?", "history": messages[:-1]}
    recent_questions = RecentQuestions([FIRST, "And in Peru?"])
    for query in (messages, {"question": messages}, history_query, recent_questions):
        assert selector.explain(query).question == f"{FIRST}\nAnd in Peru?"


def test_only_a_completed_question_is_marked_as_a_follow_up():
    keys = SALAExampleSelector.from_examples(demo_examples("sql")).settings.keys
    for last, expected in [("And in Peru?", True), ("How many genres are there?", False)]:
        messages = [("user", FIRST), ("assistant", "None."), ("user", last)]
        for query in (RecentQuestions([FIRST, last]), messages):
            assert get_query_question(query, keys, lambda: DETECTOR).is_follow_up == expected
