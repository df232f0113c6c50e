"""A scripted model, two tools and an agent that uses them."""

from uuid import uuid4

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from pydantic import Field

from langchain_sala import SALAExampleSelector
from langchain_sala.middleware import SALAMemoryMiddleware

ANN, BOB = {"user_id": "ann"}, {"user_id": "bob"}
THREAD = {"configurable": {"thread_id": "1"}}


@tool
def find_order(number: int) -> str:
    """Look up an order."""
    return f"order {number} was delivered"


@tool
def refund(number: int) -> str:
    """Refund an order."""
    return f"order {number} refunded"


class ScriptedModel(BaseChatModel):
    """Makes the calls of `plan` in each turn, one a step, and then answers."""

    plan: list = [("find_order", {"number": 7}), ("refund", {"number": 7})]  # noqa: RUF012
    requests: list = Field(default_factory=list)
    _llm_type = "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        self.requests.append(messages)
        start = max(index for index, message in enumerate(messages) if message.type == "human")
        remaining = self.plan[sum(message.type == "ai" for message in messages[start:]) :]
        calls = [{"name": name, "args": args, "id": str(uuid4())} for name, args in remaining[:1]]
        response = AIMessage("" if calls else "Done.", tool_calls=calls)
        return ChatResult(generations=[ChatGeneration(message=response)])

    def get_request_text(self, index=-1):
        return "\n".join(message.text for message in self.requests[index])


class MemoryAgent:
    """An agent whose first middleware is `memory`, unless `outer` has some."""

    def __init__(self, selector=None, *, agent_options=None, outer=(), inner=(), **options):
        self.selector = selector or SALAExampleSelector.from_examples([])
        self.memory, self.model = SALAMemoryMiddleware(self.selector, **options), ScriptedModel()
        middleware = [*outer, self.memory, *inner]
        self.agent = create_agent(
            self.model, [find_order, refund], middleware=middleware, **(agent_options or {})
        )

    def send_message(self, content, context=ANN, config=None):
        message = content if isinstance(content, HumanMessage) else HumanMessage(content)
        return self.agent.invoke({"messages": [message]}, config, context=context)

    def record_question(self, question, user="ann"):
        return self.memory.record(create_run(question), user=user)


def create_run(question, args=None, result="found"):
    """Return the messages of a finished turn with one call of `find_order`."""
    call = {"name": "find_order", "args": args or {"number": 1}, "id": "1"}
    response = AIMessage("", tool_calls=[call])
    return [
        HumanMessage(question),
        response,
        ToolMessage(result, tool_call_id="1"),
        AIMessage("Ok"),
    ]
