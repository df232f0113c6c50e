"""A selector with a filter reads, counts, exports and deletes only what it sees."""

from dataclasses import replace

import pytest
from langchain_core.embeddings import DeterministicFakeEmbedding

from langchain_sala import Catalogue, InputError, Operation, demo_examples
from langchain_sala import SALAExampleSelector as Selector
from langchain_sala.storage.protocol import Edit
from tests.fakes import POOL, list_questions
from tests.stores import read_store_bytes

NORTH = [{**example, "team": "north"} for example in POOL]
SOUTH = [
    {
        "question": f"Dose {n} of warfarin?",
        "answer": [{"name": "dose", "args": {}}],
        "team": "south",
    }
    for n in range(3)
]


@pytest.fixture
def selector():
    return Selector.from_examples([*NORTH, *SOUTH, SOUTH[0]])


def test_a_view_counts_and_deletes_only_its_own(selector):
    north = selector.with_options(filter={"team": "north"})
    assert (len(north), north.report.examples, north.report.duplicates) == (5, 5, 0)
    assert "dose" in selector.catalogue and "dose" not in north.catalogue
    assert "8" not in repr(north.with_options(k=1))
    assert north.delete(entry.id for entry in selector.entries()) == 5
    assert (len(north), len(selector)) == (0, 3)


@pytest.mark.parametrize("filter", [{"team": "north"}, lambda example: example["team"] == "north"])
def test_a_view_exports_only_its_own(selector, filter, tmp_path):
    deleted = selector.entries()[-1].id
    selector.delete(deleted)
    selector.with_options(filter=filter).save(tmp_path / "north")
    assert [entry.example for entry in Selector.load(tmp_path / "north").entries()] == NORTH
    assert not any(
        w.encode() in read_store_bytes(tmp_path / "north") for w in ("warfarin", deleted)
    )


def test_an_export_contains_no_word_of_deleted_examples(tmp_path):
    selector = Selector.from_examples([*SOUTH, *({**e, "n": n} for e in NORTH for n in range(9))])
    selector.delete(entry.id for entry in selector.entries()[:3])
    selector.save(tmp_path / "export")
    assert b"warfarin" not in read_store_bytes(tmp_path / "export")
    assert Selector.load(tmp_path / "export").explain("Dose?") == selector.explain("Dose?")


@pytest.mark.parametrize("embeddings", [None, DeterministicFakeEmbedding(size=4)])
def test_relevance_is_independent_of_hidden_examples(embeddings):
    own = [{**example, "team": "north"} for example in demo_examples()[:20]]
    others = [{"question": e["question"], "answer": e["sql"]} for e in demo_examples("sql")[:20]]
    view = Selector.from_examples(own + others, embeddings, filter={"team": "north"})
    alone = Selector.from_examples(own, embeddings)
    for question in list_questions(others + demo_examples()[20:25]):
        assert view.explain(question).relevance == alone.explain(question).relevance


def test_a_list_of_keys_that_is_reused_shows_no_more():
    keys = ["question"]
    selector = Selector.from_examples(NORTH, example_keys=keys)
    keys.append("team")
    assert list(selector.select_examples("How many?")[0]) == ["question"]


def create_induced_pool(**options):
    """A pool as if an LLM had induced two operations from its first example."""
    induced = [
        Operation("titrate", "Raise the warfarin dose."),
        Operation("halve", "Halve a number, as for Zebulon.", example="Half of Zebulon's 8?"),
    ]
    examples = [
        {"question": "Halve Zebulon's warfarin.", "steps": ["titrate", "halve"], "team": "south"},
        {"question": "Halve the number 8.", "steps": ["halve"], "team": "north"},
    ]
    catalogue = Catalogue().with_operations(induced)
    embeddings = DeterministicFakeEmbedding(size=4)
    selector = Selector.from_examples(
        examples, embeddings, steps_key="steps", catalogue=catalogue, **options
    )
    pool = selector.view.pool
    settings = replace(selector.settings, induced=("titrate", "halve"))
    pool.commit(
        pool.global_replica,
        pool.epoch,
        Edit(metadata_update=lambda old: replace(old, settings=settings)),
    )
    return selector


@pytest.mark.parametrize("removal", ["delete", "delete and export", "export a view"])
def test_induced_operations_retain_nothing_of_removed_examples(removal, tmp_path):
    path = tmp_path / "pool.sala"
    selector = create_induced_pool(store=path if removal == "delete" else None)
    north = selector.with_options(filter={"team": "north"})
    assert north.report.induced == ("halve",)
    if removal == "export a view":
        north.save(path)
    else:
        selector.delete(selector.entries()[0].id)
        selector.save(path)
    assert not any(word in read_store_bytes(path) for word in (b"zebulon", b"warfarin", b"titrate"))
    loaded = Selector.load(path)
    assert loaded.report.induced == ("halve",)
    assert loaded.catalogue.operations["halve"].description.startswith("Halve a number")


def test_a_view_shows_nothing_that_was_induced_from_hidden_examples():
    selector = create_induced_pool()
    north = selector.with_options(filter={"team": "north"})
    assert north.settings.induced == ("halve",)
    assert "Zebulon" not in str(dict(north.catalogue.operations))
    north.catalogue = north.catalogue.with_operation("double")
    assert "double" in selector.catalogue
    assert "Zebulon" in selector.catalogue.operations["halve"].description
    assert selector.settings.induced == ("titrate", "halve")


def test_a_views_explanation_and_parser_quote_no_hidden_example():
    prompts = []

    def llm(prompt):
        prompts.append(str(prompt))
        return "halve"

    north = create_induced_pool(llm=llm, parser="llm").with_options(filter={"team": "north"})
    explanation = north.explain("Halve 6.")
    assert explanation.catalogue.operations["halve"].description == "Halve a number, as for …."
    assert "Halve a number" in prompts[-1] and "Zebulon" not in prompts[-1]


def test_an_unknown_step_is_not_answered_with_the_tools_of_hidden_runs():
    selector = Selector.from_examples([], steps_key="steps")
    run = {"question": "Dose?", "answer": "5 mg", "steps": ["titrate"], "team": "south"}
    selector.view.add_run(run, ["titrate"], None)
    with pytest.raises(InputError, match="Unknown step") as raised:
        north = selector.with_options(filter={"team": "north"})
        north.add_example({**run, "team": "north", "steps": ["titrat"]})
    assert "titrate" not in str(raised.value)


def test_an_assigned_catalogue_takes_effect_or_raises(selector, tmp_path):
    selector.save(tmp_path)
    stored = Selector.load(tmp_path)
    for one in (selector, stored):
        one.catalogue = one.catalogue.without("union").with_operation("knit")
        assert "union" not in one.catalogue and "knit" in one.catalogue
        one.catalogue = one.catalogue.with_operation("sort", variants={})
        assert "sort:asc" not in one.catalogue
        for name in ("arithmetic", "dose"):
            with pytest.raises(InputError, match="which some examples have"):
                one.catalogue = one.catalogue.without(name)
        with pytest.raises(InputError, match="must be a Catalogue"):
            one.catalogue = ["union"]
        one.delete(entry.id for entry in one.entries()[5:])
        assert "dose" not in one.catalogue
    assert Selector.load(tmp_path).catalogue.steps == selector.catalogue.steps


def test_a_pool_may_have_more_tools_than_a_catalogue_may_declare():
    selector = Selector.from_examples([])
    calls = [[{"name": f"tool_{n}_{m}", "args": {}} for m in range(100)] for n in range(21)]
    selector.add_examples({"question": f"Task {n}", "trace": one} for n, one in enumerate(calls))
    assert "tool_20_99" in selector.catalogue
    assert selector.select_examples("Task 7", k=1)[0]["trace"] == calls[7]


def test_an_add_through_a_view_gets_the_filters_single_values(selector):
    view = selector.with_options(filter={"team": ["north", "west"]})
    view.with_options(filter={"team": "west"}).for_user("5").add_example(POOL[0])
    assert selector.entries()[-1].example == {**POOL[0], "team": "west", "user_id": "5"}
    assert selector.for_user(None).add_example(POOL[0]) == selector.add_example(POOL[0])


@pytest.mark.parametrize(
    ("filter", "fields", "message"),
    [
        ({"team": "north"}, {"team": "south"}, "'south', but .* requires 'north'"),
        ({"team": "north"}, {"metadata": {"team": "south"}}, "'south', but"),
        ({"team": "north"}, {"team": ["north", "south"]}, "'north' or 'south', but"),
        ({"team": ["north", "west"]}, {}, "no value, but .* 'north' or 'west'"),
        (lambda example: example["team"] == "north", {"team": "south"}, "returns False"),
    ],
)
def test_a_view_refuses_an_example_outside_its_filter(selector, filter, fields, message):
    examples = [{**POOL[0], "team": "north", "note": "valid"}, {**POOL[1], **fields}]
    with pytest.raises(InputError, match=f"Example 1 .*{message}"):
        selector.with_options(filter=filter).add_examples(examples)
    assert len(selector) == len(NORTH) + len(SOUTH)


def test_a_filter_function_is_evaluated_at_each_selection(selector):
    allowed_teams = {"north"}
    view = selector.with_options(filter=lambda example: example["team"] in allowed_teams)
    assert {example["team"] for example in view.select_examples("Dose?")} == {"north"}
    allowed_teams ^= {"north", "south"}
    assert {example["team"] for example in view.select_examples("Dose?")} == {"south"}
