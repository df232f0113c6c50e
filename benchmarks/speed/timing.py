import asyncio
import time

import numpy as np


def time_call(work):
    """Return the result of `work`, and its duration in seconds."""
    start = time.perf_counter()
    result = work()
    return result, time.perf_counter() - start


def time_each(work, inputs):
    """Return the milliseconds for each input but the first, which warms up."""
    return (
        np.array(
            [time_call(lambda argument=argument: work(argument))[1] for argument in inputs][1:]
        )
        * 1000
    )


def time_interleaved(works, inputs, turn=50):
    """Return the milliseconds for each work and input, interleaved so that noise affects all."""
    starts = range(0, len(inputs), turn)
    rounds = [[time_each(work, inputs[start : start + turn]) for work in works] for start in starts]
    return [np.concatenate(times) for times in zip(*rounds, strict=True)]


def format_median(times, reference=None):
    """Return the median, and its ratio to the median of `reference`."""
    ratio = (
        "" if reference is None else f" ({format_number(np.median(times) / np.median(reference))}x)"
    )
    return format_number(np.median(times)) + ratio


def atime_each(work, inputs):
    async def run():
        times = []
        for argument in inputs:
            start = time.perf_counter()
            await work(argument)
            times.append(time.perf_counter() - start)
        return np.array(times[1:]) * 1000

    return asyncio.run(run())


def format_percentiles(times):
    """Return the median and the 99th percentile."""
    return [format_number(value) for value in np.percentile(times, [50, 99])]


def format_number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}" if value >= 1 else f"{value:.2f}"


def print_table(title, header, rows):
    print(f"\n### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
