"""One agent memory on PostgreSQL, for more and more users. Each worker is a new process."""

import random
import re
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import islice
from multiprocessing import get_context
from pathlib import Path

import numpy as np
lazy import psycopg

from benchmarks.speed.memory import create_filled_memory, generate_agent_runs
from benchmarks.speed.timing import format_number, print_table
from langchain_sala import SALAExampleSelector
from langchain_sala.examples.values import compute_content_id
from langchain_sala.middleware import SALAMemoryMiddleware
from langchain_sala.storage.records import encode_entry
from tests.postgres import Postgres

RUNS_PER_USER = 100
SERVED_USER_COUNT = 600


def insert_runs(url, entries, users):
    """Insert rows with COPY, which is much faster than recording. Users share the same runs."""
    columns = list(encode_entry(entries[0], 0))
    with psycopg.connect(url, autocommit=True) as connection:
        statement = f"COPY sala_examples (pool, {', '.join(columns)}) FROM STDIN"
        with connection.cursor().copy(statement) as copy:
            for run_index in range(
                RUNS_PER_USER
            ):  # a user's rows lie far apart, as they really would
                for user in users:
                    entry = entries[(user * 37 + run_index) % len(entries)]
                    example = {**entry.example, "user_id": f"user-{user}"}
                    id_ = compute_content_id({"run": entry.id, "user": user})
                    ordinal = 1 + run_index * len(users) + user
                    entry = replace(entry, id=id_, example=example, revision=0, ordinal=ordinal)
                    row = encode_entry(entry, 0)
                    copy.write_row(["default", *row.values()])
        connection.execute("VACUUM ANALYZE sala_examples")


def measure_call(function, *arguments, **options):
    """Return the wall-clock and the CPU milliseconds of one call."""
    start = time.perf_counter(), time.process_time()
    function(*arguments, **options)
    return (time.perf_counter() - start[0]) * 1000, (time.process_time() - start[1]) * 1000


def serve_users(url, users, runs, queries):
    """Start as the manual's program does, and serve more users than a worker caches."""
    selectors = []
    start = measure_call(lambda: selectors.append(SALAExampleSelector.from_examples([], store=url)))
    memory = SALAMemoryMiddleware(selectors[0], k=4, max_memories=RUNS_PER_USER)
    first, refit_times, later_times, record_times = [], [], [], []
    served = random.Random(0).sample(range(users), min(users, SERVED_USER_COUNT))
    for number, run in zip(served, runs, strict=False):
        user, question = f"user-{number}", queries[number % len(queries)]
        first.append(measure_call(memory.memories(user).select_examples, question))
        record_times.append(measure_call(memory.record, run, user=user))
        refit_times.append(measure_call(memory.memories(user).select_examples, question))
        later_times.append(measure_call(memory.memories(user).select_examples, question))
    forget_time = measure_call(memory.forget, user)
    count_time = measure_call(len, selectors[0])
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    times = {
        "start, after imports": [start],
        "a user's first selection": first,
        "a selection straight after a record": refit_times,
        "a later selection": later_times,
        "record, with max_memories": record_times,
        "forget": [forget_time],
        "len(selector)": [count_time],
    }
    medians = {
        name: " / ".join(map(format_number, np.median(ms, axis=0))) for name, ms in times.items()
    }
    return medians | {"peak MB": f"{int(peak[1]) / 1024:,.0f}"}


def run(pool, queries, sizes=(100, 10_000)):
    runs = generate_agent_runs(pool)
    _, source = create_filled_memory(runs, 10 * RUNS_PER_USER, None)
    entries, new_runs, columns = source.entries(), list(islice(runs, SERVED_USER_COUNT)), []
    with Postgres() as server:
        for users in sizes:
            url = server.create_database()
            memory = SALAMemoryMiddleware(SALAExampleSelector.from_examples([], store=url))
            memory.record(next(runs), user="first")  # resolves the pool's keys
            insert_runs(url, entries, range(users))
            with ProcessPoolExecutor(1, get_context("spawn")) as worker:
                columns.append(worker.submit(serve_users, url, users, new_runs, queries).result())
            server.drop_databases()
    print_table(
        f"Users with {RUNS_PER_USER} runs each, on PostgreSQL with fsync off (median ms / CPU ms)",
        ["work", *(f"{users:,} users" for users in sizes)],
        [[name, *(column[name] for column in columns)] for name in columns[0]],
    )
