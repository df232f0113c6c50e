import json

import pytest
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.base.llms.types import ThinkingBlock
from llama_index.core.llms import ChatMessage, TextBlock
from llama_index.core.memory import Memory
from llama_index.llms.openai import OpenAI

from langchain_sala import SALAExampleSelector
from llama_index_sala import SALAMemoryBlock, SALARetriever
from tests.middleware.prefix_servers import OpenAIServer

EXAMPLES = [
    {"question": "Where is order 1?", "calls": [{"name": "find_order", "args": {"number": 1}}]},
    {"question": "Refund purchase 2", "calls": [{"name": "refund", "args": {"number": 2}}]},
]


def find_order(number: int) -> str:
    """Look up an order."""
    return "Delivered."


def build_selector(examples=EXAMPLES, **options):
    return SALAExampleSelector.from_examples(examples, answer_key="calls", **options)


@pytest.mark.parametrize("insert_method", ["system", "user"])
async def test_a_function_agent_gets_each_turns_examples_and_selects_once(insert_method):
    questions = []

    def parse_question(question):
        questions.append(question)
        return ["refund" if "Refund" in question else "find_order"]

    block = SALAMemoryBlock(SALARetriever(build_selector(parser=parse_question)), k=1)
    memory = Memory.from_defaults(memory_blocks=[block], insert_method=insert_method)
    with OpenAIServer() as server:
        llm = OpenAI(model="gpt-4o-mini", api_base=server.url, api_key="none", max_retries=0)
        agent = FunctionAgent(tools=[find_order], llm=llm)
        for question in ("Where is order 5?", "Refund purchase 6"):
            server.allow_prefix_change()
            assert str(await agent.run(question, memory=memory)) == "Done."
    texts = [json.dumps(request["messages"]) for request in server.requests]
    assert [text.count("Request: Where is order 1?") for text in texts] == [1, 1, 0, 0]
    assert [text.count("Request: Refund purchase 2") for text in texts] == [0, 0, 1, 1]
    assert questions == ["Where is order 5?", "Refund purchase 6"]
    assert "Request:" not in repr(await memory.aget_all())


async def test_it_omits_missing_tools_private_examples_and_deleted_examples():
    private = EXAMPLES[0] | {"question": "Ann's secret order", "user_id": "ann"}
    selector = build_selector([*EXAMPLES, private])
    block, messages = SALAMemoryBlock(selector, tools=[find_order]), [ChatMessage("Refund secret")]
    text = await block.aget(messages, session_id="1")
    assert text.count("<example>") == 1 and "Where is order 1?" in text
    selector.delete(selector.entries()[0].id)
    assert await block.aget(messages, session_id="1") == ""


@pytest.mark.parametrize("messages", [None, [], [ChatMessage(" ")], [ChatMessage(blocks=[])]])
async def test_no_question_selects_nothing(messages):
    assert await SALAMemoryBlock(build_selector()).aget(messages) == ""


async def test_signed_thinking_is_stored_but_not_resent():
    thinking = ThinkingBlock(content="Hm.", additional_information={"signature": "abc"})
    response = ChatMessage([thinking, TextBlock(text="Done.")], role="assistant")
    memory = Memory.from_defaults(memory_blocks=[SALAMemoryBlock(build_selector())])
    await memory.aput_messages([ChatMessage("One"), response, ChatMessage("Two")])
    assert (await memory.aget())[2].blocks == [TextBlock(text="Done.")]
    assert (await memory.aget_all())[1].blocks[0] == thinking
