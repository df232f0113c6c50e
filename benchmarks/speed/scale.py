"""Pools of growing size. Each selector runs in a process of its own, for its peak memory."""

import re
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from benchmarks.speed.pools import build_bm25_selector, generate_examples
from benchmarks.speed.timing import (
    format_number,
    format_percentiles,
    print_table,
    time_call,
    time_each,
)
from langchain_sala import SALAExampleSelector

SIZES = (100, 10_000, 100_000, 1_000_000)


def measure_selector(name, pool, queries, size):
    examples = list(generate_examples(pool, size))
    sequences = None
    if name == "sala":
        selector, build = time_call(lambda: SALAExampleSelector.from_examples(examples))
        select, sequences = selector.select_examples, selector.report.sequences
    else:
        select, build = time_call(lambda: build_bm25_selector(examples))
    times = time_each(select, queries[:500])
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return build, times, int(peak[1]) / 1024, sequences


def run(pool, queries):
    rows = []
    for size in SIZES:
        row, medians = [f"{size:,}"], []
        for name in ("sala", "bm25s"):
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                build, times, peak, sequences = process.submit(
                    measure_selector, name, pool, queries, size
                ).result()
            row += [f"{sequences:,}"] if sequences else []
            row += [format_number(build), f"{peak:,.0f}", *format_percentiles(times)]
            medians.append(np.median(times))
        rows.append([*row, format_number(medians[1] / medians[0])])
    measures = ["build s", "peak MB", "select ms", "p99"]
    header = ["examples", "sequences", *measures, *(f"bm25s {m}" for m in measures), "times faster"]
    print_table("From 100 examples to a million", header, rows)
