"""Workers split a build by leases, directly and behind PgBouncer."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from langchain_sala.llm import claims
from langchain_sala.storage.database.connection import Database
from tests.chains.test_builds import assert_correct_steps, build_selector
from tests.endpoint import create_sum_examples


@pytest.fixture(params=["postgres", "pgbouncer"])
def url(request):
    return request.getfixturevalue(request.param).create_database()


def test_a_claim_lasts_while_it_is_held_and_expires_with_its_worker(url, monkeypatch):
    monkeypatch.setattr(claims, "LEASE_SECONDS", 1.0)
    first, second = (claims.Claims(Database(url)) for _ in range(2))
    with first.hold(["a", "b"]) as first_claims:
        time.sleep(1.2)
        with second.hold(["b", "c"]) as second_claims:
            assert (first_claims, second_claims) == (["a", "b"], ["c"])
    monkeypatch.setattr(claims, "run_in_background", lambda renew: None)
    with first.hold(["a"]) as first_claims:
        time.sleep(1.1)
        with second.hold(["a"]) as second_claims:
            assert first_claims == second_claims == ["a"]


def test_workers_pay_once_for_each_example(url, endpoint):
    endpoint.delay = 0.05
    options = {"store": url, "induce": False, "parser": "local", "max_concurrency": 2}
    with ThreadPoolExecutor(3) as workers:
        for built in workers.map(
            lambda _: build_selector(create_sum_examples(200), endpoint.llm(), **options), range(3)
        ):
            assert_correct_steps(built)
    assert sum(len(request.problems) for request in endpoint.requests) == 200
