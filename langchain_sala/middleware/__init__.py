"""Middleware that gives LangChain's `create_agent` few-shot examples and memories."""

from langchain_sala.errors import import_extra

import_extra("langchain.agents", "agents")

from langchain_sala.examples.owners import USER_KEY  # noqa: E402
from langchain_sala.middleware.few_shot import SALAFewShotMiddleware  # noqa: E402
from langchain_sala.middleware.memory import INTRODUCTION, SALAMemoryMiddleware  # noqa: E402

__all__ = ["INTRODUCTION", "USER_KEY", "SALAFewShotMiddleware", "SALAMemoryMiddleware"]
