"""A small pool of arithmetic problems, and a scripted model."""

import json
import threading
from collections.abc import Callable
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from langchain_core.example_selectors import BaseExampleSelector
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from pydantic import Field

TEMPLATES = {
    "+": ("Ann has {} pens and finds {} more. How many altogether?", lambda a, b: a + b),
    "-": ("Ben has {} pens and loses {}. How many are left?", lambda a, b: a - b),
    "*": ("Cy packs {} boxes of {} pens each. What is the product?", lambda a, b: a * b),
}


def create_arithmetic_rows(numbers):
    return [
        {
            "question": template.format(number, 2),
            "answer": f"{number} {operator} 2 = {apply(number, 2)}",
            "final": str(apply(number, 2)),
            "logic": [operator],
        }
        for number in numbers
        for operator, (template, apply) in TEMPLATES.items()
    ]


POOL, QUERIES = create_arithmetic_rows(range(10, 20)), create_arithmetic_rows(range(30, 40))
ANSWERS = {row["question"]: row["answer"] for row in POOL + QUERIES}


def copy_the_last_example(messages):
    """Right only when the last example has the question's operator."""
    expected = ANSWERS[messages[-1].text]
    return expected if messages[-2].text.split()[1] == expected.split()[1] else "0"


class ScriptedModel(BaseChatModel):
    """Replies with `script(messages)`: a text or a message."""

    script: Callable = copy_the_last_example
    model: str = "scripted"
    prompts: list = Field(default_factory=list)

    @property
    def _llm_type(self):
        return "scripted"

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        self.prompts.append(messages)
        reply = self.script(messages)
        if isinstance(reply, str):
            usage = {"input_tokens": 100, "output_tokens": 7, "total_tokens": 107}
            reply = AIMessage(reply, usage_metadata=usage)
        return ChatResult(generations=[ChatGeneration(message=reply)])


@contextmanager
def serve_chat_completions(respond):
    """Yield a loopback OpenAI-compatible server that answers with `respond(messages)`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.requests.append({**request, "path": self.path})
            message = {"role": "assistant", "content": respond(request["messages"])}
            choice = {"message": message, "finish_reason": "stop"}
            usage = {"prompt_tokens": 50, "completion_tokens": 5, "total_tokens": 55}
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [choice], "usage": usage}).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.base_url = [], f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


class HTTPError(Exception):
    def __init__(self, status_code, text="refused"):
        super().__init__(text)
        self.status_code = status_code


class SelectAll(BaseExampleSelector):
    """Selects its whole pool, and records each query."""

    def __init__(self, examples):
        self.examples, self.received_queries = list(examples), []

    def add_example(self, example):
        self.examples.append(example)

    def select_examples(self, input_variables):
        self.received_queries.append(input_variables)
        return self.examples
