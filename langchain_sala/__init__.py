"""Select few-shot examples by how a question is solved."""

# Lazy, so that a command imports only the modules that it runs.
lazy from langchain_sala.chains.induce import create_induction_chain
lazy from langchain_sala.chains.judge import create_judge_chain, distinct_by_name
lazy from langchain_sala.chains.parse import create_parse_chain
lazy from langchain_sala.demo import demo_examples
lazy from langchain_sala.errors import (
    BuildError,
    InputError,
    MissingExtraError,
    ReplyError,
    SALAError,
    StoreError,
)
lazy from langchain_sala.examples.files import read_examples
lazy from langchain_sala.operations.catalogue import Catalogue
lazy from langchain_sala.operations.operation import Operation
lazy from langchain_sala.ranking.explanation import Explanation, Match
lazy from langchain_sala.selector import SALAExampleSelector

__all__ = [
    "BuildError",
    "Catalogue",
    "Explanation",
    "InputError",
    "Match",
    "MissingExtraError",
    "Operation",
    "ReplyError",
    "SALAError",
    "SALAExampleSelector",
    "StoreError",
    "create_induction_chain",
    "create_judge_chain",
    "create_parse_chain",
    "demo_examples",
    "distinct_by_name",
    "read_examples",
]
