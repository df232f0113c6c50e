import pytest
from llama_index.core import MockEmbedding, VectorStoreIndex
from llama_index.core.llms import ChatMessage, ImageBlock, TextBlock
from llama_index.core.prompts import (
    BasePromptTemplate,
    ChatPromptTemplate,
    PromptTemplate,
    RichPromptTemplate,
    chat_prompts,
)
from llama_index.core.prompts.default_prompt_selectors import (
    DEFAULT_TEXT_QA_PROMPT_SEL,
    DEFAULT_TREE_SUMMARIZE_PROMPT_SEL,
)
from llama_index.core.response_synthesizers import BaseSynthesizer
from llama_index.core.schema import TextNode

from langchain_sala import InputError, SALAExampleSelector
from llama_index_sala import with_examples
from tests.llama_index_sala.test_llama_index import RecordingLLM

EXAMPLE = {"question": "Is {{ x }} {query_str} <b>?", "answer": "1 + 2 = 3 & {% endchat %}"}
EXAMPLE_TEXT = "Question: {question}\nAnswer: {answer}".format(**EXAMPLE)
STOCK_PROMPTS = {
    name: prompt
    for name, prompt in vars(chat_prompts).items()
    if isinstance(prompt, BasePromptTemplate) and "query_str" in prompt.template_vars
}


@pytest.fixture(scope="module")
def selector():
    return SALAExampleSelector.from_examples([EXAMPLE])


@pytest.mark.parametrize("prompt", STOCK_PROMPTS.values(), ids=STOCK_PROMPTS)
def test_every_stock_chat_prompt_shows_the_examples_before_the_query(prompt, selector):
    variables = dict.fromkeys(prompt.template_vars, "") | {"query_str": "Why?"}
    text = with_examples(prompt, selector).format(**variables)
    assert text.count(EXAMPLE_TEXT) == 1
    assert text.index(EXAMPLE_TEXT) < text.rindex("Why?")
    assert EXAMPLE_TEXT not in prompt.format(**variables)


@pytest.mark.parametrize("multimodal", [False, True])
@pytest.mark.parametrize(
    ("response_mode", "argument", "prompt"),
    [
        ("compact", "text_qa_template", DEFAULT_TEXT_QA_PROMPT_SEL),
        ("compact", "chat_content_qa_template", chat_prompts.CHAT_CONTENT_QA_PROMPT),
        ("simple_summarize", "text_qa_template", chat_prompts.CHAT_TEXT_QA_PROMPT),
        ("tree_summarize", "summary_template", DEFAULT_TREE_SUMMARIZE_PROMPT_SEL),
    ],
)
async def test_an_engine_shows_the_examples_whichever_prompt_it_uses(
    response_mode, argument, prompt, multimodal, selector
):
    llm = RecordingLLM(is_chat=True)
    index = VectorStoreIndex([TextNode(text="A manual.")], embed_model=MockEmbedding(8))
    options = {argument: with_examples(prompt, selector), "multimodal": multimodal}
    engines = [index.as_query_engine(llm, response_mode=response_mode, **options) for _ in range(2)]
    engines[0].query("Why?")
    await engines[1].aquery("Why?")
    await engines[1].aquery("How?")
    assert [text.count(EXAMPLE_TEXT) for text in llm.prompts] == [1, 1, 1]


def test_reading_the_prompts_does_not_recurse(selector, monkeypatch):
    index = VectorStoreIndex([TextNode(text="A manual.")], embed_model=MockEmbedding(8))
    prompt = with_examples(PromptTemplate("{context_str}\n{query_str}"), selector)
    engine = index.as_query_engine(RecordingLLM(is_chat=True), text_qa_template=prompt)
    calls, get_prompts = [], BaseSynthesizer.get_prompts
    monkeypatch.setattr(
        BaseSynthesizer, "get_prompts", lambda self: calls.append(self) or get_prompts(self)
    )
    engine.query("Why?")
    assert 0 < len(calls) < 20


def test_a_chat_prompt_keeps_its_image(selector):
    image = ImageBlock(url="http://127.0.0.1:9/logo.png")
    message = ChatMessage([image, TextBlock(text="{query_str}")])
    prompt = with_examples(ChatPromptTemplate([message]), selector)
    assert prompt.format_messages(query_str="Why?")[0].blocks == [
        image,
        TextBlock(text=f"{EXAMPLE_TEXT}\n\nWhy?"),
    ]


def test_a_one_line_rich_message_contains_its_examples(selector):
    template = RichPromptTemplate('{% chat role="user" %}Q: {{ query_str }}{% endchat %}')
    (message,) = with_examples(template, selector).format_messages(query_str="Why?")
    assert message.content == f"{EXAMPLE_TEXT}\n\nQ: Why?"


def test_the_query_may_have_a_mapped_name(selector):
    template = PromptTemplate("Q: {request}", template_var_mappings={"query_str": "request"})
    for name in ("query_str", "request"):
        text = with_examples(template, selector).format(**{name: "Why?"})
        assert text == f"{EXAMPLE_TEXT}\n\nQ: Why?"


def test_a_prompt_with_no_query_is_refused(selector):
    with pytest.raises(InputError, match=r"no variable 'query_str'.*\['examples', 'question'\]"):
        with_examples("{examples}\n{question}", selector)
