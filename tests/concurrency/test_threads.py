import asyncio
import subprocess
import sys
import threading
import time

import pytest

from langchain_sala import SALAExampleSelector
from langchain_sala.concurrency.threads import (
    MAX_OFF_LOOP_THREADS,
    map_unordered,
    run_in_background,
    run_off_loop,
)
from tests.endpoint import create_sum_examples


async def test_async_adds_reuse_threads(monkeypatch):
    selector, started_threads = SALAExampleSelector.from_examples(create_sum_examples(20)), []
    start_thread = threading.Thread.start
    monkeypatch.setattr(
        threading.Thread, "start", lambda thread: started_threads.append(start_thread(thread))
    )
    for example in create_sum_examples(40, start=100):
        await selector.aadd_example(example)
    assert len(selector) == 60
    assert len(started_threads) < 10


async def test_concurrent_async_calls_use_a_bounded_number_of_threads():
    def get_thread():
        time.sleep(0.005)
        return threading.current_thread()

    threads = await asyncio.gather(*(run_off_loop(get_thread) for _ in range(200)))
    assert len(set(threads)) <= MAX_OFF_LOOP_THREADS


def test_a_blocked_task_does_not_delay_others():
    barrier = threading.Barrier(50, timeout=30)
    futures = [run_in_background(barrier.wait) for _ in range(50)]
    assert sorted(future.result() for future in futures) == list(range(50))


def test_a_stalled_task_does_not_block_process_exit():
    program = (
        "import threading; from langchain_sala.concurrency.threads import run_in_background; "
        "run_in_background(threading.Event().wait)"
    )
    subprocess.run([sys.executable, "-c", program], check=True, timeout=60)


def test_an_error_stops_map_unordered_from_consuming_items():
    items = iter([1, 0, 2, 3])
    with pytest.raises(ZeroDivisionError):
        list(map_unordered(lambda divisor: 1 / divisor, items, max_concurrency=1))
    assert list(items) == [2, 3]
