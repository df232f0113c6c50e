"""Random sequences of changes to one stored pool, after each of which every view is checked.

A view must contain what a simple reference model says, and must select and explain exactly as a
separate pool of its examples does.
"""

import random

import pytest

from langchain_sala import SALAExampleSelector as Selector
from langchain_sala.examples.values import compute_content_id
from tests.stores import read_store_bytes

TENANTS = ("north", "south", "west")
WORDS = ("quokka", "zeppelin", "marimba", "obsidian", "tamarind", "gondola")
SOLUTIONS = ("SELECT a FROM {}", "SELECT count(*) FROM {}", "SELECT a FROM {} ORDER BY b", "{}")
QUESTIONS = ("Tell me of the quokka.", "Count each marimba and gondola.")


def create_example(tenant, word, version):
    """Tenants share questions and ids, but each has its own table names."""
    sql = SOLUTIONS[version].format(f"{word}{tenant}")
    question = f"Tell me of the {word}." if version % 2 else f"Count each {word}."
    return {"id": WORDS.index(word), "question": question, "sql": sql, "user_id": tenant}


def index_by_id(examples):
    return {compute_content_id(example): example for example in examples}


class History:
    """Each public method makes one random change to the store and to the reference model."""

    def __init__(self, store, directory, seed, id_key):
        self.store, self.directory, self.id_key = store, directory, id_key
        self.random = random.Random(seed)
        self.source = self._draw_examples(14)
        first_worker = Selector.from_examples(self.source, id_key=id_key, store=store, k=3)
        self.workers = [first_worker, Selector.load(store)]
        self.examples, self.deleted_seed_ids = index_by_id(self.source), set()

    def add(self):
        tenant, view = self._draw_view()
        examples = self._draw_examples(self.random.randint(1, 3), tenant)
        ids = view.add_examples(examples)
        assert ids == list(map(compute_content_id, examples))
        assert set(ids) <= self._list_selectable(view).keys()
        self.examples |= index_by_id(examples)
        self.deleted_seed_ids -= set(ids)

    def delete(self):
        tenant, view = self._draw_view()
        ids = self.random.sample(sorted(self.examples), len(self.examples) // 4)
        deleted_ids = self._get_visible(tenant).keys() & ids
        self.deleted_seed_ids |= deleted_ids & self._list_ids("seed", "seed_and_added")
        assert view.delete([*ids, "unknown"]) == len(deleted_ids)
        self._remove(deleted_ids)
        self._assert_contains_only(self.store, self.examples)

    def restart(self):
        self.source[self.random.randrange(len(self.source))] = self._draw_examples(1)[0]
        self.workers[0] = Selector.from_examples(self.source, store=self.store)
        seeds = index_by_id(self.source)
        assert self.workers[0].report.deleted == len(self.deleted_seed_ids & seeds.keys())
        self._add_seeds(seeds, self.workers[0])

    def sync(self):
        tenant, view = self._draw_view()
        self.source = [*self.source[2:], *self._draw_examples(2, tenant)]
        seeds = index_by_id(e for e in self.source if tenant in (None, e["user_id"]))
        self._remove(self._list_ids("seed") & self._get_visible(tenant).keys() - seeds.keys())
        view.sync(seeds.values())
        self._add_seeds(seeds, view)
        if tenant is None:
            self.deleted_seed_ids &= seeds.keys()

    def replace_tenant(self):
        tenant = self.random.choice(TENANTS)
        seeds = index_by_id(self._draw_examples(4, tenant))
        options = {"filter": {"user_id": tenant}, "replace": True, "k": 1}
        Selector.from_examples(seeds.values(), store=self.store, **options)
        self._remove(self._get_visible(tenant))
        self.examples |= seeds
        self.deleted_seed_ids -= seeds.keys()

    def reload(self):
        self.workers[1] = Selector.load(self.store)

    def save_in_place(self):
        tenant, view = self._draw_view()
        view.with_options(k=1 if tenant else None).save(self.store)

    def export(self):
        (tenant, view), path = self._draw_view(), self.directory / "export.sala"
        view.save(path)
        self._assert_contains_only(path, self._get_visible(tenant))
        self._assert_equals_separate_pool(Selector.load(path), tenant)

    def check_views(self):
        for tenant in (None, *TENANTS):
            self._assert_equals_separate_pool(self._create_view(tenant), tenant)

    def _draw_examples(self, count, tenant=None):
        choose = self.random.choice
        return [
            create_example(tenant or choose(TENANTS), choose(WORDS), choose(range(len(SOLUTIONS))))
            for _ in range(count)
        ]

    def _draw_view(self):
        tenant = self.random.choice([None, *TENANTS])
        return tenant, self._create_view(tenant)

    def _create_view(self, tenant):
        worker = self.random.choice(self.workers)
        if tenant is None:
            return worker
        by_dict = worker.with_options(filter={"user_id": tenant})
        by_function = worker.with_options(filter=lambda example: example["user_id"] == tenant)
        return self.random.choice([by_dict, by_function, worker.for_user(tenant)])

    def _get_visible(self, tenant):
        return {id_: e for id_, e in self.examples.items() if tenant in (None, e["user_id"])}

    def _list_ids(self, *origins):
        return {entry.id for entry in self.workers[0].entries() if entry.origin in origins}

    def _remove(self, ids):
        self.examples = {id_: e for id_, e in self.examples.items() if id_ not in ids}

    def _add_seeds(self, seeds, view):
        """Each seed must be selectable, unless it was deleted or `add_example` superseded it."""
        seeds = {id_: e for id_, e in seeds.items() if id_ not in self.deleted_seed_ids}
        self.examples |= seeds
        selectable, key = self._list_selectable(view), self.id_key or "question"
        corrected = {e.example[key] for e in view.entries() if e.origin != "seed"}
        assert all(id_ in selectable or e[key] in corrected for id_, e in seeds.items())

    def _list_selectable(self, view):
        entries, key = view.entries(), self.id_key or "question"
        return {
            entry.id: entry.example
            for entry in entries
            if entry.revision
            >= max(e.revision for e in entries if e.example[key] == entry.example[key])
        }

    def _assert_contains_only(self, store, examples):
        data, text = read_store_bytes(store), str(examples)
        for table_name in (f"{word}{tenant}" for word in WORDS for tenant in TENANTS):
            assert (table_name.encode() in data) == (table_name in text)

    def _assert_equals_separate_pool(self, view, tenant):
        visible, selectable = self._get_visible(tenant), self._list_selectable(view)
        assert {entry.id: entry.example for entry in view.entries()} == visible
        assert len(view) == view.report.examples == len(visible)
        assert view.report.superseded == len(visible) - len(selectable)
        separate_pool = Selector.from_examples(selectable.values(), answer_key="sql", k=3)
        for question in QUESTIONS:
            assert view.select_examples(question) == separate_pool.select_examples(question)
            actual, expected = view.explain(question), separate_pool.explain(question)
            assert (actual, actual.relevance) == (expected, expected.relevance)


@pytest.mark.parametrize(("seed", "id_key"), [(0, None), (1, "id")])
def test_each_view_equals_a_separate_pool(store, tmp_path, seed, id_key, monkeypatch):
    monkeypatch.setattr("langchain_sala.pool.pool.POLL_INTERVAL_SECONDS", 0)
    history = History(store, tmp_path, seed + 2 * ("://" in store), id_key)
    changes = 4 * [history.add, history.delete, history.restart, history.sync]
    changes += 2 * [history.replace_tenant, history.reload, history.save_in_place, history.export]
    for change in history.random.sample(changes, len(changes)):
        change()
        history.check_views()


@pytest.mark.parametrize("seed", range(3))
def test_a_large_index_follows_changes_without_a_rebuild(seed, monkeypatch):
    monkeypatch.setattr("langchain_sala.pool.index.MAX_SMALL_SIZE", 0)
    monkeypatch.setattr("langchain_sala.pool.entry_set.MAX_LOGGED_IDS", 8)
    choose = random.Random(seed).choice
    examples = [create_example(t, w, v) for t in TENANTS for w in WORDS for v in range(3)]
    selector = Selector.from_examples(examples[::2], id_key="id", k=99)
    views = [
        selector,
        selector.with_options(filter={"user_id": "north"}),
        selector.for_user("west"),
    ]
    for _ in range(60):
        selector.add_examples([choose(examples), choose(examples)])
        selector.delete(choose(selector.entries()).id)
        view = choose(views)
        pairs = {(e.question, e.example["sql"]) for e in view.view.list_selectable_entries()}
        assert {(e["question"], e["sql"]) for e in view.select_examples("Count each.")} == pairs
