"""Fingerprints of models, and the classification of their errors."""

import threading
from types import SimpleNamespace

import pytest
from langchain_core.language_models import FakeListChatModel
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import ConfigurableField, RunnableBranch, RunnableLambda
from langchain_huggingface import ChatHuggingFace, HuggingFacePipeline
from langchain_openai import ChatOpenAI
from llama_index.core.embeddings import BaseEmbedding
from pydantic import create_model

from langchain_sala import InputError
from langchain_sala.llm.errors import get_retry_after_seconds, is_fatal, is_transient
from langchain_sala.llm.identity import compute_fingerprint
from langchain_sala.llm.model import Model
from llama_index_sala.models import as_langchain_embeddings
from tests.postgres import find_free_port

URL = f"http://127.0.0.1:{find_free_port()}/v1"


def create_chat_model(**options):
    return ChatOpenAI(**{"model": "a", "base_url": URL} | options)


def create_local_model(weights="a", generation="greedy", **options):
    model = SimpleNamespace(name_or_path=weights)
    pipeline = SimpleNamespace(model=model, _forward_params={"do_sample": generation != "greedy"})
    llm = HuggingFacePipeline(pipeline=pipeline, **options)
    return ChatHuggingFace.model_construct(llm=llm)


def list_model_variants():
    tunable = create_chat_model().configurable_fields(temperature=ConfigurableField("heat"))
    either = create_chat_model().configurable_alternatives(
        ConfigurableField("llm"), other=create_chat_model(model="b")
    )
    wrappers = [
        lambda llm: llm,
        lambda llm: llm.with_retry(),
        lambda llm: llm.bind(seed=1),
        lambda llm: llm.bind(seed=2),
        lambda llm: create_chat_model().with_fallbacks([llm]),
        lambda llm: llm | StrOutputParser(),
        lambda llm: ChatPromptTemplate.from_template("In French: {text}") | llm,
        lambda llm: ChatPromptTemplate.from_template("In German: {text}") | llm,
    ]
    return [
        *(wrap(create_chat_model(model=name)) for wrap in wrappers for name in "ab"),
        *(
            create_chat_model(base_url=f"{URL}/other"),
            create_chat_model(temperature=0.5),
            create_chat_model(max_tokens=9),
        ),
        *(
            create_chat_model(reasoning_effort="low"),
            create_chat_model(extra_body={"thinking": False}),
        ),
        *(tunable.with_config(configurable={"heat": heat}) for heat in (0.1, 0.9)),
        *(either, either.with_config(configurable={"llm": "other"})),
        *(
            create_local_model(),
            create_local_model("b"),
            create_local_model(generation="sampled"),
            create_local_model(pipeline_kwargs={"top_k": 2}),
        ),
    ]


def test_each_model_endpoint_and_setting_has_its_own_stable_fingerprint():
    first, again = (list(map(compute_fingerprint, list_model_variants())) for _ in range(2))
    assert first == again
    assert len(set(first) - {None}) == len(first)


def test_keys_and_timeouts_are_not_part_of_a_fingerprint():
    assert compute_fingerprint(create_chat_model()) == compute_fingerprint(
        create_chat_model(api_key="other", timeout=3, max_retries=9)
    )


def test_each_output_schema_has_its_own_fingerprint():
    schemas = [create_model("Answer", value=(value_type, ...)) for value_type in (int, str)]
    models = [
        create_chat_model(),
        *(create_chat_model().with_structured_output(schema) for schema in schemas),
    ]
    fingerprints = list(filter(None, map(compute_fingerprint, models)))
    assert len(set(fingerprints)) == len(fingerprints) > 0


def test_an_unidentifiable_model_has_no_fingerprint():
    hidden = [
        FakeListChatModel(responses=["a"]),
        RunnableLambda(str),
        RunnableLambda(str) | create_chat_model(),
        RunnableBranch((bool, create_chat_model(model="b")), create_chat_model()),
    ]
    assert list(map(compute_fingerprint, hidden)) == [None] * 4


def create_error(text="", **fields):
    error = RuntimeError(text)
    for name, value in fields.items():
        setattr(error, name, value)
    return error


def create_quota_error(host):
    request = SimpleNamespace(url=SimpleNamespace(host=host))
    return create_error(status_code=429, body={"code": "insufficient_quota"}, request=request)


@pytest.mark.parametrize(
    ("error", "category"),
    [
        *((create_error(status_code=status), "fatal") for status in (401, 402, 403, 404)),
        *((create_error(status_code=status), "transient") for status in (408, 409, 429, 500, 529)),
        *((create_error(status_code=status), "this call") for status in (400, 413, 422)),
        (create_quota_error("api.openai.com"), "fatal"),
        (create_quota_error("gateway.example"), "fatal"),
        (create_quota_error("dashscope.aliyuncs.com"), "transient"),
        (
            create_error(status_code=400, body={"message": "Your credit balance is too low"}),
            "fatal",
        ),
        (create_error(status_code=403, body={"metadata": {"reasons": ["hate"]}}), "this call"),
        (ValueError({"code": 502, "message": "The provider is down"}), "transient"),
        (ValueError("Azure has not provided the response"), "this call"),
        (TypeError(), "this call"),
        (create_error(is_retryable=True), "transient"),
        (create_error(response=SimpleNamespace(status_code=401)), "fatal"),
        (create_error(__cause__=create_error(code=403)), "fatal"),
        (TimeoutError(), "transient"),
        (ConnectionResetError(), "transient"),
    ],
)
def test_errors_are_classified(error, category):
    assert (is_fatal(error), is_transient(error)) == (category == "fatal", category == "transient")


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "7"}, 7),
        ({"Retry-After": "7", "retry-after-ms": "250"}, 0.25),
        ({"Retry-After": "Thu, 01 Jan 1970 00:01:00 GMT"}, 40),
        ({"Retry-After": "soon"}, 0),
        ({}, 0),
    ],
)
def test_retry_after_is_parsed(headers, seconds, monkeypatch):
    monkeypatch.setattr("langchain_sala.llm.errors.time", SimpleNamespace(time=lambda: 20))
    assert (
        get_retry_after_seconds(create_error(response=SimpleNamespace(headers=headers))) == seconds
    )


def test_an_errors_text_contains_no_key():
    llm = create_chat_model(api_key="plain-secret", default_headers={"X-Key": "header-secret"})
    error = RuntimeError("plain-secret, header-secret, sk-abc***wxyz and Bearer abcdefgh")
    assert Model(llm.with_retry()).format_error(error) == "RuntimeError: ***, ***, *** and ***"


def test_a_models_name_is_not_a_model():
    with pytest.raises(InputError, match="not a str"):
        Model("a")


async def test_a_llama_index_encoder_is_awaited_or_else_run_off_the_loop():
    threads = []

    class Blocking(BaseEmbedding):
        def _get_text_embedding(self, text):
            threads.append(threading.current_thread())
            return [0.0]

        _get_query_embedding = _get_text_embedding

        async def _aget_query_embedding(self, query):
            return [1.0]

    class AsyncModel(Blocking):
        async def _aget_text_embedding(self, text):
            return [2.0]

    assert await as_langchain_embeddings(AsyncModel()).aembed_query("a") == [1.0]
    assert await as_langchain_embeddings(AsyncModel()).aembed_documents(["a"]) == [[2.0]]
    assert await as_langchain_embeddings(Blocking()).aembed_documents(["a"]) == [[0.0]]
    assert threading.current_thread() not in threads
