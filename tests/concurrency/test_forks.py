"""What a child inherits when other threads are busy at the fork."""

import gc
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

from langchain_sala.concurrency import forks
from langchain_sala.concurrency.forks import block_forks
from langchain_sala.concurrency.garbage import pause_collector
from langchain_sala.concurrency.locks import Lock
from langchain_sala.concurrency.threads import async_caller, run_in_background, run_off_loop
from tests.forking import passes_in_child, repeat_in_background


@contextmanager
def enter_on_another_thread(context_manager):
    entered, should_exit = threading.Event(), threading.Event()

    def hold():
        with context_manager:
            entered.set()
            should_exit.wait()

    future = run_in_background(hold)
    entered.wait()
    try:
        yield
    finally:
        should_exit.set()
        future.result()


def test_importing_the_selector_registers_nothing_to_run_before_a_fork():
    program = """
import os
modules = []
os.register_at_fork = lambda before=None, **_: modules.append(getattr(before, "__module__", None))
from langchain_sala import SALAExampleSelector
assert SALAExampleSelector.from_examples and modules
assert not [name for name in modules if str(name).startswith("langchain_sala")]
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_fork_does_not_wait_for_a_lock_and_the_child_finds_it_abandoned():
    held_lock, free_lock = Lock(), Lock()

    def check_locks():
        assert held_lock.acquire(blocking=False)
        assert (held_lock.was_abandoned, free_lock.was_abandoned) == (True, False)

    with enter_on_another_thread(held_lock):
        assert passes_in_child(check_locks)
    assert not held_lock.was_abandoned


def test_the_forking_thread_keeps_its_own_lock_and_transaction():
    lock = Lock()

    def check_lock():
        assert not lock.was_abandoned
        lock.release()

    with block_forks(), lock:
        assert passes_in_child(check_lock)


def test_a_child_sees_no_partial_transaction():
    counters = [[0, 0] for _ in range(3)]

    def increment(counter):
        with block_forks():
            counter[0] += 1
            time.sleep(0.001)
            with block_forks():
                counter[1] += 1

    def check_counters():
        assert all(started == finished for started, finished in counters)
        run_in_background(lambda: increment(counters[0])).result()

    with repeat_in_background(
        *(lambda counter=counter: increment(counter) for counter in counters)
    ):
        assert all(passes_in_child(check_counters) for _ in range(10))


def test_a_child_collects_garbage_although_another_thread_paused_the_collector():
    def check_collector():
        assert gc.isenabled()

    with enter_on_another_thread(pause_collector()):
        assert not gc.isenabled()
        assert passes_in_child(check_collector)
    assert gc.isenabled()


async def test_a_child_does_not_call_its_parents_event_loop():
    def check_caller():
        assert async_caller.get() is None

    assert await run_off_loop(lambda: async_caller.get() and passes_in_child(check_caller))


def test_a_collected_lock_is_unregistered():
    registered = set(forks._reset_callbacks)
    Lock()
    assert set(forks._reset_callbacks) <= registered
