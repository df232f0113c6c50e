from dataclasses import dataclass
from uuid import UUID

import pytest
from langchain_core.documents import Document
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.example_selectors import SemanticSimilarityExampleSelector
from langchain_core.vectorstores import InMemoryVectorStore
from langsmith import schemas

from langchain_sala import InputError
from langchain_sala.examples.conversion import convert_example, convert_examples

QUESTION, SQL = "How many boats?", "SELECT count(*) FROM boat"
EXAMPLE = {"question": QUESTION, "sql": SQL, "team": "north"}


@pytest.mark.parametrize("input_keys", [None, ["question"], ["team", "question"]])
def test_documents_of_the_stock_selector_give_its_examples(input_keys):
    stock_selector = SemanticSimilarityExampleSelector.from_examples(
        [EXAMPLE], DeterministicFakeEmbedding(size=4), InMemoryVectorStore, input_keys=input_keys
    )
    assert convert_examples(stock_selector.vectorstore.similarity_search("boats")) == [EXAMPLE]


@pytest.mark.parametrize(
    ("text", "metadata", "expected"),
    [
        (QUESTION, {"sql": SQL, "team": "north"}, EXAMPLE),
        (QUESTION, {"query": SQL}, {"question": QUESTION, "query": SQL}),
        (SQL, {"question": QUESTION}, {"question": QUESTION, "answer": SQL}),
        (f"Q: {QUESTION} A: {SQL}", EXAMPLE, EXAMPLE),
        (f'{{"question": "{QUESTION}", "sql": "{SQL}", "team": "x"}}', {"team": "north"}, EXAMPLE),
    ],
)
def test_page_content_supplies_what_the_metadata_lacks(text, metadata, expected):
    assert convert_example(Document(text, metadata=metadata)) == expected


def test_langsmith_examples_keep_their_id_and_metadata():
    fields = {"inputs": {"question": QUESTION}, "outputs": {"sql": SQL}, "metadata": {"team": "x"}}
    example_id = UUID(int=7)
    assert convert_example(schemas.Example(id=example_id, **fields)) == {
        "id": str(example_id),
        **fields,
    }
    upload = schemas.ExampleCreate(
        inputs=fields["inputs"], reference_outputs=fields["outputs"], metadata=fields["metadata"]
    )
    assert convert_example(upload) == fields


def test_a_record_gives_its_fields():
    @dataclass
    class Row:
        question: str
        sql: str
        team: str

    assert convert_example(Row(**EXAMPLE)) == EXAMPLE


def test_other_types_are_refused_with_their_index():
    with pytest.raises(InputError, match=r"Example 1 .*must be a dict.*not a str"):
        convert_examples([EXAMPLE, QUESTION])
    with pytest.raises(InputError, match="iterable of dicts, not a dict"):
        convert_examples(EXAMPLE)
