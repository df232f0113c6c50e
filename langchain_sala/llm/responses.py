"""Extract a model's answer from its output, without thinking or an echo of the prompt."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import BaseMessage, get_buffer_string

from langchain_sala.errors import ReplyError
from langchain_sala.examples.messages import extract_text
from langchain_sala.llm.finish_reasons import read_finish_reason
from langchain_sala.llm.usage import estimate_tokens

TRUNCATED = "\ufffc"
"""A placeholder for the missing end of a response that reached the token limit."""
TRUNCATION_REASON = "the response was cut off at the token limit"

_THINKING_TAG = r"(?:\w+:)?(?:think|thinking|thought|reasoning)"
_THINKING_END = re.compile(rf"</{_THINKING_TAG}>|\[/THINK\]|<\|channel\|>final<\|message\|>", re.I)
_THINKING_START = re.compile(rf"<{_THINKING_TAG}>|\[THINK\]", re.I)
_ROLE_MARKERS = re.compile(
    r"(?:\s|<\|[^|>]*\|>|<｜[^｜>]*｜>|</?s>|<\w+_of_turn>|\[/INST\]|(?:assistant|model)\b:?|AI:)*"
)
_MESSAGE_START = re.compile(r"(?:^|[|｜s]>|\[INST\]|\b(?:user|human):?)\s*\Z", re.I)
_NEXT_MESSAGE = re.compile(r"\n(?:Human|User|System):|<\|im_(?:start|end)\|>|<\|eot_id\|>")
_CODE_FENCE = re.compile(r"```(?:[\w+-]*[ \t]*\n)?")

_VERDICT_TAG = re.compile(r"<\s*([01])\s*>")
_VERDICT_WORD = re.compile(
    r"\W*(?:(?:answer|verdict|output|duplicate)\W*)?((?:yes|no|true|false)\b|[01](?=[^\w\n]*$))",
    re.I | re.M,
)


@dataclass(frozen=True)
class Response:
    """A model's response to one call. Evaluations store these fields by name.

    Attributes:
        markdown: `raw` without thinking or an echo of the prompt.
        text: `markdown` without code fences.
        cut_off: The response was truncated at the token limit.
        tool_calls: The model's native calls, each with its name, args and id.
        fault: Why the response is unusable, such as a refusal. `text` is then empty.
        cached_input_tokens: How many of `input_tokens` the provider read from its prompt cache.
    """

    raw: str
    text: str
    cut_off: bool
    input_tokens: int
    output_tokens: int
    tokens_estimated: bool
    seconds: float
    tool_calls: list[dict[str, Any]] = field(default_factory=list)
    fault: str | None = None
    markdown: str = ""
    cached_input_tokens: int = 0


def read_response(output: Any, prompt: Sequence[BaseMessage], seconds: float) -> Response:
    """Convert a model's `output` for `prompt`, a message or a string, to a `Response`."""
    raw, markdown = extract_text(output), ""
    is_truncated, error_reason = read_finish_reason(getattr(output, "response_metadata", {}))
    if refusal := _find_refusal(output):
        raw, error_reason = raw or refusal, "the response is a refusal"
    if error_reason is None:
        try:
            markdown = _extract_answer(raw, prompt)
        except ReplyError as error:
            error_reason = str(error)
    reported_usage = getattr(output, "usage_metadata", None)
    usage = reported_usage or _estimate_usage(raw, prompt)
    return Response(
        raw=raw,
        text=_CODE_FENCE.sub("\n", markdown).strip(),
        cut_off=is_truncated,
        input_tokens=usage["input_tokens"],
        output_tokens=usage["output_tokens"],
        tokens_estimated=not reported_usage,
        seconds=round(seconds, 3),
        tool_calls=[] if error_reason else list(map(dict, getattr(output, "tool_calls", ()))),
        fault=error_reason,
        markdown=markdown,
        cached_input_tokens=(usage.get("input_token_details") or {}).get("cache_read") or 0,
    )


def mark_truncated(text: str) -> str:
    """Replace the last line, which may be incomplete, with `TRUNCATED`."""
    return f"{text.rpartition('\n')[0]}\n{TRUNCATED}"


def read_verdict(text: str) -> bool:
    """Return True for `<1>` or yes, and False for `<0>` or no."""
    tags = set(_VERDICT_TAG.findall(text.partition("\n")[0]) or _VERDICT_TAG.findall(text))
    if len(tags) > 1:
        raise ReplyError("the response contains both <1> and <0>", text)
    if tags:
        return tags == {"1"}
    if match := _VERDICT_WORD.match(text):
        return match[1].lower() in ("yes", "true", "1")
    raise ReplyError("the response contains neither <1> nor <0>", text)


def _estimate_usage(raw: str, prompt: Sequence[BaseMessage]) -> dict[str, Any]:
    prompt_text = get_buffer_string(prompt)
    generated_text = raw.rpartition(prompt[-1].text or prompt_text)[2] if prompt else raw
    return {
        "input_tokens": estimate_tokens(prompt_text),
        "output_tokens": estimate_tokens(generated_text),
    }


def _find_refusal(output: Any) -> str | None:
    """OpenAI reports a refusal in its own field, or in the Responses API as a content block."""
    content = getattr(output, "content", None)
    blocks = content if isinstance(content, list) else []
    for fields in (getattr(output, "additional_kwargs", {}), *blocks):
        if isinstance(fields, dict) and fields.get("refusal"):
            return str(fields["refusal"])
    return None


def _extract_answer(raw: str, prompt: Sequence[BaseMessage]) -> str:
    text = _THINKING_END.split(_remove_echo(raw, prompt))[-1]
    answer, *unfinished_thinking = _THINKING_START.split(text, maxsplit=1)
    if unfinished_thinking and not answer.strip():
        raise ReplyError("the response ends inside its thinking block", text)
    return _NEXT_MESSAGE.split(answer, maxsplit=1)[0].strip()


def _remove_echo(text: str, prompt: Sequence[BaseMessage]) -> str:
    """Remove an echo of the prompt, whose sample answers would be read as the response."""
    requests = [message.text.strip() for message in prompt if message.type != "ai"]
    if not (requests := list(filter(None, requests))):
        return text
    prefix, first_request, _ = text.partition(requests[0][:80])
    # A response may quote a question, as in `search("...")`, but not at the start of a message.
    is_echo = first_request and (prompt[0].type == "system" or _MESSAGE_START.search(prefix[-40:]))
    if not (is_echo or text.lstrip().startswith(requests[-1])):
        return text
    end = 0
    for request in requests[:-1]:
        if (start := text.find(request, end)) >= 0:
            end = start + len(request)
    if (start := text.find(requests[-1], end)) < 0:
        raise ReplyError("the response only repeats part of the prompt", text)
    return _ROLE_MARKERS.sub("", text[start + len(requests[-1]) :], count=1)
