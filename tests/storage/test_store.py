"""What a store persists, in both databases."""

import logging
import math
from datetime import date

import pytest
import sqlalchemy as sa
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from langchain_sala import InputError, StoreError, demo_examples
from langchain_sala import SALAExampleSelector as Selector
from langchain_sala.storage.database import schema
from langchain_sala.storage.database.connection import Database
from llama_index_sala import SALARetriever
from tests.endpoint import KEY, create_sum_examples
from tests.postgres import PASSWORD

POOL, QUERIES = demo_examples()[:150], [e["question"] for e in demo_examples()[140::30]]


def list_stored(selector):
    return [(entry.id, entry.example, entry.steps, entry.failure) for entry in selector.entries()]


def assert_reloads(selector, store, **options):
    loaded = Selector.load(store, **options)
    assert list_stored(loaded) == list_stored(selector)
    assert loaded.settings == selector.settings
    retriever = SALARetriever.from_persist_dir(store, **options)
    for question in QUERIES:
        expected = selector.explain(question)
        assert expected.matches
        assert loaded.explain(question) == expected
        assert loaded.select_examples(question) == selector.select_examples(question)
        scored = [(node.node_id, node.score) for node in retriever.retrieve(question)]
        assert scored == [(match.id, match.score) for match in expected.matches]
    return loaded


def add_and_delete(selector):
    """Add and delete, with a refit in between."""
    selector.add_examples(POOL[60:140])
    ids = [entry.id for entry in selector.entries()]
    assert selector.delete(ids[:36:3]) == 12
    selector.add_examples([*POOL[140:], POOL[0]])


@pytest.mark.parametrize("method", ["default", "paper"])
def test_a_store_persists_every_change(store, method):
    selector = Selector.from_examples(POOL[:60], store=store, method=method)
    assert_reloads(selector, store)
    add_and_delete(selector)
    assert_reloads(selector, store)


@pytest.mark.parametrize("method", ["default", "paper"])
def test_a_changed_pool_is_saved_over_an_older_one(store, method):
    selector = Selector.from_examples(POOL[:60] + POOL[:2], method=method)
    selector.save(store)
    add_and_delete(selector)
    selector.save(store)
    loaded = assert_reloads(selector, store)
    for copy in (selector, loaded):
        copy.add_examples(create_sum_examples(50))
    assert_reloads(selector, store)


def test_vectors_are_stored_and_another_encoder_is_refused(store):
    embeddings = DeterministicFakeEmbedding(size=16)
    selector = Selector.from_examples(POOL, embeddings, store=store)
    selector.catalogue = selector.catalogue.with_operation("guess", "Make a guess.")
    loaded = assert_reloads(selector, store, embeddings=embeddings)
    assert loaded.catalogue.distance("guess", "sort") == selector.catalogue.distance(
        "guess", "sort"
    )
    with pytest.raises(InputError, match="produces different ones"):
        Selector.load(store, embeddings=DeterministicFakeEmbedding(size=8))


def test_options_are_stored_and_only_those_named_change(store):
    options = {"example_keys": ["question"], "min_score": 0.6, "max_tokens": 200, "k": 5}
    assert_reloads(Selector.from_examples(POOL, store=store, **options), store)
    assert_reloads(Selector.from_examples(POOL, k=2, store=store), store)
    loaded = Selector.load(store)
    assert loaded.k == 2
    assert all(e.keys() == {"question"} for e in loaded.select_examples(QUERIES[0]))


def test_a_token_counter_must_be_passed_again(store):
    selector = Selector.from_examples(POOL[:20], max_tokens=900, count_tokens=len, store=store)
    with pytest.raises(InputError, match="Pass count_tokens= again"):
        Selector.load(store)
    assert_reloads(selector, store, count_tokens=len)


def test_prompts_are_stored_and_no_key_is(store, endpoint, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    prompts = {"parse": "Name the reasoning steps {{sic}}.\nQuestion: {question}"}
    llm = endpoint.llm()
    selector = Selector.from_examples(POOL[:20], llm=llm, prompts=prompts, store=store)
    loaded = assert_reloads(selector, store, llm=llm)
    assert loaded.explain("And 2 more?").parser == "llm"
    assert endpoint.requests[-1].prompt == "Name the reasoning steps {sic}.\nQuestion: And 2 more?"
    rows = Database(store).read(
        lambda c: [c.execute(table.select()).all() for table in schema.metadata.sorted_tables]
    )
    files = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    output = str(
        [[list(map(tuple, table_rows)) for table_rows in rows], files, caplog.text, vars(loaded)]
    )
    output += f"{loaded!r} {loaded.report!r} {loaded.view.pool.store} {loaded.view.pool.builder!r}"
    assert KEY not in output
    assert PASSWORD not in output


def test_any_json_value_and_messages_come_back(store):
    call = {"name": "add", "args": {"a": [1]}, "id": "1"}
    extras = [
        *(None, True, -0.0, 1e300, math.inf, 10**40, "", "\0 \ud800 😀 '\"; --", [], {}),
        *({"z": 1, "a": [{"$sala": "tuple"}]}, (1, (2,)), {1: "a", (2, 3): None}),
        [HumanMessage("hi"), AIMessage("", tool_calls=[call]), ToolMessage("1", tool_call_id="1")],
    ]
    examples = [{**e, "extra": extra} for e, extra in zip(POOL, extras, strict=False)]
    Selector.from_examples(examples, input_keys=["question"], answer_key="answer", store=store)
    assert repr([entry.example for entry in Selector.load(store).entries()]) == repr(examples)


def test_what_cannot_be_stored_changes_nothing(store):
    selector = Selector.from_examples(POOL[:20], store=store)
    batch = [POOL[20], {**POOL[21], "when": date(2020, 1, 1)}]
    with pytest.raises(InputError, match=r"Example 1 .* contains a date"):
        selector.add_examples(batch)
    with pytest.raises(InputError, match="contains a date"):
        Selector.from_examples(batch).save(store)
    assert len(assert_reloads(selector, store)) == 20


def test_named_pools_stay_apart(store):
    first = Selector.from_examples(POOL[:30], store=store, pool="a")
    second = Selector.from_examples(POOL[20:40], store=store, pool="é b", method="paper")
    assert first.delete([entry.id for entry in second.entries()]) == 10
    Selector.from_examples(create_sum_examples(5)).save(store, pool="c")
    assert len(assert_reloads(first, store, pool="a")) == 20
    assert len(assert_reloads(second, store, pool="é b")) == 20
    with pytest.raises(StoreError, match="Its pools: 'a', 'c', 'é b'"):
        Selector.load(store)
    with pytest.raises(InputError, match="as its method"):
        Selector.from_examples(POOL, store=store, pool="é b", method="default")


def test_an_older_format_is_migrated_all_or_nothing(store, monkeypatch):
    selector = Selector.from_examples(POOL[:20], store=store)
    before, current = list_stored(selector), schema.FORMAT

    def add_column(connection):
        connection.exec_driver_sql("ALTER TABLE sala_pools ADD COLUMN note TEXT")

    def read_schema_state(connection):
        columns = [column["name"] for column in sa.inspect(connection).get_columns("sala_pools")]
        return connection.scalar(schema.version.select()), "note" in columns

    with monkeypatch.context() as newer_release:
        newer_release.setattr(schema, "FORMAT", current + 2)
        newer_release.setattr(
            schema, "MIGRATIONS", dict.fromkeys([current, current + 1], add_column)
        )
        with pytest.raises(StoreError, match="note"):
            Selector.load(store)
        assert Database(store).read(read_schema_state) == (current, False)
        schema.MIGRATIONS[current + 1] = lambda connection: None
        assert list_stored(Selector.load(store)) == before
        assert Database(store).read(read_schema_state) == (current + 2, True)
    for use in (lambda: Selector.load(store), lambda: selector.add_example(POOL[30])):
        with pytest.raises(StoreError, match=f"has format {current + 2}, newer than"):
            use()


def test_a_filter_given_on_opening_belongs_to_that_selector(store):
    tagged = [{**example, "team": n % 3} for n, example in enumerate(POOL[:30])]
    Selector.from_examples(tagged, k=5, store=store)
    tenant = Selector.from_examples([], filter={"team": 0}, k=1, store=store)
    tenant.save(store)
    assert (len(tenant), tenant.k) == (10, 1)
    assert (len(Selector.load(store)), Selector.load(store).k) == (30, 5)


@pytest.mark.parametrize("filter", [{"team": 0}, lambda example: example["team"] == 0])
def test_the_filter_of_a_first_build_is_not_stored(store, filter):
    tagged = [{**example, "team": n % 3} for n, example in enumerate(POOL[:30])]
    assert len(Selector.from_examples(tagged, filter=filter, store=store)) == 10
    assert len(Selector.load(store)) == 30


def test_replace_with_a_filter_replaces_only_the_visible_examples(store):
    tagged = [{**example, "team": n % 2} for n, example in enumerate(POOL[:12])]
    selector = Selector.from_examples(tagged[:8], store=store)
    selector.add_examples(tagged[8:10])
    selector.delete([entry.id for entry in selector.entries()[:2]])
    new_examples = [tagged[0], tagged[2], tagged[10]]
    view = Selector.from_examples(new_examples, filter={"team": 0}, replace=True, store=store)
    assert [entry.example for entry in view.entries()] == new_examples
    other_view = Selector.from_examples(tagged[1:8:2], filter={"team": 1}, store=store)
    assert [entry.example for entry in other_view.entries()] == tagged[3:10:2]


def test_an_empty_pool_takes_the_keys_that_are_named_later(store):
    Selector.from_examples([], store=store)
    odd = {"foo": "What is 2 and 3?", "bar": "2 + 3 = 5"}
    Selector.from_examples([odd], input_keys=["foo"], answer_key="bar", store=store)
    assert Selector.from_examples([odd], store=store).select_examples("Sum?") == [odd]


def test_deleted_seeds_stay_out_of_restarts_and_copies_until_they_are_replaced(store, tmp_path):
    selector = Selector.from_examples(POOL[:9], k=3, example_keys=["question"], store=store)
    selector.delete([entry.id for entry in selector.entries()[:2]])
    selector.save(tmp_path / "copy")
    for location in (store, tmp_path / "copy"):
        report = Selector.from_examples(POOL[:10], store=location).report
        assert (report.examples, report.deleted, report.duplicates) == (8, 2, 0)
        assert "2 examples were deleted earlier" in str(report)
    selector.add_example(POOL[0])
    assert Selector.from_examples(POOL[:10], store=store).report.deleted == 1
    Selector.from_examples(POOL[:5], store=store, replace=True)
    loaded = Selector.load(store)
    assert (len(loaded), loaded.k) == (5, 3)
    assert loaded.select_examples(QUERIES[0])[0].keys() == {"question"}


def test_the_latest_solution_is_selected_through_corrections_reverts_and_restarts(store):
    first, second, added = (
        {"question": "How many boats?", "sql": f"SELECT count({what}) FROM boat"}
        for what in ("name", "id", "*")
    )

    def restart(*seeds):
        return Selector.from_examples(seeds, store=store).select_examples("How many boats?")

    assert [restart(one) for one in (first, second, first)] == [[first], [second], [first]]
    Selector.load(store).add_example(added)
    assert restart(first) == [added]
    Selector.load(store).add_example(second)
    assert restart(first) == [second]
    assert len(Selector.load(store)) == 3


def test_a_restart_embeds_no_question_again(store):
    embedded = []

    class Counting(DeterministicFakeEmbedding):
        model: str = "counting"

        def embed_documents(self, texts):
            embedded.extend(texts)
            return super().embed_documents(texts)

    selector = Selector.from_examples(POOL[:20], Counting(size=8), store=store)
    assert POOL[0]["question"] in embedded
    embedded.clear()
    restarted = Selector.from_examples(POOL[:21], Counting(size=8), store=store)
    assert {example["question"] for example in POOL}.intersection(embedded) == {
        POOL[20]["question"]
    }
    for old, new in zip(selector.entries()[:20], restarted.entries()[:20], strict=True):
        assert old.vector.tobytes() == new.vector.tobytes()


def test_loading_creates_nothing(store, tmp_path):
    with pytest.raises(StoreError, match=r"no store at|contains no SALA store"):
        Selector.load(store)
    assert not list(tmp_path.iterdir())
    if "://" in store:
        assert Database(store).read(lambda c: sa.inspect(c).get_table_names()) == []
