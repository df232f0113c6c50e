"""The selectors that SALA is compared with. Each is a LangChain `BaseExampleSelector`."""

from langchain_sala.evaluation.baselines.dense import DPPSelector, TopKSelector
from langchain_sala.evaluation.baselines.epr import EPRSelector
from langchain_sala.evaluation.baselines.lexical import (
    BM25Selector,
    RandomSelector,
    ZeroShotSelector,
)
from langchain_sala.evaluation.baselines.lms3 import LMS3Selector
from langchain_sala.evaluation.baselines.prefix import PrefixSelector
from langchain_sala.evaluation.baselines.set_bsr import SetBSRSelector
from langchain_sala.evaluation.baselines.skills import SkillKNNSelector

__all__ = [
    "BM25Selector",
    "DPPSelector",
    "EPRSelector",
    "LMS3Selector",
    "PrefixSelector",
    "RandomSelector",
    "SetBSRSelector",
    "SkillKNNSelector",
    "TopKSelector",
    "ZeroShotSelector",
]
