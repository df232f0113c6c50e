"""A scripted OpenAI-compatible server on the loopback address.

with Endpoint() as endpoint:
    SALAExampleSelector.from_examples(examples, llm=endpoint.llm())
    assert endpoint.count("group") == 2
"""

import json
import re
import threading
import zlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ANSWER = "The answer is 42."
"""The response to any prompt that is not one of the package's own."""

KEY = "sk-test-secret"

_KINDS = {
    "Decide whether they can express": "induce",
    "You will be shown a candidate": "judge",
    "Reply with one line for each question": "group",
    "Name the reasoning steps": "parse",
    "Break the last question": "parse",
}
_VARIANTS = dict(zip("+-*/×÷", ["add", "subtract", *["multiply", "divide"] * 2], strict=True))
_RESULTS = {"+": 10, "-": 6, "*": 16, "/": 4}


def create_sum_examples(count, start=0):
    """Distinct worked examples, of one to three steps each."""
    objects = ("plums", "kites", "stamps", "jars", "coins", "buns", "seats")
    verbs = {"+": "gains", "-": "loses", "*": "multiplies them by", "/": "splits them among"}
    examples = []
    for n in range(start, start + count):
        operators = ["+-*/"[n >> 2 * position & 3] for position in range(1 + n % 3)]
        narrative = ", then ".join(f"{verbs[operator]} 2" for operator in operators)
        derivation = " ".join(f"8 {operator} 2 = {_RESULTS[operator]}." for operator in operators)
        question = f"Shop {n} has 8 {objects[n % 7]} and {narrative}. How many now?"
        examples.append({"question": question, "answer": derivation})
    return examples


def get_steps(chain_input):
    """The operators in a problem's solution, or else some steps picked by its question's hash."""
    question, _, solution = chain_input.removeprefix("Question: ").partition("\nSolution: ")
    operators = re.findall(r"[\d)] ?([-+*×/÷]) ?[$\d(]", re.sub(r"<<.*?>>", "", solution))
    hash_value = zlib.crc32(question.encode())
    operators = operators or ["+-*/"[hash_value >> 2 * n & 3] for n in range(1, 2 + hash_value % 3)]
    return [f"arithmetic:{_VARIANTS[operator]}" for operator in operators]


@dataclass
class Request:
    """One call, and the fault that it met, if any. `number` counts from 0."""

    body: dict
    number: int = 0
    key: str = KEY
    fault: object = None

    @property
    def texts(self):
        contents = (message.get("content") or "" for message in self.body["messages"])
        return [c if isinstance(c, str) else "".join(b["text"] for b in c) for c in contents]

    @property
    def prompt(self):
        return "\n".join(self.texts)

    @property
    def kind(self):
        """`induce`, `judge`, `group`, `parse` or `other`."""
        return next((kind for mark, kind in _KINDS.items() if mark in self.texts[0]), "other")

    @property
    def asked(self):
        """The last message, skipping those that ask for a better response."""
        texts = self.texts
        while texts[-1].startswith("I cannot use that reply"):
            texts = texts[:-2]
        return texts[-1]

    @property
    def problems(self):
        """Each question asked about, with any solution, by its id in a group."""
        if self.kind == "group":
            _, *parts = re.split(r"(?:^|\n\n)\[(q\d+)\]\n", self.asked)
            return dict(zip(parts[::2], parts[1::2], strict=True))
        return {"": "Question: " + self.asked.rpartition("Question: ")[2]}


@dataclass
class Script:
    """A model that always gives the same good response to the same request.

    Attributes:
        proposals: The operation to induce from a question that contains a word, by that word.
        duplicates: The candidates that the judge rejects.
    """

    proposals: Mapping[str, str] = field(default_factory=dict)
    duplicates: tuple[str, ...] = ()

    def __call__(self, request):
        problems = request.problems
        if request.kind == "induce":
            lines = "Operation: {0}\nFunction: Work out the {0} of what is given."
            return "\n".join(map(lines.format, self._needs(problems[""]))) or "NONE"
        if request.kind == "judge":
            return "<1>" if set(re.findall(r"\w+", request.asked)) & {*self.duplicates} else "<0>"
        if request.kind == "other":
            return ANSWER
        lines = []
        for id_, chain_input in problems.items():
            induced_names = [
                n for n in self._needs(chain_input) if re.search(rf"\b{n}\b", request.texts[0])
            ]
            steps = ", ".join(get_steps(chain_input) + induced_names)
            lines.append(f"{id_}: {steps}" if id_ else steps)
        return "\n".join(lines)

    def _needs(self, chain_input):
        return [name for word, name in self.proposals.items() if word in chain_input]


class Endpoint:
    """The server, as a context manager. Its attributes may be changed while it runs.

    Attributes:
        script: Takes a `Request` and gives the response's text, or a dict of the message's fields
            with perhaps a `finish_reason`.
        delay: Seconds before each response.
        fault: Takes a `Request` and gives None, an HTTP status, "quota", "flagged", "hang",
            "drop" (the connection), "broken" (a body that is not JSON) or "garbage".
        requests: Every call so far.
        most_at_once: The most calls that were being served at one time.
    """

    def __init__(self, script=None, *, delay=0.0, fault=None):
        self.script, self.delay, self.fault = script or Script(), delay, fault
        self.requests = []
        self.most_at_once = self._at_once = 0
        self._lock, self._closing = threading.Lock(), threading.Event()

    def __enter__(self):
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.endpoint = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def llm(self, **options):
        """A `ChatOpenAI` for this server, with its own retries off."""
        from langchain_openai import ChatOpenAI

        defaults = {"model": "scripted", "base_url": self.url, "api_key": KEY, "max_retries": 0}
        return ChatOpenAI(**defaults | options)

    def count(self, kind):
        return sum(request.kind == kind for request in self.requests)

    def serve(self, body, key):
        """The status, type and text of a response, or None to hang up."""
        with self._lock:
            request = Request(body, len(self.requests), key)
            self.requests.append(request)
            request.fault = fault = self.fault and self.fault(request)
            self._at_once += 1
            self.most_at_once = max(self.most_at_once, self._at_once)
        self._closing.wait(None if fault == "hang" else self.delay)
        with self._lock:
            self._at_once -= 1
        if fault in ("hang", "drop"):
            return None
        if fault == "broken":
            return 200, "application/json", '{"choices": [{"mess'
        if fault == "flagged":  # as OpenRouter's moderation answers
            metadata = {"reasons": ["violence"], "flagged_input": request.asked[:100]}
            error = {"code": 403, "message": "Your input was flagged", "metadata": metadata}
            return 403, "application/json", json.dumps({"error": error})
        if fault == "quota" or isinstance(fault, int):
            status, code = (429, "insufficient_quota") if fault == "quota" else (fault, "scripted")
            # Real endpoints quote the key that they reject.
            error = {"message": f"Error {status} for the key {key}", "type": code, "code": code}
            return status, "application/json", json.dumps({"error": error})
        response = "Lorem ipsum %$# dolor" if fault == "garbage" else self.script(request)
        return 200, *_format_completion(
            request, response if isinstance(response, dict) else {"content": response}
        )


def _format_completion(request, fields):
    message = {"role": "assistant", **fields}
    choice = {"index": 0, "finish_reason": message.pop("finish_reason", "stop")}
    input_tokens, output_tokens = (
        len(str(t).encode()) // 4 + 1 for t in (request.prompt, fields.get("content"))
    )
    usage = {
        "prompt_tokens": input_tokens,
        "completion_tokens": output_tokens,
        "total_tokens": input_tokens + output_tokens,
    }
    completion = {"id": "scripted", "created": 0, "model": request.body["model"], "usage": usage}
    if not request.body.get("stream"):
        completion |= {"object": "chat.completion", "choices": [choice | {"message": message}]}
        return "application/json", json.dumps(completion)
    completion |= {"object": "chat.completion.chunk", "choices": [choice | {"delta": message}]}
    return "text/event-stream", f"data: {json.dumps(completion)}\n\ndata: [DONE]\n\n"


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        size = int(self.headers["Content-Length"])
        with suppress(ConnectionError):  # a client may be killed at any point
            if len(body := self.rfile.read(size)) < size:
                return
            if not self.path.endswith("/chat/completions"):
                self.send_error(404)
                return
            key = self.headers.get("Authorization", "").removeprefix("Bearer ")
            if response := self.server.endpoint.serve(json.loads(body), key):
                status, content_type, text = response
                self.send_response(status)
                self.send_header("Content-Type", content_type)
                self.send_header("Content-Length", str(len(text.encode())))
                self.send_header("Retry-After-Ms", "10")
                self.end_headers()
                self.wfile.write(text.encode())

    def log_message(self, *_):
        pass
