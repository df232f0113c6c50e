"""A scripted chat model and a small pool."""

import asyncio
import time
from collections.abc import Callable
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from pydantic import Field

POOL = [
    {"question": "Ann has 3 apples and buys 4 more. How many in all?", "answer": "3 + 4 = 7"},
    {"question": "Bo has 9 pens and loses 2. How many are left?", "answer": "9 - 2 = 7"},
    {"question": "Cy has 5 bags of 6 nuts each. How many nuts?", "answer": "5 * 6 = 30"},
    {"question": "Di shares 12 figs among 4 kids. How many each?", "answer": "12 / 4 = 3"},
    {"question": "Ed buys 2 packs of 8 eggs and drops 3. How many remain?", "answer": "2*8-3 = 13"},
]
ADD, SUBTRACT, MULTIPLY, DIVIDE = (
    f"arithmetic:{name}" for name in ("add", "subtract", "multiply", "divide")
)


class FakeChat(BaseChatModel):
    """Responds with `reply(messages)`, and records each prompt and the most calls at one time."""

    reply: Callable[[list], Any]
    delay: float = 0.0
    prompts: list = Field(default_factory=list)
    load: list = Field(default_factory=lambda: [0])

    @property
    def _llm_type(self):
        return "fake"

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        self.load.append(self.load[-1] + 1)
        time.sleep(self.delay)
        return self._create_result(messages)

    async def _agenerate(self, messages, stop=None, run_manager=None, **kwargs):
        self.load.append(self.load[-1] + 1)
        await asyncio.sleep(self.delay)
        return self._create_result(messages)

    def _create_result(self, messages):
        self.load.append(self.load[-1] - 1)
        self.prompts.append(messages)
        response = self.reply(messages)
        message = response if isinstance(response, AIMessage) else AIMessage(response)
        return ChatResult(generations=[ChatGeneration(message=message)])


def create_scripted_model(*responses, **options):
    """A model that gives these responses in turn, and then repeats the last."""
    remaining = list(responses)

    def respond(_):
        response = remaining.pop(0) if len(remaining) > 1 else remaining[0]
        if isinstance(response, Exception):
            raise response
        return response

    return FakeChat(reply=respond, **options)


def with_steps(*sequences):
    """An example for each sequence, which is written with spaces between its steps."""
    return [
        {"question": f"question {n}", "answer": f"answer {n}", "steps": steps.split()}
        for n, steps in enumerate(sequences)
    ]


def list_questions(examples):
    return [example["question"] for example in examples]
