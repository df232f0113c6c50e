"""A build that gets errors at 30% of its calls, and is killed 20 times."""

import random
import signal
import time
from collections import Counter

import pytest
from langchain_core.embeddings import DeterministicFakeEmbedding

from langchain_sala import SALAExampleSelector as Selector
from langchain_sala.llm import claims, retry
from tests.endpoint import Endpoint, Script, create_sum_examples

EXAMPLES = create_sum_examples(1500)
IN_FLIGHT = 3
KILLS = 20


def build_selector(endpoint_url, store, cache, key):
    retry.FIRST_WAIT_SECONDS = 0.01
    claims.LEASE_SECONDS = 1.0
    endpoint = Endpoint()
    endpoint.url = endpoint_url
    llm, embeddings = endpoint.llm(api_key=key, timeout=1), DeterministicFakeEmbedding(size=8)
    options = {"store": store, "cache": cache, "max_concurrency": IN_FLIGHT, "progress": False}
    Selector.from_examples(EXAMPLES, embeddings, llm=llm, parser="local", **options)


def list_paid_items(request):
    """What a call pays for."""
    if request.kind in ("group", "parse"):
        return set(request.problems.values())
    return {(request.kind, request.asked)}


@pytest.mark.slow
def test_the_index_equals_a_clean_builds_and_only_calls_in_flight_repeat(
    store, spawn, endpoint, tmp_path, record_property
):
    endpoint.script = Script({"plums": "weighing", "kites": "flying"}, duplicates=("flying",))
    build_selector(endpoint.url, tmp_path / "clean", False, "clean")
    endpoint.requests.clear()
    generator, faults = random.Random(0), Counter()

    def fault(request):
        # One subject's faults must run out before its retries do, or no build could be clean.
        is_due = faults.total() < 0.3 * (request.number + 1)
        if is_due and faults[request.key, request.asked] < 2:
            faults[request.key, request.asked] += 1
            return generator.choice([429, 500, "hang", "garbage", "broken"])
        return None

    endpoint.fault, endpoint.delay = fault, 0.02
    for run_index in range(KILLS + 1):
        target_request_count = len(endpoint.requests) + 4 + run_index % 5
        builder = spawn(build_selector, endpoint.url, store, tmp_path / "cache", str(run_index))
        while (
            run_index < KILLS
            and builder.is_alive()
            and len(endpoint.requests) < target_request_count
        ):
            time.sleep(0.002)
        if run_index < KILLS:
            time.sleep(run_index * 0.002)
            builder.kill()
        builder.join(120)
        assert builder.exitcode == (-signal.SIGKILL if run_index < KILLS else 0)

    clean, built = Selector.load(tmp_path / "clean"), Selector.load(store)
    assert built.entries() == clean.entries()
    assert built.settings == clean.settings
    assert built.report.induced == ("weighing",)
    for example in create_sum_examples(10, start=5000):
        assert built.explain(example) == clean.explain(example)

    answered = [request for request in endpoint.requests if not request.fault]
    last_run = {
        subject: request.key for request in answered for subject in list_paid_items(request)
    }
    # A client that times out under load asks again within one run, which is still one call.
    repeated_calls = {
        (r.key, r.asked) for r in answered if any(last_run[s] != r.key for s in list_paid_items(r))
    }
    assert (
        max(Counter(run_index for run_index, _ in repeated_calls).values(), default=0) <= IN_FLIGHT
    )
    assert faults.total() / len(endpoint.requests) == pytest.approx(0.3, abs=0.03)
    record_property(
        "calls, faults, repeats", (len(endpoint.requests), faults.total(), len(repeated_calls))
    )
