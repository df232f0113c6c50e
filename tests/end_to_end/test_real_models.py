"""The whole method with small real models, through each kind of client."""

import json
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import numpy as np
import pytest
from langchain_core.caches import InMemoryCache
from langchain_core.globals import set_llm_cache
from llama_index.core.llms import (
    ChatMessage,
    ChatResponse,
    CompletionResponse,
    CustomLLM,
    LLMMetadata,
)

from langchain_sala import Catalogue, ReplyError, SALAExampleSelector, create_parse_chain
from langchain_sala.chains.encoder import MeanPooledEmbeddings
from langchain_sala.chains.local_model import LocalChatModel, choose_device
from langchain_sala.operations.catalogue import DEFAULT_ENCODER
from langchain_sala.ranking.dtw import UNIT
from tests.support import SMALL_MODEL, read_public_rows, require_model

pytestmark = [pytest.mark.model, pytest.mark.slow]


class LocalLlamaIndexLLM(CustomLLM):
    """A LlamaIndex LLM on the same weights. HuggingFaceLLM works too, but is slower on a CPU."""

    local: LocalChatModel

    @property
    def metadata(self):
        return LLMMetadata(model_name=self.local.model, is_chat_model=True)

    def chat(self, messages, **kwargs):
        response = self.local.invoke([(m.role.value, m.content) for m in messages])
        message = ChatMessage(str(response.text), role="assistant")
        return ChatResponse(
            message=message, raw={**response.response_metadata, "usage": response.usage_metadata}
        )

    def complete(self, prompt, formatted=False, **kwargs):
        return CompletionResponse(text=self.chat([ChatMessage(prompt)]).message.content)

    def stream_complete(self, prompt, formatted=False, **kwargs):
        yield self.complete(prompt)


@pytest.fixture
def svamp():
    pool = [
        {"question": row["question"], "answer": row["answer"]} for row in read_public_rows("svamp")
    ]
    return pool[:4], read_public_rows("svamp", "queries")[0]["question"]


def get_cpu_dtype():
    """The weights are stored in bfloat16, which is several times slower where it is emulated."""
    import torch

    device, dtype = choose_device(torch)
    return dtype if device == "cpu" else "float32"


def create_pipeline(max_new_tokens):
    from langchain_huggingface import HuggingFacePipeline

    return HuggingFacePipeline.from_model_id(
        require_model(SMALL_MODEL),
        "text-generation",
        model_kwargs={"dtype": get_cpu_dtype()},
        pipeline_kwargs={"max_new_tokens": max_new_tokens, "do_sample": False},
    )


@pytest.fixture(scope="module")
def pipeline():
    return create_pipeline(32)


def test_the_shipped_vectors_are_berts():
    shipped, empty = Catalogue(), Catalogue(vectors={})
    embed = MeanPooledEmbeddings(require_model(DEFAULT_ENCODER)).embed_documents
    live = empty.embed_texts(embed, empty.list_unembedded_texts(bare_names=True))
    steps = shipped.steps
    assert (
        np.abs(live.compute_costs(steps, steps) - shipped.compute_costs(steps, steps)).max()
        < 1e-4 * UNIT
    )
    assert len(embed(["word " * 2000])[0]) == 768  # past BERT's 512 positions


@pytest.mark.parametrize(
    ("query", "expected", "others"),
    [
        (
            "select project select project arithmetic arithmetic modulo",
            "select project arithmetic modulo",
            ["select project select project arithmetic arithmetic arithmetic"],
        ),
        (
            "select project select project" + " arithmetic" * 5,
            "select project select project arithmetic arithmetic arithmetic",
            ["select project arithmetic modulo"],
        ),
        (
            "define" + " arithmetic" * 5 + " algebra",
            "define arithmetic arithmetic arithmetic algebra",
            ["select project " * 4 + "arithmetic arithmetic"],
        ),
        (
            "select select project project arithmetic arithmetic project project"
            + " arithmetic" * 5,
            "select project " * 4 + "arithmetic arithmetic",
            ["define arithmetic arithmetic arithmetic algebra"],
        ),
    ],
    ids=["case 1", "case 1 without Modulo", "case 2", "case 2 without Algebra"],
)
def test_the_papers_cases(query, expected, others):
    require_model(DEFAULT_ENCODER)
    catalogue = (
        Catalogue()
        .with_operation("modulo", "Find what is left over when one number is divided by another.")
        .with_operation("define", "Give a name to an unknown quantity that must be found.")
        .with_operation("algebra", "Set up an equation in the unknowns and solve it.")
    )
    selector = SALAExampleSelector.from_examples(
        [{"question": steps, "steps": steps.split()} for steps in [*others, expected]],
        steps_key="steps",
        parser=str.split,
        catalogue=catalogue,
        method="paper",
        k=1,
    )
    assert selector.select_examples({"question": query})[0]["question"] == expected


async def test_hugging_face_clients_echo_and_lack_async_yet_parse_alike(pipeline, svamp):
    from langchain_huggingface import ChatHuggingFace

    chat, chain_input = ChatHuggingFace(llm=pipeline), {"question": svamp[1]}
    assert "Say hi" in chat.invoke("Say hi").text
    set_llm_cache(cache := InMemoryCache())
    try:
        steps = create_parse_chain(chat).invoke(chain_input)
        assert (
            await create_parse_chain(chat.bind(stop=["x"]).with_retry()).ainvoke(chain_input)
            == steps
        )
    finally:
        set_llm_cache(None)
    assert create_parse_chain(pipeline).invoke(chain_input) == steps
    assert set(steps) <= set(Catalogue().steps)
    assert not cache._cache


def test_a_pipelines_truncated_response_is_noticed(svamp):
    with pytest.raises(ReplyError, match="cut off"):
        create_parse_chain(create_pipeline(2), attempts=1).invoke(svamp[1])


def check_whole_method(selector, question):
    report = selector.report
    assert report.usage.calls > report.examples  # it was asked to induce too
    assert len(report.failures) <= 1
    explanation = selector.explain(question)
    assert (explanation.parser, len(explanation.matches)) == ("llm", 3)


def test_through_langchain(pipeline, svamp):
    from langchain_huggingface import ChatHuggingFace

    require_model(DEFAULT_ENCODER)
    chat = ChatHuggingFace(llm=pipeline)
    selector = SALAExampleSelector.from_examples(svamp[0], llm=chat, k=3, timeout=None)
    check_whole_method(selector, svamp[1])
    assert (
        (selector.as_chat_prompt() | chat.bind(skip_prompt=True))
        .invoke({"question": svamp[1]})
        .text
    )


def test_through_llama_index(svamp):
    from llama_index_sala import SALAQueryEngine, SALARetriever

    require_model(DEFAULT_ENCODER)
    llm = LocalLlamaIndexLLM(
        local=LocalChatModel(model=require_model(SMALL_MODEL), max_new_tokens=32)
    )
    retriever = SALARetriever.from_defaults(
        examples=svamp[0], llm=llm, similarity_top_k=3, timeout=None
    )
    check_whole_method(retriever.selector, svamp[1])
    assert str(SALAQueryEngine(retriever, llm).query(svamp[1])).strip()


@pytest.fixture
def server_url(tmp_path):
    """The address of `transformers serve`, on a free loopback port."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    require_model(SMALL_MODEL)
    command = [Path(sys.executable).with_name("transformers"), "serve", "--dtype", get_cpu_dtype()]
    with (tmp_path / "server.log").open("w") as log:
        server = subprocess.Popen(
            [*command, "--host", "127.0.0.1", "--port", str(port)], stdout=log, stderr=log
        )
    try:
        for _ in range(360):
            assert server.poll() is None, (tmp_path / "server.log").read_text()
            try:
                json.load(urllib.request.urlopen(f"http://127.0.0.1:{port}/health", timeout=5))
                break
            except OSError:
                time.sleep(0.5)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        server.kill()
        server.wait()


def test_through_chat_openai_and_a_real_server(server_url, svamp):
    from langchain_openai import ChatOpenAI

    require_model(DEFAULT_ENCODER)
    llm = ChatOpenAI(
        model=SMALL_MODEL, base_url=server_url, temperature=0, extra_body={"max_tokens": 32}
    )
    selector = SALAExampleSelector.from_examples(
        svamp[0], llm=llm, k=3, max_concurrency=1, timeout=None
    )
    check_whole_method(selector, svamp[1])
    assert selector.report.usage.prompt_tokens > 0
    assert (selector.as_chat_prompt() | llm).invoke({"question": svamp[1]}).text
