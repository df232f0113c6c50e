"""Show a selection in LangChain's traces, and keep its LLM calls out of the user's streams.

LangChain's callback modules are slow to import, so they load only when a handler may exist.
"""

import os
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

lazy from langchain_core.callbacks import CallbackManager
lazy from langchain_core.runnables.config import (
    RunnableConfig,
    ensure_config,
    get_async_callback_manager_for_config,
    get_callback_manager_for_config,
    patch_config,
    var_child_runnable_config,
)
lazy from langsmith.utils import tracing_is_enabled

SPAN_NAME = "select_examples"

_CONFIG_MODULE = "langchain_core.runnables.config"
_GLOBAL_HANDLERS_MODULE = "langchain_core.tracers.context"
_LANGSMITH_RUNS_MODULE = "langsmith.run_trees"


def run_in_span[T](
    question: str, function: Callable[[], T], summarize: Callable[[T], dict[str, Any]]
) -> T:
    """Run `function` as a child of the current run. `summarize` returns the span's outputs."""
    if not _has_handlers():
        return function()
    config = ensure_config()
    manager = get_callback_manager_for_config(config)
    span = manager.on_chain_start(None, {"question": question}, name=SPAN_NAME)
    try:
        with _set_current_config(patch_config(config, callbacks=span.get_child())):
            result = function()
    except BaseException as error:
        span.on_chain_error(error)
        raise
    span.on_chain_end(summarize(result))
    return result


async def arun_in_span[T](
    question: str, function: Callable[[], Awaitable[T]], summarize: Callable[[T], dict[str, Any]]
) -> T:
    if not _has_handlers():
        return await function()
    config = ensure_config()
    manager = get_async_callback_manager_for_config(config)
    span = await manager.on_chain_start(None, {"question": question}, name=SPAN_NAME)
    try:
        with _set_current_config(patch_config(config, callbacks=span.get_child())):
            result = await function()
    except BaseException as error:
        await span.on_chain_error(error)
        raise
    await span.on_chain_end(summarize(result))
    return result


@contextmanager
def suppress_streaming(config: RunnableConfig | None = None) -> Iterator[RunnableConfig]:
    """Let runs in the block reach tracers, but not `astream_events`, `astream_log` or LangGraph."""
    if _CONFIG_MODULE not in sys.modules:  # nothing can be streaming
        yield {}
        return
    config = ensure_config(config)
    config["tags"] = list(dict.fromkeys([*config["tags"], "nostream"]))
    if isinstance(callbacks := config.get("callbacks"), list):
        config["callbacks"] = _remove_stream_handlers(callbacks)
    elif callbacks is not None:
        config["callbacks"] = manager = callbacks.copy()
        manager.handlers = _remove_stream_handlers(manager.handlers)
        manager.inheritable_handlers = _remove_stream_handlers(manager.inheritable_handlers)
    # Passing `config` is not enough: a bound Runnable merges the current run's handlers back in.
    with _set_current_config(config):
        yield config


def _remove_stream_handlers(handlers: list[Any]) -> list[Any]:
    return [handler for handler in handlers if not hasattr(handler, "tap_output_aiter")]


@contextmanager
def _set_current_config(config: RunnableConfig) -> Iterator[None]:
    with var_child_runnable_config.set(config):
        yield


def _has_handlers() -> bool:
    """Return whether any callback handler would receive a span."""
    if _CONFIG_MODULE in sys.modules:
        callbacks = (var_child_runnable_config.get() or {}).get("callbacks")
        if callbacks is not None:  # a run's own manager already includes the global handlers
            return bool(getattr(callbacks, "handlers", callbacks))
    # Nothing can have been configured through a module that has not been imported.
    if _GLOBAL_HANDLERS_MODULE in sys.modules:
        return bool(CallbackManager.configure().handlers)
    if _LANGSMITH_RUNS_MODULE in sys.modules:
        return bool(tracing_is_enabled())
    return _is_tracing_in_environment()


@cache  # LangSmith also reads these variables only once
def _is_tracing_in_environment() -> bool:
    return any(
        os.environ.get(f"{prefix}_{suffix}") == "true"
        for prefix in ("LANGSMITH", "LANGCHAIN")
        for suffix in ("TRACING", "TRACING_V2")
    )
