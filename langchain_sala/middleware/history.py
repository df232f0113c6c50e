"""Insert examples into a thread so that each model request begins with the previous one.

The agent's state never contains an example's text. Each model response instead gets a `Receipt`,
from which any worker can insert the same examples into the same messages again. Receipts are in
the messages' metadata, so they also survive in a history that the caller keeps.
"""

import zlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from langchain_core.messages import AnyMessage, BaseMessage

_METADATA_KEY = "sala"
_THINKING_BLOCK_TYPES = {"thinking", "redacted_thinking", "reasoning_content"}


class Receipt(NamedTuple):
    """What one middleware added to the request that a response answers.

    Attributes:
        example_ids: The examples selected for the turn, including those sent in an earlier turn.
        checksum: Identifies all the insertions in the request.
    """

    example_ids: list[str]
    checksum: int


def read_receipt(message: BaseMessage, receipt_key: str) -> Receipt | None:
    """Return the receipt under `receipt_key` in `message`, if it is well-formed."""
    try:
        fields = message.response_metadata[_METADATA_KEY][receipt_key]
        return Receipt(list(map(str, fields["example_ids"])), fields["checksum"])
    except KeyError, TypeError:
        return None


def attach_receipt[M: BaseMessage](message: M, receipt_key: str, receipt: Receipt) -> M:
    """Return a copy of `message` that has `receipt` beside those of any other middleware."""
    metadata = message.response_metadata
    receipts = {**metadata.get(_METADATA_KEY, {}), receipt_key: receipt._asdict()}
    return message.model_copy(update={"response_metadata": {**metadata, _METADATA_KEY: receipts}})


def list_example_ids(message: BaseMessage) -> list[str]:
    """Return the distinct example ids of all the receipts in `message`."""
    receipts = message.response_metadata.get(_METADATA_KEY, {}).values()
    return list(dict.fromkeys(id_ for fields in receipts for id_ in fields["example_ids"]))


class History:
    """The messages of a model request, with the receipts of one middleware.

    Attributes:
        example_ids: The ids in all the receipts, which earlier requests contained.
    """

    def __init__(self, messages: Sequence[AnyMessage], receipt_key: str) -> None:
        self._messages = messages
        # By message index: a response's checksum, and the ids up to the next human message.
        self._checksums: dict[int, int | None] = {}
        self._ids_by_index: dict[int, list[str]] = {}
        ids: list[str] = []
        for index, message in enumerate(messages):
            if message.type == "human":
                ids = self._ids_by_index[index] = []
            elif message.type == "ai":
                receipt = read_receipt(message, receipt_key)
                self._checksums[index] = receipt.checksum if receipt else None
                ids += receipt.example_ids if receipt else ()
        self.example_ids = set[str]().union(*self._ids_by_index.values())

    def insert_examples(
        self, turn_ids: Sequence[str], texts: Mapping[str, str], introduction: str
    ) -> tuple[list[AnyMessage], Receipt]:
        """Return the messages to send, and the receipt for their response.

        Examples go into a user message, never the system prompt, because they can quote users
        and tools.

        Args:
            turn_ids: The examples of the current turn.
            texts: The text of each example that may be sent, by id. Other ids are skipped.
            introduction: Precedes the examples in each message that gets some.
        """
        messages, unsent_texts, checksum = list(self._messages), dict(texts), 0
        last_human_index = max(self._ids_by_index, default=None)
        for index, message in enumerate(self._messages):
            if index in self._ids_by_index:
                ids = [*self._ids_by_index[index], *(turn_ids if index == last_human_index else ())]
                if new_texts := {id_: unsent_texts.pop(id_) for id_ in ids if id_ in unsent_texts}:
                    text = "\n\n".join([introduction, *new_texts.values()]).strip()
                    messages[index] = _prepend_text(message, text)
                    # Only the text's length is hashed, so that a checkpoint reveals none of it.
                    summary = f"{introduction}{''.join(new_texts)}{len(text)}"
                    checksum = zlib.crc32(summary.encode(), checksum)
            elif self._checksums.get(index, checksum) != checksum:
                messages[index] = _unbind_from_prefix(message)
        return messages, Receipt(list(turn_ids), checksum)


def _prepend_text[M: BaseMessage](message: M, text: str) -> M:
    if isinstance(message.content, str):
        return message.model_copy(update={"content": f"{text}\n\n{message.content}"})
    blocks = [{"type": "text", "text": text}, *message.content]
    return message.model_copy(update={"content": blocks})


def _unbind_from_prefix[M: BaseMessage](message: M) -> M:
    """Return a copy of a response without the parts that depend on its original request.

    Claude rejects a thinking block whose prefix has changed. With `use_previous_response_id`,
    OpenAI would continue from the stored request, which still contains a deleted example.
    """
    content = message.content
    if isinstance(content, list):
        content = [block for block in content if not _is_thinking_block(block)]
    metadata = {key: value for key, value in message.response_metadata.items() if key != "id"}
    return message.model_copy(update={"content": content, "response_metadata": metadata})


def _is_thinking_block(block: Any) -> bool:
    """Return whether `block` is signed thinking, in a provider's format or LangChain's own."""
    match block:
        case {"type": "non_standard", "value": provider_block}:
            return _is_thinking_block(provider_block)
        case {"type": "reasoning", "extras": {"signature": _}}:
            return True
        case {"type": block_type}:
            return block_type in _THINKING_BLOCK_TYPES
    return False
