"""Selection: any pool, drafts, relevance, budgets and minimum scores on the public pools."""

import logging
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.embeddings import DeterministicFakeEmbedding

from benchmarks import everyday
from langchain_sala import InputError, SALAExampleSelector, demo_examples
from langchain_sala.prediction.fitted.fitting import MAX_REGRESSION_POOL_SIZE
from langchain_sala.prediction.model import dump_model, fit_model, restore_model
from langchain_sala.utils.tokens import Question
from tests.fakes import POOL, list_questions
from tests.support import DATA, read_public_rows

SQL = demo_examples("sql")
FAQ = [
    {
        "question": "How do I reset my password?",
        "answer": "Open the settings and follow the link that we send.",
    },
    {
        "question": "When will my parcel arrive?",
        "answer": "Most parcels reach you within three working days.",
    },
    {
        "question": "Can I pay by invoice?",
        "answer": "Yes, if you order for a company that we know.",
    },
]
LABELS = [
    {"question": "I want my money back", "answer": "refund"},
    {"question": "Where is my parcel", "answer": "delivery"},
    {"question": "Give me the money back now", "answer": "refund"},
]


def create_call(tool, **arguments):
    return [{"name": tool, "arguments": arguments}]


@pytest.fixture(scope="module")
def shop():
    return SALAExampleSelector.from_examples(SQL, k=4)


def get_shown_names(explanation):
    return {name for match in explanation.matches for name in match.names}


def test_the_selection_shows_the_names_that_the_answer_needs(shop):
    explanation = shop.explain("Show albums by Queen")
    assert {"album", "title", "artist", "artist_id"} <= get_shown_names(explanation)
    probabilities = [probability for _, probability in explanation.names]
    assert probabilities == sorted(probabilities, reverse=True)
    assert all(name in m.example["sql"] for m in explanation.matches for name in m.names)
    assert "album (in #" in str(explanation)


def test_the_right_names_outweigh_a_shared_value():
    towns = ["Oslo", "Lima", "Pune", "Cork", "Graz", "Bari"]
    pool = [
        {
            "question": f"{opening} {town}?",
            "sql": f"SELECT {column} FROM {table} WHERE town = '{town}'",
        }
        for town in towns
        for opening, column, table in [
            ("How many people live in", "people", "census"),
            ("Which river runs through", "river", "waters"),
            ("How high is", "height", "ground"),
        ]
        if (town, column) != ("Bari", "people")
    ]
    examples = SALAExampleSelector.from_examples(pool, k=3).select_examples("People in Bari?")
    assert ["census" in example["sql"] for example in examples] == [True] * 3


def test_a_mention_finds_a_column_that_one_example_uses(shop):
    def shows_quantity(question):  # its one example asks about "copies"
        return any("quantity" in example["sql"] for example in shop.select_examples(question, k=8))

    assert shows_quantity("What is the average quantity for each country?")
    assert not shows_quantity("What is the average for each country?")


@pytest.mark.parametrize(
    "pool", [FAQ, LABELS, SQL[:3], [{"question": q} for q in list_questions(FAQ)]]
)
def test_any_pool_of_three_selects_for_each_question_its_own_example(pool):
    selector = SALAExampleSelector.from_examples(pool, k=1)
    assert [selector.select_examples(e["question"])[0] for e in pool] == pool


def test_a_pool_with_nothing_to_read_goes_by_the_question_and_says_so_once(caplog):
    with caplog.at_level(logging.WARNING):
        selector = SALAExampleSelector.from_examples(FAQ[:2], k=1)
        selector.add_example(FAQ[2])
        assert selector.select_examples("My parcel is late") == [FAQ[1]]
    assert ["selected by their questions" in message for message in caplog.messages] == [True]


def test_a_short_answer_is_a_label():
    labels = [entry.steps for entry in SALAExampleSelector.from_examples(LABELS).entries()]
    assert labels == [("refund",), ("delivery",), ("refund",)]


def test_only_the_paper_refuses_a_pool_with_no_steps():
    with pytest.raises(InputError, match="llm="):
        SALAExampleSelector.from_examples(LABELS, method="paper")


def test_a_refusal_among_tool_calls_is_chosen_for_its_kind_of_question():
    pool = [
        {"question": f"Weather in town {n}?", "answer": create_call("weather", town=n)}
        for n in range(9)
    ]
    refusal = {
        "question": "Write me a poem",
        "answer": "I am sorry, but I can only look up the weather.",
    }
    selector = SALAExampleSelector.from_examples([*pool, refusal], k=2)
    assert refusal in selector.select_examples("Write me a song")
    assert selector.select_examples(refusal["question"], k=1) == [refusal]
    assert refusal not in selector.select_examples("Weather in town 12?")


def test_an_example_with_a_blank_answer_comes_last():
    blank = {"question": "Bo has 9 pens. How many are left?", "answer": ""}
    selector = SALAExampleSelector.from_examples([*POOL, blank], k=len(POOL))
    assert blank not in selector.select_examples(blank["question"])


def test_sql_added_to_an_arithmetic_pool_is_read_as_sql():
    selector = SALAExampleSelector.from_examples(POOL)
    selector.add_example({"question": "Older boats?", "answer": "SELECT age + 1 FROM boat"})
    added = selector.entries()[-1]
    assert (added.steps[0], set(added.names)) == ("select", {"age", "boat"})


async def test_a_draft_brings_its_steps_and_names_and_keeps_the_local_prediction(shop):
    question, draft = "Show albums by Queen", "SELECT city FROM customer GROUP BY city"
    explanation = shop.explain(question, draft=draft)
    assert (explanation.parser, explanation.steps) == ("draft", ["select", "group"])
    assert {"city", "customer", "album"} <= get_shown_names(explanation)
    assert await shop.aexplain(question, draft=f"Try this:\n```sql\n{draft}\n```") == explanation


@pytest.mark.parametrize(
    "draft", ["", "No idea", "I am afraid that I cannot answer that question."]
)
def test_a_draft_that_says_nothing_changes_nothing(shop, draft):
    explanation = shop.explain("Show albums by Queen", draft=draft)
    assert explanation.fallback
    assert explanation.matches == shop.explain("Show albums by Queen").matches


def test_a_drafts_near_miss_is_shown_where_no_example_has_its_steps(shop):
    draft = "SELECT x FROM t GROUP BY x HAVING count(*) > 2 ORDER BY x"
    [match] = shop.explain("Which ones?", draft=draft, k=1).matches
    assert "GROUP BY" in match.example["sql"]


def test_an_off_topic_question_gets_no_examples(shop):
    assert shop.select_examples("Translate good morning into Welsh", min_relevance=0.05) == []
    assert (
        len(shop.with_options(min_relevance=0.05).select_examples("How many genres are there?"))
        == 4
    )
    assert shop.explain("Translate good morning").relevance < shop.explain(SQL[0]).relevance == 1


def test_a_view_expects_no_name_or_step_of_hidden_examples():
    pool = [
        {**example, "team": "hr" if "employee" in example["sql"] else "shop"} for example in SQL
    ]
    view = SALAExampleSelector.from_examples(pool).with_options(filter={"team": "shop"})
    explanation = view.explain("Which employee was hired first?")
    assert not {"employee", "hire_date"} & dict(explanation.names).keys()
    assert {tuple(steps) for steps, _ in explanation.likely} <= {e.steps for e in view.entries()}


@given(st.sampled_from(list_questions(SQL)), st.integers(1, 4))
def test_a_budget_keeps_the_best_examples(shop, question, slot_count):
    selector = shop.with_options(k=4)
    unlimited = selector.select_examples(question)
    sizes = sorted(len("\n".join(selector.format_text_pair(e))) // 4 + 1 for e in unlimited)
    retained = selector.select_examples(question, max_tokens=sum(sizes[-slot_count:]))
    assert len(retained) >= slot_count
    assert sum(len("\n".join(selector.format_text_pair(e))) // 4 for e in retained) <= sum(
        sizes[-slot_count:]
    )
    assert question in list_questions(retained)


def test_reranking_puts_first_what_selection_would_take(shop):
    question = "Show albums by Queen"
    ranked = shop.rerank(question, SQL)
    scores = [score for _, score in ranked]
    assert sorted(position for position, _ in ranked) == list(range(len(SQL)))
    assert scores == sorted(scores, reverse=True)
    assert SQL[ranked[0][0]] in shop.select_examples(question)


@pytest.mark.parametrize("size", [3, 420, 1_050])
def test_a_stored_model_and_any_pool_order_select_alike(size, tmp_path):
    pool = [
        {"question": f"{SQL[n % 50]['question']} Shop {n}", "sql": SQL[n % 50]["sql"]}
        for n in range(size)
    ]
    selector = SALAExampleSelector.from_examples(pool, store=tmp_path / "a.sala")
    others = [
        SALAExampleSelector.load(tmp_path / "a.sala"),
        SALAExampleSelector.from_examples(pool[::-1]),
    ]
    for question in list_questions(SQL[48:]):
        selected = selector.select_examples(question)
        assert len(selected) == min(size, 8)
        assert [other.select_examples(question) for other in others] == [selected, selected]


def test_a_model_of_another_version_is_not_restored(shop):
    blob = dump_model(fit_model(shop.entries(), 0, shop.settings))
    assert restore_model(blob).example_count == len(SQL)
    assert restore_model(blob.replace(b'"version": ', b'"version": 9', 1)) is None


@pytest.fixture(scope="module")
def pools():
    read_public_rows("everyday/bash")
    return DATA / "everyday"


@pytest.mark.slow
def test_match_and_shown_on_the_everyday_pools(pools):
    ours, bm25 = (
        everyday.measure_match_and_shown(pools, everyday.SELECTORS[name])
        for name in ("SALA", "BM25")
    )
    assert (ours["mean"] >= (36, 74)).all()
    assert all((ours[column] >= bm25[column] - 3).all() for column in ours)


def test_a_right_draft_shows_more_names_and_an_unrelated_one_keeps_most():
    rows = read_public_rows("everyday/bird-card_games")
    queries, pool = rows[:35], rows[35:]
    selector = SALAExampleSelector.from_examples(everyday.strip_references(pool), k=4)

    def count_shown(drafts):
        return sum(
            set(query["names"]).issubset(
                name
                for example in selector.select_examples(query["question"], draft=draft)
                for name in pool[example["row"]]["names"]
            )
            for query, draft in zip(queries, drafts, strict=False)
        )

    right, wrong = (count_shown(row["answer"] for row in part) for part in (queries, pool))
    without_draft = count_shown([None] * len(queries))
    assert right > without_draft
    assert wrong > 0.7 * without_draft


@pytest.mark.slow
def test_relevance_tells_the_domains_apart(pools):
    for name, served in everyday.measure_relevance(pools).items():
        assert served.pop(name) >= 90
        assert sum(served.values()) / len(served) <= 15


def test_an_oversized_example_leaves_the_budget_to_those_that_fit():
    columns = ", ".join(f"sensor_{index}" for index in range(200))
    oversized = {"question": "Export the kiln log", "sql": f"SELECT {columns} FROM kiln_log"}
    selector = SALAExampleSelector.from_examples([oversized, *SQL[:5]], k=3)
    assert oversized in selector.select_examples("Export the kiln log")
    selected = selector.select_examples("Export the kiln log", max_tokens=200)
    assert len(selected) == 3
    assert oversized not in selected


def test_a_notation_with_no_reader_is_selected_by_its_solutions():
    templates = {
        "Open valve {0}": "~~ {0} !up ~~ hold !up",
        "Drain tank {0} slowly": "^^ {0} !down ^^ rate !low",
        "Report on pump {0}": "%% {0} !status %% log !all",
    }
    names = ["Ada", "Bix", "Cor", "Dun"]
    pool = [
        {"question": question.format(name), "answer": solution.format(name)}
        for question, solution in templates.items()
        for name in names
    ]
    selector = SALAExampleSelector.from_examples(pool, reader=lambda _: [], k=2)
    assert "!down" in selector.select_examples("Please drain Ada")[-1]["answer"]


def test_the_best_fit_is_next_to_the_question(shop):
    selected = shop.select_examples("How many tracks does each album have?")
    assert "GROUP BY" in selected[-1]["sql"]


def test_the_querys_words_in_another_order_do_not_make_an_example_its_repeat():
    cities = ["Oslo", "Lima", "Rome", "Bern", "Kyiv", "Riga"]
    pool = [
        {"question": f"to {city} from home", "answer": f"book(destination='{city}')"}
        for city in cities[1:]
    ] + [
        {"question": f"from {city} to home", "answer": f"cancel(origin='{city}', refund=True)"}
        for city in cities
    ]
    selector = SALAExampleSelector.from_examples(pool, k=1)
    assert selector.select_examples("to Oslo from home")[0]["answer"].startswith("book")
    assert selector.select_examples("From Oslo to home")[0]["question"] == "from Oslo to home"


def test_a_large_pool_in_which_some_questions_lack_embeddings_is_fitted():
    pool = [
        {"question": f"Shop {n} sells {n % 7}", "answer": f"kind_{n % 7}"} for n in range(1_040)
    ]
    selector = SALAExampleSelector.from_examples(pool, DeterministicFakeEmbedding(size=8))
    entries = [
        entry if n % 5 else replace(entry, vector=None)
        for n, entry in enumerate(selector.entries())
    ]
    assert len(fit_model(entries, 0, selector.settings).fragment_model.coefficients) == 2


@pytest.mark.parametrize("embeddings", [None, DeterministicFakeEmbedding(size=8)])
def test_a_pool_that_is_too_large_for_the_regression_predicts_from_neighbours(embeddings):
    topics = ["refund", "parcel", "invoice", "password", "address"]
    pool = [
        {"question": f"Ticket {n} is about my {topics[n % 5]}", "answer": f"queue_{n % 5}"}
        for n in range(MAX_REGRESSION_POOL_SIZE + 1)
    ]
    selector = SALAExampleSelector.from_examples(pool, embeddings, k=2)
    selected = selector.select_examples("Help with an invoice")
    assert [example["answer"] for example in selected] == ["queue_2"] * 2
    model = restore_model(dump_model(fit_model(selector.entries(), 0, selector.settings)))
    assert model.fragment_model.regression is None


def test_the_nearest_example_closes_its_brackets_as_the_solution_will():
    pool = [
        {"question": f"wake {name} up{mark}", "answer": f"[WAKE [WHO {name} ]{mark} ]"}
        for name in ["Ada", "Bix", "Cor", "Dun", "Eli", "Fay"]
        for mark in ["", " ?", " ."]
    ]
    selector = SALAExampleSelector.from_examples(pool, k=3)
    for mark in [" ?", " ."]:
        selected = selector.select_examples(f"wake Gus up{mark}")
        assert all(example["answer"].endswith(f"]{mark} ]") for example in selected)


@pytest.mark.parametrize("verb", ["Rate", "rate"])
@pytest.mark.parametrize(("stars", "expected_stars"), [("2", "5"), ("two", "five")])
def test_the_nearest_example_has_the_querys_capitalization_and_digits(verb, stars, expected_stars):
    pool = [
        {"question": f"{first_word} Dune {value} stars", "answer": f"rate(stars={value!r})"}
        for first_word in ("Rate", "rate")
        for value in ("5", "five")
    ]
    selected = SALAExampleSelector.from_examples(pool, k=1).select_examples(
        f"{verb} Emma {stars} stars"
    )
    assert list_questions(selected) == [f"{verb} Dune {expected_stars} stars"]


def test_an_explanation_quotes_the_solution_and_the_question(shop):
    question = "Which customers in Brazil have the largest invoice total?"
    matches = shop.explain(question).matches
    for match in matches:
        for token in " ".join(match.solution_fragments).replace("…", "").split():
            assert token.casefold() in match.example["sql"].casefold()
    words = [word for match in matches for word in match.question_words]
    assert len(words) == len(set(words))
    assert {"customers", "invoice"} <= set(words) <= set(question.lower()[:-1].split())
    assert any(match.solution_fragments for match in matches)
    assert "adds solution: " in str(shop.explain(question))


WRAPPERS = {
    "JSON": lambda label: {"intent": label, "confidence": "high"},
    "tool call": lambda label: create_call("classify", label=label),
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_label_selects_as_well_in_a_wrapper_as_bare(wrapper):
    rows = read_public_rows("everyday/intents")

    def iter_hits(wrap):
        examples = [{"question": row["question"], "answer": wrap(row["answer"])} for row in rows]
        for fold in range(3):
            pool = [example for index, example in enumerate(examples) if index % 3 != fold]
            selector = SALAExampleSelector.from_examples(pool, k=4)
            for query in examples[fold::3]:
                shots = selector.select_examples(query["question"])
                yield [shot["answer"] == query["answer"] for shot in shots]

    wrapped, bare = (np.array(list(iter_hits(wrap))) for wrap in (WRAPPERS[wrapper], str))
    assert wrapped[:, -1].sum() >= 0.95 * bare[:, -1].sum()
    assert wrapped.any(axis=1).sum() >= 0.95 * bare.any(axis=1).sum()
    assert wrapped.sum() >= 0.95 * bare.sum()


def test_prose_solutions_are_selected_by_their_questions():
    rows = read_public_rows("everyday/bash")
    examples = [{"question": row["answer"], "answer": row["question"]} for row in rows]
    selector = SALAExampleSelector.from_examples(examples[:200], k=4)
    table, hit_count = selector.view.read_index().table, 0
    for query in examples[200:]:
        similarities = table.questions.compute_similarities(Question.from_text(query["question"]))
        nearest = table[similarities.overall.argmax()].example
        hit_count += nearest in selector.select_examples(query["question"])
    assert hit_count >= 90


def test_uninformative_embeddings_cost_next_to_nothing():
    rows = read_public_rows("everyday/geography")
    pool = [{"question": row["question"], "answer": row["answer"]} for row in rows[100:]]
    logic = {row["question"]: row["logic"] for row in rows}

    def measure_match(embeddings):
        selector = SALAExampleSelector.from_examples(pool, embeddings, k=4)
        return sum(
            logic[example["question"]] == row["logic"]
            for row in rows[:100]
            for example in selector.select_examples(row["question"])
        )

    assert measure_match(DeterministicFakeEmbedding(size=64)) >= 0.96 * measure_match(None)
