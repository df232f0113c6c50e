import asyncio
import json
import threading

import pytest
from langchain_core.runnables import RunnableLambda
from llama_index.core import MockEmbedding, Settings, SummaryIndex, VectorStoreIndex
from llama_index.core.llms import CompletionResponse, CustomLLM, LLMMetadata
from llama_index.core.prompts.default_prompt_selectors import DEFAULT_TEXT_QA_PROMPT_SEL
from llama_index.core.prompts.default_prompts import DEFAULT_TEXT_TO_SQL_PROMPT
from llama_index.core.query_engine import RetrieverQueryEngine
from llama_index.core.retrievers import QueryFusionRetriever
from llama_index.core.schema import MetadataMode, NodeWithScore, TextNode
from pydantic import Field

from langchain_sala import InputError, SALAExampleSelector, demo_examples
from llama_index_sala import SALAPostprocessor, SALAQueryEngine, SALARetriever, with_examples
from tests.fakes import ADD, POOL, SUBTRACT, list_questions

QUESTION = POOL[1]["question"]


class RecordingLLM(CustomLLM):
    text: str = "42"
    is_chat: bool = False
    prompts: list = Field(default_factory=list)
    threads: set = Field(default_factory=set)

    @property
    def metadata(self):
        return LLMMetadata(is_chat_model=self.is_chat)

    def complete(self, prompt, formatted=False, **kwargs):
        self.prompts.append(prompt)
        self.threads.add(threading.current_thread())
        return CompletionResponse(text=self.text)

    def stream_complete(self, prompt, formatted=False, **kwargs):
        yield self.complete(prompt)


@pytest.fixture(autouse=True)
def unset_default_llm(monkeypatch):
    monkeypatch.setattr(Settings, "_llm", None)


@pytest.fixture
def retriever():
    return SALARetriever.from_defaults(examples=POOL, similarity_top_k=2)


async def test_both_packages_select_the_same_examples_in_the_same_order():
    pool = demo_examples()
    selector = SALAExampleSelector.from_examples(pool)
    nodes = [
        TextNode(text=e["question"], metadata={"answer": e["answer"], "final": e["final"]})
        for e in pool
    ]
    from_examples = await SALARetriever.afrom_defaults(examples=pool)
    from_nodes = SALARetriever.from_defaults(nodes=nodes)
    for question in list_questions(POOL):
        expected = list_questions(selector.select_examples({"question": question}))
        assert [
            node.metadata["question"] for node in await from_examples.aretrieve(question)
        ] == expected
        assert [node.text for node in from_nodes.retrieve(question)] == expected


@pytest.mark.parametrize(
    "create_node",
    [
        lambda e: TextNode(text=e["question"], metadata={"answer": e["answer"]}),
        lambda e: TextNode(text=e["answer"], metadata={"question": e["question"]}),
        lambda e: TextNode(text="Question: {question}\nAnswer: {answer}".format(**e)),
        lambda e: TextNode(text=json.dumps(e)),
    ],
)
@pytest.mark.parametrize("source", ["nodes", "index", "docstore"])
def test_nodes_come_back_as_they_went_in(create_node, source, tmp_path):
    nodes = list(map(create_node, POOL))
    index = SummaryIndex(nodes)
    argument = {"nodes": nodes, "index": index, "docstore": index.docstore}[source]
    SALARetriever.from_defaults(**{source: argument}, similarity_top_k=1).persist(tmp_path / "new")
    retriever = SALARetriever.from_persist_dir(tmp_path / "new")
    assert [scored.node for scored in retriever.retrieve(QUESTION)] == [nodes[1]]
    assert retriever.selector.format_text_pair(
        retriever.selector.select_examples(QUESTION)[0]
    ) == tuple(POOL[1].values())


@pytest.mark.parametrize("metadata", [{"tenant": "a"}, {"metadata": {"tenant": "a"}}])
@pytest.mark.parametrize("claim", [{"tenant": "b"}, {"metadata": {"tenant": "b"}}])
def test_a_nodes_text_cannot_change_its_tenant(metadata, claim):
    node = TextNode(text=json.dumps(POOL[0] | claim), metadata=metadata)
    selector = SALARetriever.from_defaults(nodes=[node]).selector
    assert [len(selector.with_options(filter={"tenant": name})) for name in "ab"] == [1, 0]


def test_stored_options_apply_unless_they_are_named(tmp_path):
    options = {"examples": POOL, "store": tmp_path / "pool.sala"}
    SALARetriever.from_defaults(similarity_top_k=2, min_relevance=0.1, **options)
    retriever = SALARetriever.from_defaults(**options)
    assert len(retriever.retrieve(QUESTION)) == 2
    assert retriever.retrieve("Zwölf Boxkämpfer") == []


@pytest.mark.parametrize("embed_questions", [True, False])
def test_embed_model_embeds_the_questions(embed_questions):
    retriever = SALARetriever.from_defaults(
        examples=POOL, embed_model=MockEmbedding(8), embed_questions=embed_questions
    )
    assert {e.vector is not None for e in retriever.selector.entries()} == {embed_questions}


def test_one_saved_pool_opens_in_both_packages(retriever, tmp_path):
    retriever.persist(tmp_path)
    selector = SALAExampleSelector.load(tmp_path)
    selector.save(tmp_path / "other.db")
    assert selector.explain(QUESTION) == retriever.selector.explain(QUESTION)
    assert SALARetriever.from_persist_dir(tmp_path / "other.db").retrieve(
        QUESTION
    ) == retriever.retrieve(QUESTION)


def test_metadata_stays_out_of_prompts_and_node_ids_are_distinct():
    pool = [{"question": "Same?", "answer": e["answer"], "owner": "secret"} for e in POOL]
    nodes = SALARetriever.from_defaults(examples=pool).retrieve("Same?")
    assert len({node.node_id for node in nodes}) == len(pool)
    assert all("secret" not in node.get_content(MetadataMode.LLM) for node in nodes)


def test_fusion_cannot_overwrite_the_next_querys_scores(retriever):
    before = [node.score for node in retriever.retrieve(QUESTION)]
    fusion = QueryFusionRetriever(
        [retriever], llm=RecordingLLM(), mode="reciprocal_rerank", num_queries=1, use_async=False
    )
    assert [node.score for node in fusion.retrieve(QUESTION)] != before
    assert [node.score for node in retriever.retrieve(QUESTION)] == before


async def test_native_models_serve_and_never_block_the_loop():
    llm = RecordingLLM(text="subtract")
    retriever = await SALARetriever.afrom_defaults(
        examples=POOL, llm=llm, embed_model=MockEmbedding(8), induce=False
    )
    nodes = await retriever.aretrieve("Why?")
    await SALAQueryEngine(retriever, llm).aquery("Why?")
    assert {tuple(node.metadata["sala_steps"]) for node in nodes} == {(SUBTRACT,)}
    assert retriever.selector.catalogue.encoder == "MockEmbedding"
    assert llm.threads
    assert threading.current_thread() not in llm.threads


async def test_async_retrievals_overlap():
    barrier = asyncio.Barrier(3)

    async def parser(question):
        await asyncio.wait_for(barrier.wait(), 10)
        return [ADD]

    retriever = SALARetriever.from_defaults(
        examples=POOL, parser=RunnableLambda(parser), similarity_top_k=1
    )
    results = await asyncio.gather(*map(retriever.aretrieve, "abc"))
    assert [nodes[0].metadata["answer"] for nodes in results] == ["3 + 4 = 7"] * 3


async def test_the_engine_shows_whole_examples_in_order_in_one_call():
    pool = [
        {"question": e["question"] + " {query_str} long" * 900, "answer": e["answer"]} for e in POOL
    ]
    retriever, llm = SALARetriever.from_defaults(examples=pool), RecordingLLM()
    engine = SALAQueryEngine.from_args(retriever, llm=llm)
    response = engine.query("What of {examples}?")
    assert str(response) == str(await engine.aquery("What of {examples}?")) == "42"
    assert len(llm.prompts) == 2
    examples_text = "\n\n".join(node.text for node in response.source_nodes)
    assert len(response.source_nodes) == 5
    assert f"{examples_text}\n\nQuestion: What of {{examples}}?" in llm.prompts[0]
    assert "prior knowledge" not in llm.prompts[0]


def test_the_engine_answers_with_no_examples():
    assert (
        str(SALAQueryEngine(SALARetriever.from_defaults(examples=[]), RecordingLLM()).query("Why?"))
        == "42"
    )


def test_an_unset_llm_never_becomes_openai(retriever):
    assert retriever.retrieve(QUESTION)
    with pytest.raises(InputError, match="pass llm="):
        SALAQueryEngine(retriever)
    assert Settings._llm is None


def test_the_retriever_works_in_the_stock_engine(retriever):
    llm = RecordingLLM()
    response = RetrieverQueryEngine.from_args(retriever, llm=llm).query(QUESTION)
    assert len(response.source_nodes) == 2
    assert "Answer: 9 - 2 = 7" in llm.prompts[0]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "exactly one"),
        ({"examples": POOL, "nodes": []}, "exactly one"),
        ({"examples": POOL, "similarity_top_k": 0}, "similarity_top_k"),
        ({"index": SummaryIndex([])}, "no nodes"),
    ],
)
def test_bad_arguments(options, cause):
    with pytest.raises(InputError, match=cause):
        SALARetriever.from_defaults(**options)


def test_nodes_with_no_steps_come_last_in_their_own_order(retriever):
    prose = ["Yes", "Nothing is worked out in this rather long sentence of prose.", "Some prose."]
    texts = [*prose[:2], "8 / 2 * 3 = 12", prose[2], "6 / 2 * 3 = 9"]
    nodes = [NodeWithScore(node=TextNode(text=text)) for text in texts]
    ranked = SALAPostprocessor(retriever).postprocess_nodes(nodes, query_str=QUESTION)
    assert [(node.text, node.score) for node in ranked[2:]] == [(text, 0) for text in prose]


LAYOUTS = {
    "flat": lambda question, answer: {"question": question, "answer": answer},
    "nested": lambda question, answer: {"inputs": {"q": question}, "outputs": {"answer": answer}},
    "conversation": lambda question, answer: {
        "messages": [{"role": "user", "content": question}, {"role": "ai", "content": answer}]
    },
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_nodes_are_ranked_and_inserted_in_any_layout(layout):
    retriever = SALARetriever.from_defaults([layout(e["question"], e["answer"]) for e in POOL])
    new = TextNode(text="Q: Half of 18, squared?\nA: (18 / 2) ** 2 = 81")
    nodes = [NodeWithScore(node=new), *retriever.retrieve(QUESTION)]
    ranked = SALAPostprocessor(retriever).postprocess_nodes(nodes, query_str=QUESTION)
    assert len(ranked) == len(nodes) and ranked[0].node != new
    retriever.insert_nodes([new])
    added = retriever.selector.entries()[-1]
    assert added.question == "Half of 18, squared?" and added.steps


def test_nodes_with_no_question_are_ranked(retriever):
    texts = ["", '{"page": 3}', "Answer: 8 - 5 = 3"]
    nodes = [NodeWithScore(node=TextNode(text=text)) for text in texts]
    ranked = SALAPostprocessor(retriever).postprocess_nodes(nodes, query_str=QUESTION)
    assert [node.text for node in ranked] == [texts[2], *texts[:2]]


def test_another_model_with_no_name_is_noticed(tmp_path):
    SALARetriever.from_defaults(POOL, embed_model=MockEmbedding(embed_dim=4)).persist(tmp_path)
    SALARetriever.from_persist_dir(tmp_path, embed_model=MockEmbedding(embed_dim=4))
    with pytest.raises(InputError, match="MockEmbedding"):
        SALARetriever.from_persist_dir(tmp_path, embed_model=MockEmbedding(embed_dim=5))


async def test_the_postprocessor_reranks_nodes_from_outside_the_pool(retriever, caplog):
    texts = ["Some prose.", "Q: Twice?\nA: 9 - 1 - 1 = 7", "Q: Sum?\nA: 1 + 1 = 2", "8 - 5 = 3"]
    nodes = [NodeWithScore(node=TextNode(text=text), score=0.3) for text in texts]
    ranked = SALAPostprocessor(retriever).postprocess_nodes(nodes, query_str=QUESTION)
    assert sorted(node.text for node in ranked) == sorted(texts)
    assert (ranked[0].text, ranked[0].score) == ("8 - 5 = 3", 1)
    assert (
        await SALAPostprocessor(retriever, top_n=2).apostprocess_nodes(nodes, query_str=QUESTION)
        == ranked[:2]
    )
    assert {node.score for node in nodes} == {0.3}
    assert len(retriever.selector) == len(POOL)
    assert "kept" not in caplog.text


@pytest.mark.parametrize("is_chat", [False, True])
def test_with_examples_selects_once_a_query_in_a_rag_engine(is_chat):
    queries, llm = [], RecordingLLM(is_chat=is_chat)
    retriever = SALARetriever.from_defaults(
        examples=POOL, parser=lambda q: queries.append(q) or [ADD], similarity_top_k=1
    )
    index = VectorStoreIndex([TextNode(text="A manual.")], embed_model=MockEmbedding(8))
    engine = index.as_query_engine(
        llm=llm, text_qa_template=with_examples(DEFAULT_TEXT_QA_PROMPT_SEL, retriever)
    )
    engine.query("Why?")
    assert queries == ["Why?"]
    assert "Answer: 3 + 4 = 7\n\nQuery: Why?" in llm.prompts[0]
    assert "examples" not in DEFAULT_TEXT_QA_PROMPT_SEL.template_vars


def test_with_examples_in_a_sql_prompt_follows_the_pool():
    retriever = SALARetriever.from_defaults(
        examples=[{"question": "{schema}?", "sql": "SELECT a FROM t"}]
    )
    prompt = with_examples(
        DEFAULT_TEXT_TO_SQL_PROMPT, retriever, example_template="{question} -> {answer}"
    )

    def format_prompt():
        return prompt.format(query_str="Why?", schema="t(a)", dialect="sqlite")

    assert format_prompt().endswith("{schema}? -> SELECT a FROM t\n\nQuestion: Why?\nSQLQuery: ")
    retriever.insert_nodes([TextNode(text="Q: Count?\nSQL: SELECT count(*) FROM t")])
    assert "Count? -> SELECT count(*) FROM t" in format_prompt()
