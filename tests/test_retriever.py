import pytest
from langchain_tests.integration_tests import RetrieversIntegrationTests

from langchain_sala import SALAExampleSelector
from langchain_sala.retriever import SALAExampleRetriever
from tests.fakes import POOL, SUBTRACT

QUESTION = POOL[1]["question"]


class TestStandard(RetrieversIntegrationTests):
    @property
    def retriever_constructor(self):
        return SALAExampleRetriever

    @property
    def retriever_constructor_params(self):
        return {"selector": SALAExampleSelector.from_examples(POOL)}

    @property
    def retriever_query_example(self):
        return QUESTION


async def test_k_and_filter_apply_to_one_call_sync_and_async():
    selector = SALAExampleSelector.from_examples(POOL)
    retriever = selector.as_retriever(k=3)
    [document] = await retriever.ainvoke(QUESTION, k=1)
    assert [document] == retriever.invoke(QUESTION, filter={"answer": "9 - 2 = 7"})
    assert document.page_content == f"Question: {QUESTION}\nAnswer: 9 - 2 = 7"
    assert document.metadata == {**POOL[1], "sala_steps": [SUBTRACT], "sala_score": 1.0}
    assert (len(retriever.invoke(QUESTION)), selector.k) == (3, 8)


def test_k_below_one_is_refused():
    with pytest.raises(ValueError, match="at least 1"):
        SALAExampleSelector.from_examples(POOL).as_retriever(k=0)
