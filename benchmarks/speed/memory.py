"""The middleware's overhead, and agent memory and stored pools after months of use."""

import random
import tempfile
import time
from itertools import islice
from pathlib import Path

import numpy as np
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import StructuredTool

from benchmarks.speed.pools import generate_examples
from benchmarks.speed.timing import format_number, print_table, time_call
from langchain_sala import SALAExampleSelector
from langchain_sala.middleware import SALAFewShotMiddleware, SALAMemoryMiddleware
from langchain_sala.pool.fitting import wait_for_fit
from langchain_sala.pool.jobs import run_blocking

TOOLS = ["find_order", "refund", "track_parcel", "send_mail", "check_stock", "open_ticket"]


def generate_agent_runs(pool, seed=0):
    """Yield finished runs. Their questions are generated, and decide which tools they call."""
    generator = random.Random(seed)
    for example in generate_examples(pool, 10**9, seed):
        question, messages = example["question"], []
        for step in range(1 + len(question) % 3):
            name = TOOLS[len(question.split()[step + 2]) % len(TOOLS)]
            call = {"name": name, "args": {"number": generator.randrange(10**6)}, "id": str(step)}
            messages += [
                AIMessage("", tool_calls=[call]),
                ToolMessage("ok", tool_call_id=str(step)),
            ]
        yield [HumanMessage(question), *messages, AIMessage("Done.")]


def time_alternately(first, second, inputs):
    """Return milliseconds for two tasks, which alternate so that both have the same load."""
    times = [[time_call(lambda: task(value))[1] for task in (first, second)] for value in inputs]  # noqa: B023
    return np.array(times[1:]).T * 1000


def create_ratio_row(name, slow, peer, fast):
    return [name, format_number(slow), peer, format_number(fast), format_number(slow / fast)]


def wait_for_model(selector):
    """Wait for a background fit, so that it does not slow what is timed next."""
    run_blocking(wait_for_fit(selector.view.pool, selector.view.read_index()))


def create_filled_memory(runs, size, store, user="ann", **options):
    """Return a memory of `size` runs. A store is filled in one transaction."""
    selector = SALAExampleSelector.from_examples([])
    recorder = SALAMemoryMiddleware(selector, shared=user is None)
    for run in islice(runs, size):
        recorder.record(run, user=user)
    if store:
        selector.save(store)
        selector = SALAExampleSelector.load(store)
    return SALAMemoryMiddleware(selector, shared=user is None, k=4, **options), selector


def measure_capped_and_shared(pool, queries, size, directory):
    runs = list(islice(generate_agent_runs(pool), size + 300))
    _, source = create_filled_memory(iter(runs), size, None)
    uncapped = SALAMemoryMiddleware(source, k=4)
    capped, _ = create_filled_memory(iter(runs), size, None, max_memories=size)
    pairs = {"in memory": (capped, uncapped)}
    copies = [Path(directory, name) for name in ("capped", "uncapped")]
    for path in copies:
        source.save(path)
    pairs["in a file"] = [
        SALAMemoryMiddleware(SALAExampleSelector.load(path), max_memories=max_memories)
        for path, max_memories in zip(copies, (size, None), strict=True)
    ]
    for location, memories in pairs.items():
        tasks = [lambda run, memory=memory: memory.record(run, user="ann") for memory in memories]
        slow, fast = np.median(time_alternately(*tasks, runs[size:]), axis=1)
        yield create_ratio_row(
            f"record with max_memories, {size:,} runs {location}", slow, "no limit", fast
        )

    shared, _ = create_filled_memory(iter(runs), size, None, user=None)
    views = [shared.memories(), uncapped.memories("ann")]
    for view in views:
        wait_for_model(view)
    slow, fast = np.median(
        time_alternately(*(v.select_examples for v in views), queries[:300]), axis=1
    )
    yield create_ratio_row(f"select with shared=True, {size:,} runs", slow, "one user's", fast)


def measure_refitting(pool, queries, size, store):
    """Time `record` in an agent's loop, where each turn's selection can start a fit."""
    runs = generate_agent_runs(pool)
    memory, _ = create_filled_memory(runs, size, store, max_memories=size)
    view, times = memory.memories("ann"), []
    for turn, run in enumerate(islice(runs, size)):
        view.select_examples(queries[turn % len(queries)])
        times.append(time_call(lambda run=run: memory.record(run, user="ann"))[1] * 1000)
    location = "in a file" if store else "in memory"
    p99, median = np.percentile(times, [99, 50])
    return create_ratio_row(
        f"record's p99, capped at {size:,} {location}", p99, "its median", median
    )


def measure_delete_and_load(pool, size, directory):
    path, examples = Path(directory, "large"), list(generate_examples(pool, size))
    selector, build_seconds = time_call(
        lambda: SALAExampleSelector.from_examples(examples, store=path)
    )
    _, load_seconds = time_call(lambda: SALAExampleSelector.load(path))
    yield create_ratio_row(
        f"load {size:,} examples", load_seconds * 1000, "building them", build_seconds * 1000
    )
    ids, batch_size = [entry.id for entry in selector.entries()], size // 50
    _, fast = time_call(lambda: selector.delete(ids[:batch_size]))
    wait_for_model(selector)
    _, slow = time_call(lambda: selector.delete(ids[batch_size : 11 * batch_size]))
    yield create_ratio_row(
        f"delete {10 * batch_size:,} from a file", slow * 1000, f"{batch_size:,}", fast * 1000
    )


class InstantModel(BaseChatModel):
    """Answers at once or, if `calls_tool`, after one tool call."""

    calls_tool: bool = False
    _llm_type = "instant"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        should_call = self.calls_tool and messages[-1].type == "human"
        calls = [{"name": TOOLS[0], "args": {"number": 1}, "id": "1"}] * should_call
        return ChatResult(generations=[ChatGeneration(message=AIMessage("Ok", tool_calls=calls))])


def measure_turn_overhead(middleware, calls_tool, questions):
    """Return the median CPU milliseconds of a turn without `middleware`, and those that it adds.

    The agent has 60 tools. Its history has 100 messages, whose examples are all sent again.
    """

    def look_up(number: int) -> str:
        """Look up a number."""
        return "ok"

    names = [*TOOLS, *(f"tool_{index}" for index in range(60 - len(TOOLS)))]
    tools = [StructuredTool.from_function(look_up, name=name) for name in names]
    model, context = InstantModel(calls_tool=calls_tool), {"user_id": "ann"}
    agents = [create_agent(model, tools, middleware=layers) for layers in ([], [middleware])]
    history, questions = [], iter(questions)
    while len(history) < 100:
        state = {"messages": [*history, next(questions)]}
        history = agents[1].invoke(state, context=context)["messages"]
    times = []
    for question in questions:
        for agent in agents:
            start = time.process_time()
            agent.invoke({"messages": [*history, question]}, context=context)
            times.append((time.process_time() - start) * 1000)
    baseline_times, total_times = np.reshape(times, (-1, 2)).T
    return np.median(baseline_times), np.median(total_times - baseline_times)


def print_turn_overhead(pool, queries):
    rows = []
    memory, _ = create_filled_memory(generate_agent_runs(pool), 300, None)
    _, shared = create_filled_memory(generate_agent_runs(pool), 300, None, user=None)
    _, with_missing_tool = create_filled_memory(generate_agent_runs(pool), 300, None, user=None)
    with_missing_tool.add_examples(
        {"question": f"{query} ", "trace": [{"name": "retired", "arguments": {}}]}
        for query in queries[:200]
    )
    middlewares = {
        "one that does nothing": wrap_model_call(lambda request, handler: handler(request)),
        "few-shot": SALAFewShotMiddleware(shared, k=4),
        "few-shot, omitting a missing tool": SALAFewShotMiddleware(with_missing_tool, k=4),
        "memory": memory,
    }
    for name, middleware in middlewares.items():
        for calls_tool in (False, True):
            times = measure_turn_overhead(middleware, calls_tool, queries[:200])
            rows.append([name, 1 + calls_tool, *map(format_number, times)])
    header = ["middleware", "model calls", "ms without it", "ms added"]
    print_table("One turn, with 300 examples, 60 tools and 100 messages", header, rows)


def run(pool, queries, runs=20_000, cap=2_000, examples=100_000):
    print_turn_overhead(pool, queries)
    with tempfile.TemporaryDirectory() as directory:
        rows = [
            *measure_capped_and_shared(pool, queries, runs, directory),
            measure_refitting(pool, queries, cap, None),
            measure_refitting(pool, queries, cap, Path(directory, "refitting")),
            *measure_delete_and_load(pool, examples, directory),
        ]
    print_table("After months of use", ["work", "ms", "compared with", "ms", "ratio"], rows)
