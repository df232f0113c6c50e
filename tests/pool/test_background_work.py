"""The refits and retries that a pool runs in the background."""

import threading
from types import SimpleNamespace

import pytest
from langchain_core.embeddings import DeterministicFakeEmbedding

from langchain_sala import SALAExampleSelector as Selector
from langchain_sala.middleware import SALAMemoryMiddleware
from langchain_sala.pool import fitting, index, index_cache
from tests.endpoint import create_sum_examples
from tests.fakes import ADD, POOL, FakeChat, create_scripted_model
from tests.fixtures.make_stores import create_run


def wait_for_job(job):
    job.start(lambda: None).result(30)


@pytest.fixture
def fits(monkeypatch):
    """Record the size of each refit, and block refits while `may_finish` is clear."""
    fits, fit_model = SimpleNamespace(sizes=[], may_finish=threading.Event()), index.fit_model

    def fit_when_allowed(entries, *arguments):
        fits.sizes.append(len(entries))
        assert fits.may_finish.wait(30)
        return fit_model(entries, *arguments)

    monkeypatch.setattr(index, "fit_model", fit_when_allowed)
    fits.may_finish.set()
    yield fits
    fits.may_finish.set()


@pytest.fixture
def large_indexes(monkeypatch):
    monkeypatch.setattr(index, "MAX_SMALL_SIZE", 0)


def test_adds_and_selections_do_not_wait_for_a_large_pools_refit(fits, large_indexes, tmp_path):
    fits.may_finish.clear()
    selector = Selector.from_examples(create_sum_examples(20), store=tmp_path / "pool.sala")
    for example in create_sum_examples(9, start=100):
        selector.add_example(example)
        assert example in selector.select_examples(example, k=99)
    fits.may_finish.set()
    wait_for_job(selector.view.read_index().fit_job)
    wait_for_job(selector.view.pool.store_model_job)
    assert len(fits.sizes) == 1
    assert Selector.load(tmp_path / "pool.sala").view.read_index().fitted_size == fits.sizes[0]


def test_a_large_view_selects_by_its_own_questions_until_it_is_fitted(
    fits, large_indexes, monkeypatch
):
    monkeypatch.setattr(fitting, "FIT_TIMEOUT_SECONDS", 0)
    fits.may_finish.clear()
    examples = [{**example, "team": n % 2} for n, example in enumerate(create_sum_examples(20))]
    view = Selector.from_examples(examples, k=1).with_options(filter={"team": 0})
    assert view.select_examples(examples[4]) == [examples[4]]
    assert view.view.read_index().model is None
    fits.may_finish.set()
    wait_for_job(view.view.read_index().fit_job)
    assert fits.sizes == [10]


def test_a_large_capped_memory_is_not_refitted_during_its_cooldown(
    fits, large_indexes, monkeypatch
):
    monkeypatch.setattr(fitting, "COOLDOWN_RATIO", 1e9)
    memory = SALAMemoryMiddleware(Selector.from_examples([]), max_memories=8)
    for number in range(20):
        memory.record(create_run(f"Where is order {number}?"), user="ann")
    assert fits.sizes == []
    for number in range(20, 40):
        assert memory.memories("ann").select_examples("Where is order 3?")
        memory.record(create_run(f"Where is order {number}?"), user="ann")
    assert fits.sizes == [8]


def test_a_small_pool_starts_one_refit_after_a_series_of_adds(fits):
    selector = Selector.from_examples(create_sum_examples(20))
    selector.select_examples("What is 2 and 3?")
    for example in create_sum_examples(3, start=100):
        selector.add_example(example)
        wait_for_job(selector.view.read_index().fit_job)
    assert fits.sizes == [21]
    selector.select_examples("What is 2 and 3?")
    assert fits.sizes == [21, 23]


def test_a_view_is_refitted_only_when_its_own_examples_change(fits):
    selector = Selector.from_examples(
        [{**e, "team": n % 3} for n, e in enumerate(create_sum_examples(21))]
    )
    for start in (100, 200):
        selector.add_example({**create_sum_examples(1, start)[0], "team": 2})
        selector.select_examples("Why?", filter={"team": 0})
        selector.select_examples("Why?", filter=lambda example: example["team"] == 1)
    assert fits.sizes == [7, 7]


def test_a_view_of_every_example_reuses_the_pools_model(fits):
    assert Selector.from_examples(create_sum_examples(20)).for_user(None).select_examples("Why?")
    assert fits.sizes == []


def test_the_least_recently_used_views_are_dropped(fits, monkeypatch):
    monkeypatch.setattr(index_cache, "MAX_CACHED_VIEWS", 2)
    selector = Selector.from_examples(
        [
            {**e, "team": team}
            for team in (1, 2, 3)
            for e in create_sum_examples(team, start=10 * team)
        ]
    )
    for team in (1, 2, 1, 3, 1, 2):
        selector.select_examples("Why?", filter={"team": team})
    assert fits.sizes == [1, 2, 3, 2]


@pytest.mark.parametrize("is_stored", [False, True])
def test_steps_lost_to_an_outage_are_fetched_in_the_background(is_stored, tmp_path, monkeypatch):
    monkeypatch.setattr("langchain_sala.llm.retry.FIRST_WAIT_SECONDS", 0.001)
    is_down = []

    def respond(_):
        if is_down:
            raise ConnectionError("down")
        return ADD

    options = {"induce": False, "parser": "local", "cache": False, "progress": False}
    store = tmp_path / "pool.sala" if is_stored else None
    selector = Selector.from_examples(POOL[:1], llm=FakeChat(reply=respond), store=store, **options)
    is_down.append(True)
    selector.add_example(POOL[1])
    assert len(selector.report.failures) == 1
    is_down.clear()
    selector.select_examples("Why?")
    wait_for_job(selector.view.pool.global_replica.retry_job)
    assert [entry.steps for entry in selector.entries()] == [(ADD,), (ADD,)]
    assert not store or Selector.load(store).entries() == selector.entries()


def test_missing_vectors_are_retried_with_backoff():
    calls = []

    class Flaky(DeterministicFakeEmbedding):
        def embed_documents(self, texts):
            if texts == [POOL[4]["question"]]:
                calls.append(texts)
                if len(calls) <= 2:
                    raise RuntimeError("down")
            return super().embed_documents(texts)

    selector = Selector.from_examples(POOL[:4], Flaky(size=4))
    job = selector.view.pool.global_replica.retry_job
    selector.add_example(POOL[4])
    selector.select_examples("Why?")
    wait_for_job(job)
    assert (len(calls), job.cooldown_until > 0, selector.entries()[4].vector) == (2, True, None)
    job.cooldown_until = 0
    selector.select_examples("Why?")
    wait_for_job(job)
    assert selector.entries()[4].vector is not None


def test_a_model_that_writes_drafts_builds_nothing(tmp_path, caplog):
    llm, store = create_scripted_model("9 - 2 = 7"), tmp_path / "pool.sala"
    Selector.from_examples(POOL, llm=llm, parser="draft", store=store)
    restarted = Selector.from_examples(POOL, llm=llm, store=store)
    assert (restarted.settings.source, llm.prompts) == ("solutions", [])
    for selector in (restarted, Selector.load(store, llm)):
        assert selector.explain("How many are left?").parser == "draft"
    assert Selector.load(store).explain("How many are left?").parser == "local"
    assert "Pass llm=" in caplog.text


def test_a_stale_model_reveals_nothing_of_deleted_examples(fits, large_indexes):
    private = [
        {"question": f"Dose {n}?", "answer": f"SELECT warfarin FROM dose{n}"} for n in range(3)
    ]
    selector = Selector.from_examples([*create_sum_examples(30), *private])
    fits.may_finish.clear()
    selector.delete(entry.id for entry in selector.entries()[30:])
    explanation = selector.explain("Dose 1?")
    fits.may_finish.set()
    wait_for_job(selector.view.read_index().fit_job)
    assert fits.sizes == [30]
    assert "warfarin" not in repr([explanation.names, explanation.likely, explanation.matches])
    assert {tuple(steps) for steps, _ in explanation.likely} <= {
        e.steps for e in selector.entries()
    }
