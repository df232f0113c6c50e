"""A child keeps using a selector that its parent's threads were using at the fork."""

import itertools
import time

from langchain_sala import SALAExampleSelector as Selector
from tests.endpoint import create_sum_examples
from tests.forking import passes_in_child, repeat_in_background


def assert_usable_in_children(selector):
    def select():
        assert (
            len(selector.select_examples(create_sum_examples(1, next(counter))[0]["question"])) == 4
        )

    def add_and_delete():
        assert (
            selector.delete(selector.add_examples(create_sum_examples(2, 2 * next(counter)))) == 2
        )
        time.sleep(0.02)

    def use_in_child(example):
        select()
        assert selector.add_example(example) in {entry.id for entry in selector.entries()}

    counter = itertools.count(1000)
    select()  # a child cannot recover from an import that another thread has in progress
    add_and_delete()
    with repeat_in_background(select, add_and_delete):
        for example in create_sum_examples(5, 500):
            time.sleep(0.03)
            assert passes_in_child(lambda example=example: use_in_child(example))


def test_in_memory(caplog):
    selector = Selector.from_examples(create_sum_examples(40), k=4)
    assert_usable_in_children(selector)
    assert len(selector) == 40
    assert not caplog.records


def test_with_a_store(store):
    assert_usable_in_children(Selector.from_examples(create_sum_examples(40), k=4, store=store))
    assert len(Selector.load(store)) == 45


def test_behind_pgbouncer(pgbouncer):
    url = pgbouncer.create_database()
    assert_usable_in_children(Selector.from_examples(create_sum_examples(40), k=4, store=url))
    assert len(Selector.load(url)) == 45
