import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from langchain_sala import SALAExampleSelector, demo_examples
from langchain_sala.ranking.words import WordIndex
from langchain_sala.utils.tokens import tokenize
from tests.fakes import ADD, DIVIDE, MULTIPLY, POOL, SUBTRACT, list_questions
from tests.support import read_public_rows

PHRASES = {
    "chinese": [
        "{n}有{a}个{t}，又买了{b}个，一共有多少个？",
        "{n}有{a}个{t}，吃掉了{b}个，还剩多少个？",
    ],
    "hindi": [
        "{n} के पास {a} {t} हैं, {b} और मिले। कुल कितने?",
        "{n} के पास {a} {t} हैं, {b} खो गए। कितने बचे?",
    ],
    "thai": ["{n}มี{t}{a}ชิ้นซื้อเพิ่ม{b}ชิ้นรวมเป็นเท่าไร", "{n}มี{t}{a}ชิ้นหายไป{b}ชิ้นเหลือเท่าไร"],
}


@pytest.fixture(scope="module")
def demo():
    return SALAExampleSelector.from_examples(demo_examples())


@pytest.mark.parametrize("script", PHRASES)
def test_the_model_fits_in_any_script(script):
    generator = random.Random(0)

    def create_example(kind):
        a, b = generator.randint(50, 99), generator.randint(2, 40)
        name, thing = generator.choice("甲乙丙丁"), generator.choice("梨桃杏枣")
        question = PHRASES[script][kind].format(n=name, t=thing, a=a, b=b)
        return {"question": question, "answer": f"{a} {'+-'[kind]} {b} = {a + b - 2 * b * kind}"}

    selector = SALAExampleSelector.from_examples([create_example(n % 2) for n in range(40)])
    parsed = [selector.steps_of(create_example(n % 2)["question"]) for n in range(20)]
    assert parsed == [(ADD,), (SUBTRACT,)] * 10


@pytest.mark.parametrize(
    ("question", "step"),
    [
        ("Flo has 8 hats and loses 5. How many are left?", SUBTRACT),
        ("Gus shares 20 sweets among 5 friends. How many each?", DIVIDE),
        ("Hal has 2 cats and buys 6 more. How many in all?", ADD),
        ("Ivy has 7 bags of 3 rolls each. How many rolls?", MULTIPLY),
    ],
)
def test_a_pool_of_five_selects_the_right_operator(question, step):
    [match] = SALAExampleSelector.from_examples(POOL, k=1).explain(question).matches
    assert match.steps == [step]


def test_it_is_deterministic_and_ignores_pool_order(demo):
    again = SALAExampleSelector.from_examples(demo_examples()[::-1])
    for question in list_questions(POOL):
        assert again.explain(question) == demo.explain(question)


@pytest.mark.parametrize("answer", ["2 ^ 5 = 32", "2 * 5 = 10"], ids=["new sequence", "known"])
def test_an_added_example_can_be_selected_at_once(answer):
    selector = SALAExampleSelector.from_examples(demo_examples(), k=3)
    new = {
        "question": "Yeast doubles hourly from 2 cells. What is the count after 5 hours?",
        "answer": answer,
    }
    id_ = selector.add_example(new)
    similar = new["question"].replace("5", "9")
    assert new in selector.select_examples(new)
    assert new in selector.select_examples({"question": similar})
    selector.delete([id_])
    assert new not in selector.select_examples(new)


def test_a_pool_grown_from_nothing_equals_one_built_at_once():
    selector = SALAExampleSelector.from_examples([])
    for example in demo_examples()[:60]:
        selector.add_example(example)
    fresh = SALAExampleSelector.from_examples(demo_examples()[:60])
    assert selector.explain(POOL[0]["question"]) == fresh.explain(POOL[0]["question"])


def test_an_uncertain_prediction_selects_several_sequences(demo):
    explanation = demo.explain("What about 7 and 3?")
    probabilities = [probability for _, probability in explanation.likely]
    assert explanation.parser == "local"
    assert explanation.steps == explanation.likely[0][0]
    assert probabilities == sorted(probabilities, reverse=True)
    assert 0 < sum(probabilities) <= 1 + 1e-6
    assert len({tuple(match.steps) for match in explanation.matches}) > 2


@given(st.text(min_size=1).filter(str.strip))
def test_any_question_gets_k_distinct_examples(demo, question):
    assert len(set(list_questions(demo.select_examples({"question": question})))) == 8


@given(st.lists(st.text("abc 1", min_size=1), min_size=2, max_size=8), st.text("abc 1"))
def test_word_similarity_ignores_a_removed_question(texts, query):
    edited, fresh = WordIndex(), WordIndex()
    for text in texts:
        edited.append(tokenize(text))
    edited.remove(0, tokenize(texts[0]))
    for text in texts[1:]:
        fresh.append(tokenize(text))
    assert edited.compute_similarities(tokenize(query)).tolist() == [
        0,
        *fresh.compute_similarities(tokenize(query)),
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "match", "cover"),
    [("svamp", 54, 78), ("spider", 45, 69), ("break", 31, 54), ("gsm8k", 9.5, 33)],
)
def test_match_and_cover_on_the_public_pools(name, match, cover):
    pool = read_public_rows(name)
    logic = {(row["question"], row["answer"]): row["logic"] for row in pool}
    selector = SALAExampleSelector.from_examples({"question": q, "answer": a} for q, a in logic)
    hits = [
        sum(
            logic[e["question"], e["answer"]] == row["logic"]
            for e in selector.select_examples(row["question"])
        )
        for row in read_public_rows(name, "queries")
        if row["logic"]
    ]
    assert 100 * sum(hits) / (8 * len(hits)) >= match
    assert 100 * sum(map(bool, hits)) / len(hits) >= cover
