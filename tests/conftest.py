import multiprocessing
import os

import pytest
from hypothesis import settings

from tests.endpoint import Endpoint
from tests.postgres import PgBouncer, Postgres

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

# httpcore2 passes a download's timeout to epoll, which raises `OverflowError` past 24 days.
MAX_HUB_TIMEOUT_SECONDS = 86_400
if int(os.environ.get("HF_HUB_ETAG_TIMEOUT") or 0) > MAX_HUB_TIMEOUT_SECONDS:
    os.environ["HF_HUB_ETAG_TIMEOUT"] = str(MAX_HUB_TIMEOUT_SECONDS)


def pytest_collection_modifyitems(items):
    # Sockets are limited to loopback, except where a model must be downloaded.
    for item in items:
        if item.get_closest_marker("model"):
            item.add_marker(pytest.mark.enable_socket)


@pytest.fixture(autouse=True)
def private_environment(tmp_path, monkeypatch):
    """Keep tests out of the user's reply cache, and away from any real endpoint."""
    monkeypatch.setenv("SALA_CACHE_DIR", str(tmp_path / "reply-cache"))
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test-secret")
    for name in ("OPENAI_BASE_URL", "OPENAI_API_BASE"):
        monkeypatch.setenv(name, "http://127.0.0.1:9/v1")
    monkeypatch.setenv("LANGSMITH_TRACING", "false")


@pytest.fixture(scope="session")
def postgres_server():
    """Each of pytest-xdist's workers starts its own."""
    with Postgres() as server:
        yield server


@pytest.fixture
def postgres(postgres_server):
    yield postgres_server
    postgres_server.drop_databases()


@pytest.fixture
def pgbouncer(postgres):
    with PgBouncer(postgres) as pooler:
        yield pooler


@pytest.fixture(params=["sqlite", "postgresql"])
def store(request, tmp_path):
    """An unused place for a store, in each database."""
    if request.param == "sqlite":
        return str(tmp_path / "pool.sala")
    return request.getfixturevalue("postgres").create_database()


@pytest.fixture
def endpoint(monkeypatch):
    """The scripted server. Retries hardly wait."""
    monkeypatch.setattr("langchain_sala.llm.retry.FIRST_WAIT_SECONDS", 0.001)
    with Endpoint() as server:
        yield server


@pytest.fixture
def spawn():
    """Starts a function in a process of its own, without paying for the imports each time."""
    context = multiprocessing.get_context("forkserver")
    ours = ["selector", "chains.llm_steps", "storage.sql_store"]
    theirs = ["langchain_openai", "openai.resources.chat", "psycopg", "pytest"]
    context.set_forkserver_preload([*theirs, *(f"langchain_sala.{name}" for name in ours)])
    started = []

    def start(function, *arguments):
        started.append(context.Process(target=function, args=arguments))
        started[-1].start()
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.join()
