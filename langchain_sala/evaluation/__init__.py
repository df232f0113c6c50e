"""Compare selectors on your own data and model, and check a pool for wrong examples."""

lazy from langchain_sala.evaluation.benchmarks import load_benchmark
lazy from langchain_sala.evaluation.checking.check import check_pool
lazy from langchain_sala.evaluation.checking.report import CheckReport, Finding
lazy from langchain_sala.evaluation.dataset import Query
lazy from langchain_sala.evaluation.judges import judge_chain
lazy from langchain_sala.evaluation.paper import run_paper
lazy from langchain_sala.evaluation.report import Report
lazy from langchain_sala.evaluation.results import SelectorResult
lazy from langchain_sala.evaluation.run import evaluate
lazy from langchain_sala.evaluation.tables import as_markdown

__all__ = [
    "CheckReport",
    "Finding",
    "Query",
    "Report",
    "SelectorResult",
    "as_markdown",
    "check_pool",
    "evaluate",
    "judge_chain",
    "load_benchmark",
    "run_paper",
]
