"""A chat model that runs a Hugging Face model in this process.

Concurrent requests share forward passes (continuous batching). Their unprocessed tokens are packed
into one row, and each request attends only to its own KV cache. Nothing is padded, requests join
and leave at any step, and a recent request's prompt prefix is reused. On a CPU, transformers' own
`generate` and `generate_batch` take from 1.3 to 4 times as long.
"""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import accumulate, takewhile
from typing import Any, ClassVar

from langchain_core.callbacks import CallbackManagerForLLMRun
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, convert_to_openai_messages
from langchain_core.outputs import ChatGeneration, ChatResult
from pydantic import Field
lazy import torch

from langchain_sala.concurrency import forks
from langchain_sala.concurrency.locks import Lock
from langchain_sala.errors import InputError, import_extra
from langchain_sala.llm.model import merge_system_messages

# These use only plain causal attention. Other models use `generate`, one request at a time.
_PACKABLE_MODEL_TYPES = {"llama", "mistral", "qwen2", "qwen3"}
_MAX_RUNNING_REQUESTS = 16
_MAX_TOKENS_PER_STEP = 256
_MAX_CACHED_PROMPTS = 4
_LOAD_LOCK = Lock()


@dataclass(eq=False)
class _Request:
    prompt: list[int]
    max_tokens: int
    stop: list[str]
    temperature: float
    output_tokens: list[int] = field(default_factory=list)
    processed_count: int = 0
    kv_cache: dict[int, Any] = field(default_factory=dict)  # by layer: keys and values, stacked
    finish_reason: Future[str] = field(default_factory=Future)

    def get_pending_tokens(self) -> list[int]:
        return self.output_tokens[-1:] or self.prompt[self.processed_count :]

    def reuse_longest_prefix(self, others: list[_Request]) -> None:
        for other in others:
            # The last token is always processed, because its logits start the response.
            pairs = zip(self.prompt[:-1], other.prompt[: other.processed_count], strict=False)
            prefix_length = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
            if prefix_length > self.processed_count:
                self.processed_count = prefix_length
                self.kv_cache = {
                    layer: states[:, :, :, :prefix_length]
                    for layer, states in other.kv_cache.items()
                }

    def update_kv_cache(self, layer: int, key: Any, value: Any) -> Any:
        """Append the pending tokens' keys and values, and return all so far."""
        end = self.processed_count + key.shape[2]
        kv_cache = self.kv_cache.get(layer)
        # A shared prefix has no spare capacity, so it is copied before it is extended.
        if kv_cache is None or kv_cache.shape[3] < end:
            resized = key.new_empty(2, 1, key.shape[1], end + 64, key.shape[3])
            if kv_cache is not None:
                resized[:, :, :, : self.processed_count] = kv_cache[:, :, :, : self.processed_count]
            kv_cache = self.kv_cache[layer] = resized
        kv_cache[0, :, :, self.processed_count : end] = key
        kv_cache[1, :, :, self.processed_count : end] = value
        return kv_cache[:, :, :, :end]


def _attend_within_requests(
    module: Any,
    query: Any,
    key: Any,
    value: Any,
    mask: Any,
    *,
    requests: list[_Request],
    **options: Any,
) -> tuple[Any, None]:
    sizes = [len(request.get_pending_tokens()) for request in requests]
    parts = (states.split(sizes, dim=2) for states in (query, key, value))
    outputs = []
    for request, size, queries, new_keys, new_values in zip(requests, sizes, *parts, strict=True):
        keys, values = request.update_kv_cache(module.layer_idx, new_keys, new_values)
        if size == 1 and query.is_cpu:  # torch's half-precision kernel is far slower for one token
            queries, keys, values = queries.float(), keys.float(), values.float()
        attention_mask = None
        if request.processed_count and size > 1:
            attention_mask = keys.new_ones(
                size, request.processed_count + size, dtype=torch.bool
            ).tril(request.processed_count)
        outputs.append(
            torch.nn.functional.scaled_dot_product_attention(
                queries,
                keys,
                values,
                attn_mask=attention_mask,
                is_causal=not request.processed_count,
                scale=options["scaling"],
                enable_gqa=True,
            ).transpose(1, 2)
        )
    return torch.cat(outputs, dim=1).to(query.dtype), None


def choose_device(torch: Any) -> tuple[str, str]:
    """Return the GPU if there is one, and the fastest dtype that the device supports."""
    if torch.cuda.is_available():
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
        return "cuda", "bfloat16" if is_native else "float16"
    if torch.backends.mps.is_available():
        return "mps", "bfloat16" if torch.backends.mps.is_macos_or_newer(14, 0) else "float16"
    # Emulated bfloat16 is several times slower than float32.
    instructions = torch.cpu.get_capabilities()
    is_native = any(instructions.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))
    return "cpu", "bfloat16" if is_native else "float32"


def load_causal_model(name: str, dtype: str | None = None) -> tuple[Any, Any]:
    """Load a tokenizer and its model, by default in the dtype that suits the device."""
    device, fastest = choose_device(import_extra("torch", "huggingface"))
    transformers = import_extra("transformers", "huggingface")
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        network = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=dtype or fastest)
    except (OSError, ValueError, ImportError) as error:
        raise InputError(f"Cannot load model={name!r}: {error}") from error
    return tokenizer, network.to(device).eval()


class _Engine:
    """One loaded model, and the one thread that runs it."""

    def __init__(self, name: str, dtype: str | None) -> None:
        self.tokenizer, self.network = load_causal_model(name, dtype)
        config = self.network.config
        self.max_positions: int | None = getattr(config, "max_position_embeddings", None)
        eos_ids = self.network.generation_config.eos_token_id
        self._eos_token_ids = {
            self.tokenizer.eos_token_id,
            *(eos_ids if isinstance(eos_ids, list) else [eos_ids]),
        }
        self._is_packable = config.model_type in _PACKABLE_MODEL_TYPES and not getattr(
            config, "sliding_window", None
        )
        if self._is_packable:
            interface = import_extra("transformers", "huggingface").AttentionInterface
            interface.register("within_requests", _attend_within_requests)
            self.network.set_attn_implementation("within_requests")
        self._start_worker()
        forks.register_after_fork(self._start_worker)

    def _start_worker(self) -> None:
        self._waiting: deque[_Request] = deque()
        self._recent: deque[_Request] = deque(maxlen=_MAX_CACHED_PROMPTS)
        self._worker = ThreadPoolExecutor(1, "local-model")

    def complete(self, request: _Request) -> str:
        """Generate the request's response, and return its finish reason."""
        if not self._is_packable:
            return self._worker.submit(self._generate_alone, request).result()
        self._waiting.append(request)
        self._worker.submit(self._run_until_idle)
        return request.finish_reason.result()

    def decode_output(self, request: _Request) -> str:
        return str(self.tokenizer.decode(request.output_tokens, skip_special_tokens=True))

    def _generate_alone(self, request: _Request) -> str:
        prompt = torch.tensor([request.prompt], device=self.network.device)
        tokens = self.network.generate(
            prompt,
            attention_mask=torch.ones_like(prompt),
            max_new_tokens=request.max_tokens,
            do_sample=bool(request.temperature),
            temperature=request.temperature or None,
            stop_strings=request.stop or None,
            tokenizer=self.tokenizer,
        )
        request.output_tokens = tokens[0, len(request.prompt) :].tolist()
        return self._get_finish_reason(request) or "stop"

    def _run_until_idle(self) -> None:
        running: list[_Request] = []
        while running or self._waiting:
            try:
                self._admit_requests(running)
                self._run_forward_pass(running)
                reasons = [self._get_finish_reason(request) for request in running]
            except Exception as error:
                reasons = []
                self._recent.clear()
                while running:
                    running.pop().finish_reason.set_exception(error)
            for request, reason in zip(list(running), reasons, strict=True):
                if reason:
                    running.remove(request)
                    self._recent.append(request)
                    request.finish_reason.set_result(reason)

    def _admit_requests(self, running: list[_Request]) -> None:
        token_count = 0
        while (
            self._waiting
            and len(running) < _MAX_RUNNING_REQUESTS
            and token_count < _MAX_TOKENS_PER_STEP
        ):
            request = self._waiting.popleft()
            running.append(request)
            request.reuse_longest_prefix([*self._recent, *running[:-1]])
            token_count += len(request.get_pending_tokens())

    def _run_forward_pass(self, requests: list[_Request]) -> None:
        pending_tokens = [request.get_pending_tokens() for request in requests]
        sizes = [len(tokens) for tokens in pending_tokens]
        positions = [
            request.processed_count + offset
            for request in requests
            for offset in range(len(request.get_pending_tokens()))
        ]
        device = self.network.device
        with torch.inference_mode():
            logits = self.network(
                torch.tensor(
                    [[token for tokens in pending_tokens for token in tokens]], device=device
                ),
                position_ids=torch.tensor([positions], device=device),
                logits_to_keep=torch.tensor(list(accumulate(sizes)), device=device) - 1,
                use_cache=False,
                requests=requests,
            ).logits[0]
        for request, size, scores in zip(requests, sizes, logits.float(), strict=True):
            request.processed_count += size
            if request.temperature:
                request.output_tokens.append(
                    int((scores / request.temperature).softmax(0).multinomial(1))
                )
            else:
                request.output_tokens.append(int(scores.argmax()))

    def _get_finish_reason(self, request: _Request) -> str | None:
        if request.output_tokens[-1] in self._eos_token_ids or any(
            stop in self.decode_output(request) for stop in request.stop
        ):
            return "stop"
        return "length" if len(request.output_tokens) >= request.max_tokens else None


_get_shared_engine = cache(_Engine)


class LocalChatModel(BaseChatModel):
    """A Hugging Face causal language model, run in this process.

    It loads on first use, and instances of one model share its weights. Call it from several
    threads, or through `batch`, and the responses are generated in one batch.
    """

    runs_in_process: ClassVar[bool] = True

    model: str
    """Its name on the Hugging Face Hub, or a directory."""
    max_new_tokens: int = Field(default=512, ge=1)
    temperature: float = Field(default=0.0, ge=0)
    """0 always selects the most probable token."""
    dtype: str | None = None
    """By default `bfloat16` where the device supports it, else `float16` on a GPU or `float32`."""

    def model_post_init(self, context: Any, /) -> None:
        super().model_post_init(context)
        import_extra("torch", "huggingface")
        import_extra("transformers", "huggingface")

    @property
    def _llm_type(self) -> str:
        return "local-transformers"

    @property
    def _identifying_params(self) -> dict[str, Any]:
        return self.model_dump(include={"model", "max_new_tokens", "temperature", "dtype"})

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: CallbackManagerForLLMRun | None = None,
        **kwargs: Any,
    ) -> ChatResult:
        with _LOAD_LOCK:
            engine = _get_shared_engine(self.model, self.dtype)
            prompt = self._tokenize(engine.tokenizer, messages)
        max_tokens = kwargs.get("max_new_tokens") or kwargs.get("max_tokens") or self.max_new_tokens
        if engine.max_positions:
            if len(prompt) >= engine.max_positions:
                raise InputError(
                    f"The prompt has {len(prompt):,} tokens, but {self.model} accepts at most "
                    f"{engine.max_positions:,}."
                )
            max_tokens = min(max_tokens, engine.max_positions - len(prompt))
        stops = [text for text in stop or () if text]
        request = _Request(prompt, max_tokens, stops, kwargs.get("temperature", self.temperature))
        reason = engine.complete(request)
        text = engine.decode_output(request)
        response = AIMessage(
            text[: min((text.index(end) for end in stops if end in text), default=None)],
            response_metadata={"finish_reason": reason, "model_name": self.model},
            usage_metadata={
                "input_tokens": len(prompt),
                "output_tokens": len(request.output_tokens),
                "total_tokens": len(prompt) + len(request.output_tokens),
            },
        )
        return ChatResult(generations=[ChatGeneration(message=response)])

    @staticmethod
    def _tokenize(tokenizer: Any, messages: list[BaseMessage]) -> list[int]:
        if not tokenizer.chat_template:
            return list(tokenizer("\n\n".join(message.text for message in messages)).input_ids)
        render = partial(
            tokenizer.apply_chat_template, add_generation_prompt=True, return_dict=False
        )
        try:
            return list(render(convert_to_openai_messages(messages)))
        except import_extra("jinja2", "huggingface").TemplateError:  # Gemma 2 has no system role
            return list(render(convert_to_openai_messages(merge_system_messages(messages))))
