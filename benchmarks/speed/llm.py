"""The LLM parser against a scripted loopback endpoint that takes 200 ms."""

import asyncio
import time
from multiprocessing import get_context

from benchmarks.speed.timing import format_number, print_table
from langchain_sala import SALAExampleSelector
from tests.endpoint import KEY, Endpoint


def serve(pipe):
    """In a process of its own, so that serving takes no time from the event loop."""
    with Endpoint(delay=0.2) as endpoint:
        pipe.send(endpoint.url)
        while pipe.recv():
            pipe.send((len(endpoint.requests), endpoint.most_at_once))
            endpoint.requests, endpoint.most_at_once = [], 0


async def measure_times(work):
    """Seconds for all of `work` at once, and the longest that the event loop was held, in ms."""
    start, longest = time.perf_counter(), 0
    running = asyncio.gather(*work)
    while not running.done():
        before = time.perf_counter()
        await asyncio.sleep(0)
        longest = max(longest, time.perf_counter() - before)
        await asyncio.wait([running], timeout=0.001)
    await running
    return format_number(time.perf_counter() - start), format_number(longest * 1000)


async def measure(pool, queries, pipe):
    from langchain_openai import ChatOpenAI

    llm = ChatOpenAI(model="scripted", base_url=pipe.recv(), api_key=KEY)
    entries = SALAExampleSelector.from_examples(pool[:1000]).entries()
    examples = [{**entry.example, "steps": entry.steps} for entry in entries]
    select = SALAExampleSelector.from_examples(
        examples, steps_key="steps", llm=llm
    ).aselect_examples
    cases = {
        "warm-up": (select, queries[:2]),
        "1 query": (select, queries[2:3]),
        "100 different queries at once": (select, queries[100:200]),
        "the same 100 again": (select, queries[100:200]),
        "100 identical queries at once": (select, queries[3:4] * 100),
        "100 bare ChatOpenAI calls at once": (llm.ainvoke, queries[200:300]),
    }
    rows = []
    for name, (call, questions) in cases.items():
        times = await measure_times(list(map(call, questions)))
        pipe.send(True)
        rows.append([name, *pipe.recv(), *times])
    return rows[1:]


def run(pool, queries):
    context = get_context("spawn")
    parent_pipe, child_pipe = context.Pipe()
    context.Process(target=serve, args=(child_pipe,), daemon=True).start()
    rows = asyncio.run(measure(pool, queries, parent_pipe))
    parent_pipe.send(False)
    header = ["work", "calls", "at once", "seconds", "longest turn of the loop, ms"]
    print_table("The LLM parser, against a scripted 200 ms endpoint", header, rows)
