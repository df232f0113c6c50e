import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.load import dumpd, dumps, load
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.prompts import (
    ChatPromptTemplate,
    FewShotChatMessagePromptTemplate,
    FewShotPromptTemplate,
    MessagesPlaceholder,
    PromptTemplate,
    SystemMessagePromptTemplate,
)
from langchain_core.vectorstores import InMemoryVectorStore

from langchain_sala import InputError, SALAExampleSelector
from llama_index_sala import with_examples
from tests.fakes import POOL

BRACES = {"question": 'Read {"a": 1} and {question} }{', "answer": r"\frac{1}{2} + 3 = 3.5 {{x}}"}
QUERY = "And {answer} or {0}?"


@pytest.fixture(scope="module")
def selector_with_braces():
    return SALAExampleSelector.from_examples([BRACES])


async def test_it_works_in_the_stock_text_template():
    prompt = FewShotPromptTemplate(
        example_selector=SALAExampleSelector.from_examples(POOL, k=1),
        example_prompt=PromptTemplate.from_template("{question} {answer}"),
        prefix="Be {style}.",
        suffix="{input}",
        partial_variables={"style": "brief"},
    )
    question = POOL[3]["question"]
    expected = f"Be brief.\n\n{question} 12 / 4 = 3\n\n{question}"
    assert prompt.format(input=question) == await prompt.aformat(input=question) == expected


@pytest.mark.parametrize("pool", [[BRACES], []])
def test_it_works_in_the_stock_chat_template(pool):
    examples = FewShotChatMessagePromptTemplate(
        example_selector=SALAExampleSelector.from_examples(pool),
        example_prompt=ChatPromptTemplate([("human", "{question}"), ("ai", "{answer}")]),
        input_variables=["input"],
    )
    prompt = ChatPromptTemplate([examples, MessagesPlaceholder("history"), ("human", "{input}")])
    messages = prompt.format_messages(input=QUERY, history=[HumanMessage("Hi")])
    assert [m.text for m in messages] == [*(BRACES.values() if pool else []), "Hi", QUERY]


async def test_as_prompt_keeps_braces_as_text(selector_with_braces):
    prompt = selector_with_braces.as_prompt()
    assert isinstance(prompt, FewShotPromptTemplate)
    expected = (
        f"Question: {BRACES['question']}\nAnswer: {BRACES['answer']}\n\nQuestion: {QUERY}\nAnswer:"
    )
    assert prompt.format(question=QUERY) == (await prompt.ainvoke(QUERY)).text == expected


async def test_as_chat_prompt_keeps_braces_as_text(selector_with_braces):
    prompt = selector_with_braces.as_chat_prompt(prefix="Be {style}.").partial(style="brief")
    expected = [
        ("system", "Be brief."),
        ("human", BRACES["question"]),
        ("ai", BRACES["answer"]),
        ("human", QUERY),
    ]
    for value in (prompt.invoke({"question": QUERY}), await prompt.ainvoke({"question": QUERY})):
        assert [(message.type, message.text) for message in value.messages] == expected


@given(st.text("{}ab0:!. \\", min_size=1).filter(str.strip))
def test_any_text_survives_a_custom_template(text):
    selector = SALAExampleSelector.from_examples([{"question": text, "answer": "1 + 2 = 3"}])
    prompt = selector.as_prompt(
        prefix="{{{tone}}}",
        suffix="{input}",
        example_prompt=PromptTemplate.from_template("<{question}>"),
        example_separator="|",
    )
    assert prompt.partial(tone="dry").format(input=text) == f"{{dry}}|<{text}>|{text}"


def test_default_templates_follow_the_pools_keys_and_hide_metadata():
    example = {"problem": "Sum?", "solution": "1 + 2 = 3", "answer": 3, "owner": "secret"}
    prompt = SALAExampleSelector.from_examples([example]).as_prompt()
    assert (
        prompt.format(problem="?") == "Question: Sum?\nAnswer: 1 + 2 = 3\n3\n\nQuestion: ?\nAnswer:"
    )


def test_a_trace_is_shown_as_its_calls():
    call = AIMessage("", tool_calls=[{"name": "get_weather", "args": {"city": "Oslo"}, "id": "1"}])
    selector = SALAExampleSelector.from_examples([{"input": "Rain?", "trace": [call]}])
    message = selector.as_chat_prompt().format_messages(input="Snow?")[1]
    assert "get_weather" in message.text
    assert "Oslo" in message.text
    assert not message.tool_calls


@pytest.mark.parametrize("suffix", [None, "Question: {{ question }}\nAnswer:"])
def test_jinja2_templates(selector_with_braces, suffix):
    prompt = selector_with_braces.as_prompt(
        template_format="jinja2", prefix="{{ tone }} {x}", suffix=suffix
    )
    assert prompt.input_variables == ["question", "tone"]
    plain = selector_with_braces.as_prompt().format(question=QUERY)
    assert prompt.format(question=QUERY, tone="Dry") == f"Dry {{x}}\n\n{plain}"


@pytest.mark.parametrize("method", ["as_prompt", "as_chat_prompt"])
@pytest.mark.parametrize("part", ["prefix", "suffix"])
@pytest.mark.parametrize(
    "text", [r"End with \boxed{}.", r"\boxed{answer}", r"\frac{1}{2}", '{"a": 1}', "a }", "{ a"]
)
def test_braces_that_are_no_variable_are_explained(selector_with_braces, method, part, text):
    with pytest.raises(InputError, match=f"The {part} .* Double the braces"):
        getattr(selector_with_braces, method)(**{part: text})
    doubled = text.replace("{", "{{").replace("}", "}}")
    assert text in getattr(selector_with_braces, method)(**{part: doubled}).format(question="Why?")


@pytest.mark.filterwarnings("ignore:The function `load` is in beta")
@pytest.mark.parametrize("method", ["as_prompt", "as_chat_prompt"])
def test_saving_a_prompt_points_to_the_selector(selector_with_braces, method, tmp_path):
    prompt = getattr(selector_with_braces, method)()
    with pytest.raises(InputError, match=r"selector\.save\(\)"):
        prompt.save(tmp_path / "a.json")
    with pytest.raises(NotImplementedError, match=r"selector\.save\(\)"):
        load(dumpd(prompt), allowed_objects="core")
    assert BRACES["answer"] not in str(dumpd(prompt)) + dumps(prompt | str)


def test_prompts_work_inside_other_templates(selector_with_braces):
    inner = SystemMessagePromptTemplate(prompt=selector_with_braces.as_prompt())
    outer = ChatPromptTemplate([inner, selector_with_braces.as_chat_prompt()]) + "Go."
    texts = [message.text for message in outer.invoke({"question": QUERY}).messages]
    assert texts == [
        selector_with_braces.as_prompt().format(question=QUERY),
        *BRACES.values(),
        QUERY,
        "Go.",
    ]


@pytest.mark.parametrize("blank", ["", " ", None, float("nan")])
def test_no_prompt_shows_an_empty_answer(blank):
    selector = SALAExampleSelector.from_examples([*POOL[:2], {"question": "Hm?", "answer": blank}])
    prompts = (
        selector.as_prompt(),
        selector.as_chat_prompt(),
        with_examples("{query_str}", selector),
    )
    for prompt in prompts:
        text = prompt.format(query_str="Why?")
        assert (POOL[0]["question"] in text, "Hm?" in text) == (True, False)


def test_example_keys_must_leave_an_answer():
    prompt = SALAExampleSelector.from_examples(POOL, example_keys=["question"]).as_prompt()
    with pytest.raises(InputError, match="Add 'answer' to example_keys"):
        prompt.format(question="Why?")


def test_a_prefix_variable_is_not_taken_for_the_question(selector_with_braces):
    with pytest.raises(InputError, match="which variable is the question"):
        selector_with_braces.as_prompt(prefix="Be {style}.").format(style="brief")


async def test_a_parser_whose_call_is_async_is_awaited():
    class Parser:
        async def __call__(self, question):
            await asyncio.sleep(0)
            return ["arithmetic:divide"]

    selector = SALAExampleSelector.from_examples(POOL, parser=Parser(), k=1)
    assert await selector.aselect_examples({"question": "Why?"}) == [POOL[3]]


@pytest.mark.parametrize(
    ("positional", "named"),
    [
        ([InMemoryVectorStore], {"k": 2}),
        ([InMemoryVectorStore, 2], {}),
        ([], {"vectorstore_cls": InMemoryVectorStore}),
    ],
)
async def test_a_vector_store_class_is_to_be_dropped(positional, named):
    arguments = [POOL, DeterministicFakeEmbedding(size=4), *positional]
    with pytest.raises(InputError, match="Drop the vector store class"):
        SALAExampleSelector.from_examples(*arguments, **named)
    with pytest.raises(InputError, match="Drop the vector store class"):
        await SALAExampleSelector.afrom_examples(*arguments, **named)


IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,QUJD"}}
TEXT = {"type": "text", "text": "Is it healthy?"}


@pytest.mark.parametrize("suffix", [None, "{question}"])
@pytest.mark.parametrize("content", [[TEXT, IMAGE], [IMAGE]])
@pytest.mark.parametrize("wrap", [list, HumanMessage, lambda content: [HumanMessage(content)]])
async def test_an_image_in_the_query_reaches_the_model(selector_with_braces, wrap, content, suffix):
    prompt, query = selector_with_braces.as_chat_prompt(suffix=suffix), {"question": wrap(content)}
    for value in (prompt.invoke(query), await prompt.ainvoke(query)):
        assert value.messages[-1].content == content
    with pytest.raises(InputError, match=r"'question' has an image.*as_chat_prompt"):
        selector_with_braces.as_prompt().invoke(query)


def test_images_stay_in_their_turns_in_examples_and_queries():
    turns = [
        ("user", [TEXT, IMAGE]),
        ("assistant", "Yes."),
        ("user", "Sure?"),
        ("assistant", "No."),
    ]
    conversation = [{"role": role, "content": content} for role, content in turns]
    prompt = SALAExampleSelector.from_examples([{"messages": conversation}]).as_chat_prompt()
    messages = prompt.invoke({"messages": conversation[:3]}).messages
    assert [message.content for message in messages] == [c for _, c in turns + turns[:3]]
