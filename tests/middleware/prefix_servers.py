"""Loopback mocks of Anthropic's and OpenAI's APIs that reject a request whose prefix changed.

In each turn, the mock model calls `find_order` once and then answers.
"""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from langchain_anthropic import ChatAnthropic
from langchain_openai import ChatOpenAI


class PrefixError(Exception):
    pass


class PrefixServer(ThreadingHTTPServer):
    """Records the body of each accepted request in `requests`.

    A request must begin with the previous one, except directly after `allow_prefix_change`.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self._expected_prefix = []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def allow_prefix_change(self):
        self._expected_prefix = []

    def respond(self, body):
        """Return a JSON value, or a list of server-sent events if the request streams."""
        self.check_request(body)
        prefix = [body.get("system"), body.get("tools"), *body["messages"]]
        if prefix[: len(self._expected_prefix)] != self._expected_prefix:
            raise PrefixError("The request does not begin with the previous request.")
        self._expected_prefix = prefix
        self.requests.append(body)
        return self.create_response(body, f"id{len(self.requests)}")

    def check_request(self, body):
        pass


class AnthropicServer(PrefixServer):
    """Also binds each thinking block to all that precedes it, even after `allow_prefix_change`."""

    def create_client(self, **options):
        return ChatAnthropic(
            model="m", base_url=self.url, api_key="none", max_retries=0, max_tokens=99, **options
        )

    def check_request(self, body):
        for index, message in enumerate(body["messages"]):
            for block in message["content"] if isinstance(message["content"], list) else ():
                if block["type"] == "thinking" and block["signature"] != _sign(body, index):
                    raise PrefixError("The block is bound to a different conversation.")

    def create_response(self, body, response_id):
        signature = _sign(body, len(body["messages"]))
        thinking = {"type": "thinking", "thinking": "Hm.", "signature": signature}
        if "tool_result" in json.dumps(body["messages"][-1]):
            block, stop_reason = {"type": "text", "text": "Done."}, "end_turn"
            empty_block, delta = block | {"text": ""}, {"type": "text_delta", "text": "Done."}
        else:
            empty_block = {"type": "tool_use", "id": response_id, "name": "find_order", "input": {}}
            block, stop_reason = empty_block | {"input": {"number": 7}}, "tool_use"
            delta = {"type": "input_json_delta", "partial_json": '{"number": 7}'}
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": response_id, "type": "message", "role": "assistant", "model": "m"}
        if not body.get("stream"):
            return message | {
                "content": [thinking, block],
                "stop_reason": stop_reason,
                "usage": usage,
            }
        empty_thinking = {"type": "thinking", "thinking": "", "signature": ""}
        thinking_deltas = [
            {"type": "thinking_delta", "thinking": "Hm."},
            {"type": "signature_delta", "signature": signature},
        ]
        events = [{"type": "message_start", "message": message | {"content": [], "usage": usage}}]
        blocks = [(empty_thinking, thinking_deltas), (empty_block, [delta])]
        for index, (start, deltas) in enumerate(blocks):
            events.append({"type": "content_block_start", "index": index, "content_block": start})
            events += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
            events.append({"type": "content_block_stop", "index": index})
        ending = {"stop_reason": stop_reason, "stop_sequence": None}
        events += [{"type": "message_delta", "delta": ending, "usage": usage}]
        events += [{"type": "message_stop"}]
        return [f"event: {event['type']}\ndata: {json.dumps(event)}" for event in events]


class OpenAIServer(PrefixServer):
    def create_client(self, **options):
        return ChatOpenAI(model="m", base_url=self.url, api_key="none", max_retries=0, **options)

    def create_response(self, body, response_id):
        if body["messages"][-1]["role"] == "tool":
            message, finish_reason = {"role": "assistant", "content": "Done."}, "stop"
        else:
            function = {"name": "find_order", "arguments": '{"number": 7}'}
            call = {"index": 0, "id": response_id, "type": "function", "function": function}
            message, finish_reason = {"role": "assistant", "tool_calls": [call]}, "tool_calls"
        completion = {"id": response_id, "created": 0, "model": "m"}
        choice = {"index": 0, "finish_reason": finish_reason}
        if not body.get("stream"):
            return completion | {"choices": [choice | {"message": message}]}
        chunk = completion | {"choices": [choice | {"delta": message}]}
        return [f"data: {json.dumps(chunk)}", "data: [DONE]"]


def _sign(body, message_count):
    prefix = [body.get("system"), body.get("tools"), body["messages"][:message_count]]
    return hashlib.sha256(json.dumps(prefix, sort_keys=True).encode()).hexdigest()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        try:
            status, response = 200, self.server.respond(body)
        except PrefixError as error:
            details = {"type": "invalid_request_error", "message": str(error)}
            status, response = 400, {"type": "error", "error": details}
        is_stream = isinstance(response, list)
        content = ("\n\n".join([*response, ""]) if is_stream else json.dumps(response)).encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/event-stream" if is_stream else "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass
