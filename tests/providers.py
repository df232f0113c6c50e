"""Each provider's real client, and the responses of its API, for a server on the loopback address.

The shapes are those of the providers' own SDKs.
"""

import json
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "a-made-up-key"
RETRY_AFTER_SECONDS = 1
"""The seconds for which a throttle asks its caller to wait."""


class OpenAIChat:
    normal_reason, truncation_reason, refusal_reason = "stop", "length", "content_filter"

    def create_client(self, url, **settings):
        from langchain_openai import ChatOpenAI

        return ChatOpenAI(model="m", base_url=url, api_key=KEY, max_retries=0, **settings)

    def create_response(self, text, reason):
        message = {"role": "assistant", "content": text}
        return {
            "id": "chatcmpl-1",
            "object": "chat.completion",
            "created": 0,
            "model": "m",
            "choices": [{"index": 0, "message": message, "finish_reason": reason}],
            "usage": {"prompt_tokens": 11, "completion_tokens": 3, "total_tokens": 14},
        }

    def create_rate_limit_error(self):
        return (
            429,
            self._create_error("rate_limit_exceeded"),
            {"Retry-After": str(RETRY_AFTER_SECONDS)},
        )

    def create_invalid_key_error(self):
        return 401, self._create_error("invalid_api_key"), {}

    def create_invalid_request_error(self):
        return 400, self._create_error("invalid_value"), {}

    def _create_error(self, code):
        return {"error": {"message": f"No: {KEY}", "type": "error", "param": None, "code": code}}


class OpenAIResponses(OpenAIChat):
    normal_reason, truncation_reason, refusal_reason = None, "max_output_tokens", "content_filter"

    def create_client(self, url, **settings):
        return super().create_client(url, use_responses_api=True, **settings)

    def create_response(self, text, reason):
        status = "incomplete" if reason else "completed"
        content = [{"type": "output_text", "text": text, "annotations": []}]
        message = {"type": "message", "id": "msg_1", "role": "assistant", "content": content}
        return {
            "id": "resp_1",
            "object": "response",
            "created_at": 0,
            "model": "m",
            "status": status,
            "incomplete_details": {"reason": reason} if reason else None,
            "output": [message | {"status": status}],
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": {
                "input_tokens": 11,
                "input_tokens_details": {"cached_tokens": 0},
                "output_tokens": 3,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": 14,
            },
        }


class Azure(OpenAIChat):
    def create_client(self, url, **settings):
        from langchain_openai import AzureChatOpenAI

        connection_options = {
            "azure_endpoint": url,
            "azure_deployment": "m",
            "api_version": "2024-10-21",
        }
        return AzureChatOpenAI(
            **connection_options, base_url=None, api_key=KEY, max_retries=0, **settings
        )


class Anthropic:
    normal_reason, truncation_reason, refusal_reason = (
        "end_turn",
        "model_context_window_exceeded",
        "refusal",
    )

    def create_client(self, url, **settings):
        from langchain_anthropic import ChatAnthropic

        return ChatAnthropic(model="m", base_url=url, api_key=KEY, max_retries=0, **settings)

    def create_response(self, text, reason):
        return {
            "id": "msg_1",
            "type": "message",
            "role": "assistant",
            "model": "m",
            "content": [{"type": "text", "text": text}],
            "stop_reason": reason,
            "stop_sequence": None,
            "usage": {"input_tokens": 11, "output_tokens": 3},
        }

    def create_rate_limit_error(self):
        return (
            429,
            self._create_error("rate_limit_error"),
            {"retry-after": str(RETRY_AFTER_SECONDS)},
        )

    def create_invalid_key_error(self):
        return 401, self._create_error("authentication_error"), {}

    def create_invalid_request_error(self):
        return 400, self._create_error("invalid_request_error"), {}

    def _create_error(self, kind):
        return {"type": "error", "error": {"type": kind, "message": f"No: {KEY}"}}


class Gemini:
    normal_reason, truncation_reason, refusal_reason = "STOP", "MAX_TOKENS", "SAFETY"

    def create_client(self, url, **settings):
        from langchain_google_genai import ChatGoogleGenerativeAI

        connection_options = {"model": "gemini-2.5-flash", "base_url": url, "vertexai": False}
        return ChatGoogleGenerativeAI(**connection_options, api_key=KEY, max_retries=1, **settings)

    def create_response(self, text, reason):
        content = {"role": "model", "parts": [{"text": text}]}
        usage = {"promptTokenCount": 11, "candidatesTokenCount": 3, "totalTokenCount": 14}
        return {
            "candidates": [{"content": content, "finishReason": reason}],
            "usageMetadata": usage,
        }

    def create_rate_limit_error(self):
        return self._create_error(
            429, "RESOURCE_EXHAUSTED", "RetryInfo", retryDelay=f"{RETRY_AFTER_SECONDS}s"
        )

    def create_invalid_key_error(self):
        return self._create_error(400, "INVALID_ARGUMENT", "ErrorInfo", reason="API_KEY_INVALID")

    def create_invalid_request_error(self):
        return self._create_error(400, "INVALID_ARGUMENT", "BadRequest", fieldViolations=[])

    def _create_error(self, code, status, kind, **detail):
        details = [{"@type": f"type.googleapis.com/google.rpc.{kind}", **detail}]
        error = {"code": code, "message": f"No: {KEY}", "status": status, "details": details}
        return code, {"error": error}, {}


class Bedrock:
    normal_reason, truncation_reason, refusal_reason = "end_turn", "max_tokens", "content_filtered"

    def create_client(self, url, **settings):
        from botocore.config import Config
        from langchain_aws import ChatBedrockConverse

        return ChatBedrockConverse(
            model="amazon.nova-lite-v1:0",
            endpoint_url=url,
            region_name="us-east-1",
            aws_access_key_id="a-made-up-id",
            aws_secret_access_key=KEY,
            config=Config(retries={"total_max_attempts": 1}),
            **settings,
        )

    def create_response(self, text, reason):
        return {
            "output": {"message": {"role": "assistant", "content": [{"text": text}]}},
            "stopReason": reason,
            "usage": {"inputTokens": 11, "outputTokens": 3, "totalTokens": 14},
            "metrics": {"latencyMs": 1},
        }

    def create_rate_limit_error(self):
        return self._create_error(429, "ThrottlingException")

    def create_invalid_key_error(self):
        return self._create_error(403, "UnrecognizedClientException")

    def create_invalid_request_error(self):
        return self._create_error(400, "ValidationException")

    def _create_error(self, status, kind):
        return status, {"message": f"No: {KEY}"}, {"x-amzn-ErrorType": kind}


class Ollama:
    """It has no reason for a refusal, so that case is an ending that is neither normal nor cut."""

    normal_reason, truncation_reason, refusal_reason = "stop", "length", "unload"

    def create_client(self, url, **settings):
        from langchain_ollama import ChatOllama

        headers = {"Authorization": f"Bearer {KEY}"}
        return ChatOllama(model="m", base_url=url, client_kwargs={"headers": headers}, **settings)

    def create_response(self, text, reason):
        return {
            "model": "m",
            "message": {"role": "assistant", "content": text},
            "done": True,
            "done_reason": reason,
            "prompt_eval_count": 11,
            "eval_count": 3,
        }

    def create_rate_limit_error(self):
        return 429, {"error": "too many requests"}, {}

    def create_invalid_key_error(self):
        return 401, {"error": f"No: {KEY}"}, {}

    def create_invalid_request_error(self):
        return 400, {"error": "invalid options"}, {}


class LlamaIndexChat(OpenAIChat):
    class_name = "OpenAI"

    def create_client(self, url, **settings):
        from llama_index.llms import openai

        from llama_index_sala.models import as_langchain_llm

        connection_options = {
            "model": "gpt-4o-mini",
            "api_base": url,
            "api_key": KEY,
            "max_retries": 0,
        }
        return as_langchain_llm(getattr(openai, self.class_name)(**connection_options, **settings))


class LlamaIndexResponses(OpenAIResponses):
    class_name = "OpenAIResponses"
    create_client = LlamaIndexChat.create_client


PROVIDERS = {
    type(provider).__name__: provider
    for provider in (
        *(OpenAIChat(), OpenAIResponses(), Azure(), Anthropic(), Gemini(), Bedrock(), Ollama()),
        *(LlamaIndexChat(), LlamaIndexResponses()),
    )
}


class Server(ThreadingHTTPServer):
    """Gives its responses in turn, and then repeats the last.

    Attributes:
        responses: Each a JSON body, an event stream as bytes, a (status, body, headers), None to
            stall, or a function from the request's body to one of these.
        requests: The time and the body of each.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.responses, self.requests = [], []
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((time.monotonic(), body))
        responses = self.server.responses
        response = responses.pop(0) if len(responses) > 1 else responses[0]
        response = response(body) if callable(response) else response
        if response is None:
            self.server.closing.wait()
            return
        status, body, headers = response if isinstance(response, tuple) else (200, response, {})
        is_stream = isinstance(body, bytes)
        text = body if is_stream else json.dumps(body).encode()
        content_type = "text/event-stream" if is_stream else "application/json"
        defaults = {"Content-Type": content_type, "Content-Length": str(len(text))}
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in (defaults | headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(text)

    def log_message(self, *_):
        pass
