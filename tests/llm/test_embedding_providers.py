"""Real embedding clients against a loopback mock."""

import time

import pytest
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_google_genai import GoogleGenerativeAIEmbeddings
from langchain_openai import AzureOpenAIEmbeddings, OpenAIEmbeddings

from langchain_sala import InputError, SALAExampleSelector
from langchain_sala.llm import circuit_breaker
from langchain_sala.llm.defaults import RETRIES
from langchain_sala.llm.embeddings import Embedder
from tests.endpoint import create_sum_examples
from tests.providers import KEY, PROVIDERS

OPENAI_OPTIONS = {"api_key": KEY, "max_retries": 0, "check_embedding_ctx_length": False}
CLIENT_FACTORIES = {
    "OpenAIChat": lambda url: OpenAIEmbeddings(base_url=url, **OPENAI_OPTIONS),
    "Azure": lambda url: AzureOpenAIEmbeddings(
        azure_endpoint=url, azure_deployment="m", base_url=None, **OPENAI_OPTIONS
    ),
    "Gemini": lambda url: GoogleGenerativeAIEmbeddings(
        model="gemini-embedding-001", base_url=url, api_key=KEY, vertexai=False
    ),
}
for_each_client = pytest.mark.parametrize("name", CLIENT_FACTORIES)


def get_texts(body):
    return body.get("input") or [item["content"]["parts"][0]["text"] for item in body["requests"]]


def embed_request(body, dimension=8, salt=""):
    """Return a response in the form of the API that `body` was sent to."""
    model = DeterministicFakeEmbedding(size=dimension)
    vectors = model.embed_documents([salt + text for text in get_texts(body)])
    if "requests" in body:
        return {"embeddings": [{"values": vector} for vector in vectors]}
    return {"data": [{"index": index, "embedding": vector} for index, vector in enumerate(vectors)]}


def count_vectors(selector):
    return sum(entry.vector is not None for entry in selector.entries())


@for_each_client
def test_a_rate_limit_is_retried(name, server):
    server.responses = [PROVIDERS[name].create_rate_limit_error(), embed_request] * 2
    selector = SALAExampleSelector.from_examples(
        create_sum_examples(20), CLIENT_FACTORIES[name](server.url)
    )
    assert count_vectors(selector) == 20


@pytest.mark.parametrize("status", [400, 500])
@for_each_client
def test_an_oversized_question_fails_alone(name, status, server):
    def reject_long_text(body):
        if max(map(len, get_texts(body))) > 1000:
            return status, {"error": {"code": status, "message": "The input is too long."}}, {}
        return embed_request(body)

    server.responses = [reject_long_text]
    examples = [{"question": "Why? " * 300, "answer": "1 + 1 = 2"}, *create_sum_examples(40)]
    selector = SALAExampleSelector.from_examples(examples, CLIENT_FACTORIES[name](server.url))
    assert count_vectors(selector) == 40


@pytest.mark.parametrize(("status", "max_requests"), [(401, 2), (400, 15), (503, RETRIES + 15)])
def test_an_endpoint_that_always_fails_gets_few_requests(status, max_requests, server):
    server.responses = [(status, {"error": {"message": "No."}}, {})]
    embeddings = CLIENT_FACTORIES["OpenAIChat"](server.url)
    selector = SALAExampleSelector.from_examples(create_sum_examples(300), embeddings)
    assert len(server.requests) <= max_requests
    assert len(selector.select_examples("How many plums?")) == 8


@pytest.mark.parametrize("is_async", [False, True])
@for_each_client
async def test_timeout_covers_a_stalled_endpoint(name, is_async, server, monkeypatch):
    monkeypatch.setattr(circuit_breaker, "FIRST_COOLDOWN_SECONDS", 3600)
    server.responses = [embed_request]
    embeddings = CLIENT_FACTORIES[name](server.url)
    selector = SALAExampleSelector.from_examples(create_sum_examples(20), embeddings, timeout=0.2)
    server.responses, request_count = [None], len(server.requests)
    for question in ("How many plums?", "How many kites?", "How many jars?"):
        if is_async:
            assert len(await selector.aselect_examples(question)) == 8
        else:
            assert len(selector.select_examples(question)) == 8
    assert len(server.requests) <= request_count + 1


def test_queries_are_embedded_again_after_a_stall(server, monkeypatch):
    monkeypatch.setattr(circuit_breaker, "FIRST_COOLDOWN_SECONDS", 0)
    server.responses = [None, embed_request]
    embedder = Embedder(CLIENT_FACTORIES["OpenAIChat"](server.url))
    assert embedder.embed_query("Why?", 8, timeout=0.5) is None
    deadline = time.monotonic() + 30
    while embedder.embed_query("Why?", 8, timeout=0.5) is None:
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize("difference", [{"salt": "another model"}, {"dimension": 4}])
@for_each_client
def test_a_different_model_with_the_same_name_is_rejected(name, difference, server, tmp_path):
    path, create_client = tmp_path / "pool.sala", CLIENT_FACTORIES[name]
    server.responses = [embed_request]
    SALAExampleSelector.from_examples(create_sum_examples(5), create_client(server.url), store=path)
    assert count_vectors(SALAExampleSelector.load(path, embeddings=create_client(server.url))) == 5
    server.responses = [lambda body: embed_request(body, **difference)]
    with pytest.raises(InputError, match="produces different ones"):
        SALAExampleSelector.load(path, embeddings=create_client(server.url))
