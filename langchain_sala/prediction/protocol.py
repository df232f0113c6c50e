"""The interface of a parser: an LLM or a function that states a question's steps, or a draft."""

from dataclasses import dataclass
from typing import Protocol

from langchain_sala.operations.catalogue import Catalogue
from langchain_sala.operations.operation import Steps
from langchain_sala.prediction.fitted.vocabulary import SolvedQuestion
from langchain_sala.ranking.explanation import ParserName
from langchain_sala.settings import Settings


@dataclass(frozen=True)
class ParserResult:
    """What a parser adds to the fitted model's prediction. The default adds nothing.

    Attributes:
        steps: The explicit steps, if the parser gave any.
        draft: The attempt at the solution that `steps` were read from, if there was one.
        fallback: Why the chosen parser gave nothing, if so.
    """

    parser: ParserName = "local"
    steps: Steps = ()
    draft: SolvedQuestion | None = None
    fallback: str | None = None


class Request(Protocol):
    """A question, and what a parser may know of the pool. No lock is held while a parser runs."""

    @property
    def question(self) -> str: ...

    @property
    def settings(self) -> Settings: ...

    @property
    def catalogue(self) -> Catalogue:
        """The steps to choose from."""

    def predict_sequences(self) -> list[tuple[Steps, float]]:
        """Return the fitted model's likeliest sequences, each with its probability."""

    def select_text_pairs(self) -> list[tuple[str, str]]:
        """Return the question and answer of each example that is selected with no parser."""

    def read_draft(self, draft: object) -> ParserResult: ...


class Parser(Protocol):
    def parse(self, request: Request) -> ParserResult: ...

    async def aparse(self, request: Request) -> ParserResult: ...
