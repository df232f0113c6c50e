"""The built-in selectors by name, and how each is built on a pool."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from importlib.util import find_spec
from typing import Any, Literal, NamedTuple

from langchain_core.embeddings import Embeddings
from langchain_core.example_selectors import BaseExampleSelector

from langchain_sala.chains.encoder import MeanPooledEmbeddings
from langchain_sala.errors import InputError, import_extra
from langchain_sala.evaluation import baselines
from langchain_sala.evaluation.recording import RecordedModel
from langchain_sala.examples.entry import Example
from langchain_sala.examples.keys import Keys
from langchain_sala.examples.values import copy_example
from langchain_sala.llm.workers import Workers
from langchain_sala.operations.catalogue import DEFAULT_ENCODER
from langchain_sala.selector import SALAExampleSelector

MINILM = "sentence-transformers/all-MiniLM-L6-v2"

type SelectorSpec = str | BaseExampleSelector | Callable[..., BaseExampleSelector]
"""A built-in selector's name, a selector, or a function from a pool to a selector."""
type Requirement = Literal["steps", "encoder", "torch", "llm", "local_model"]


class _CachedEmbeddings(Embeddings):
    """Embeds each example once, however many folds and selectors contain it."""

    def __init__(self, embeddings: Embeddings) -> None:
        self._embeddings = embeddings
        self._vectors: dict[str, list[float]] = {}

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        if missing := [text for text in dict.fromkeys(texts) if text not in self._vectors]:
            vectors = self._embeddings.embed_documents(missing)
            self._vectors.update(zip(missing, vectors, strict=True))
        return [self._vectors[text] for text in texts]

    def embed_query(self, text: str) -> list[float]:
        return self._embeddings.embed_query(text)


@dataclass(frozen=True)
class Resources:
    """What the built-in selectors are built from, apart from a pool.

    Attributes:
        sizes: The values of k to run, in ascending order.
    """

    keys: Keys
    sizes: tuple[int, ...]
    embeddings: Embeddings | None
    parser_llm: RecordedModel | None
    skill_llm: RecordedModel | None
    local_model: str | None
    epr_examples: int | None
    workers: Workers

    @cached_property
    def encoder(self) -> Embeddings:
        return _CachedEmbeddings(self.embeddings or MeanPooledEmbeddings())

    @cached_property
    def minilm_model(self) -> MeanPooledEmbeddings:
        return MeanPooledEmbeddings(MINILM)

    @cached_property
    def minilm(self) -> Embeddings:
        return _CachedEmbeddings(self.minilm_model)


@dataclass
class SelectorBuilder:
    """Builds the built-in selectors on one pool, and shares the paper method's builds."""

    pool: list[Example]
    resources: Resources
    _paper_selectors: dict[bool, SALAExampleSelector] = field(default_factory=dict)

    def build_baseline(
        self, selector_class: Callable[..., BaseExampleSelector], *arguments: Any, **options: Any
    ) -> BaseExampleSelector:
        return selector_class(self.pool, *arguments, **self._common_options, **options)

    def build_sala(self, **options: Any) -> SALAExampleSelector:
        return SALAExampleSelector.from_examples(
            self.pool,
            llm=self.resources.parser_llm,
            steps_key=self.resources.keys.steps_key,
            max_concurrency=self.resources.workers.concurrency,
            progress=self.resources.workers.progress,
            **self._common_options,
            **options,
        )

    def build_paper(self, *, induce: bool) -> SALAExampleSelector:
        induce = induce and self.resources.parser_llm is not None
        if induce not in self._paper_selectors:
            self._paper_selectors[induce] = self.build_sala(method="paper", induce=induce)
        return self._paper_selectors[induce]

    def build_prefix(self, *, induce: bool) -> BaseExampleSelector:
        return baselines.PrefixSelector(self.build_paper(induce=induce), k=self.resources.sizes[0])

    def build_epr(self) -> BaseExampleSelector:
        encoder = self.resources.embeddings
        return self.build_baseline(
            baselines.EPRSelector,
            self.resources.local_model,
            encoder=encoder.model if isinstance(encoder, MeanPooledEmbeddings) else DEFAULT_ENCODER,
            train_on=self.resources.epr_examples,
        )

    def build_skill_knn(self) -> BaseExampleSelector:
        return self.build_baseline(
            baselines.SkillKNNSelector,
            self.resources.encoder,
            self.resources.skill_llm,
            max_concurrency=self.resources.workers.concurrency,
        )

    @property
    def _common_options(self) -> dict[str, Any]:
        keys, k = self.resources.keys, self.resources.sizes[0]
        return {"k": k, "input_keys": keys.input_keys, "answer_key": keys.answer_key}


class SelectorFactory(NamedTuple):
    """How to build a selector.

    Attributes:
        build: A function of a builder, k and a seed.
        uses_seed: If False, the selector is built and run for one seed only.
        takes_k: If False, the selector is built once, and its attribute `k` is set for each size.
    """

    build: Callable[[SelectorBuilder, int, int], BaseExampleSelector]
    requirements: tuple[Requirement, ...] = ()
    uses_seed: bool = False
    takes_k: bool = False

    def calls_llm(self, resources: Resources) -> bool:
        uses_parser_llm = "steps" in self.requirements and resources.parser_llm is not None
        return uses_parser_llm or "llm" in self.requirements


def _create_factory(
    build: Callable[[SelectorBuilder], BaseExampleSelector], *requirements: Requirement
) -> SelectorFactory:
    return SelectorFactory(lambda builder, k, seed: build(builder), requirements)


BUILT_IN_SELECTORS: Mapping[str, SelectorFactory] = {
    "zero-shot": _create_factory(lambda b: b.build_baseline(baselines.ZeroShotSelector)),
    "random": SelectorFactory(
        lambda b, k, seed: b.build_baseline(baselines.RandomSelector, seed=seed), uses_seed=True
    ),
    "bm25": _create_factory(lambda b: b.build_baseline(baselines.BM25Selector)),
    "topk": _create_factory(
        lambda b: b.build_baseline(baselines.TopKSelector, b.resources.encoder), "encoder"
    ),
    "minilm": _create_factory(
        lambda b: b.build_baseline(baselines.TopKSelector, b.resources.minilm), "torch"
    ),
    "set-bsr": _create_factory(
        lambda b: b.build_baseline(baselines.SetBSRSelector, b.resources.minilm_model), "torch"
    ),
    "dpp": _create_factory(
        lambda b: b.build_baseline(baselines.DPPSelector, b.resources.encoder), "encoder"
    ),
    "psl": _create_factory(lambda b: b.build_prefix(induce=False), "steps"),
    "epr": _create_factory(SelectorBuilder.build_epr, "local_model", "torch"),
    "lms3": _create_factory(
        lambda b: b.build_baseline(baselines.LMS3Selector, b.resources.local_model),
        "local_model",
        "torch",
    ),
    "skill-knn": _create_factory(SelectorBuilder.build_skill_knn, "llm", "encoder"),
    "sala": _create_factory(SelectorBuilder.build_sala, "steps"),
    "sala-minilm": _create_factory(
        lambda b: b.build_sala(embeddings=b.resources.minilm), "steps", "torch"
    ),
    "sala-embeddings": _create_factory(
        lambda b: b.build_sala(embeddings=b.resources.encoder), "steps", "encoder"
    ),
    "sala-paper": _create_factory(lambda b: b.build_paper(induce=True), "steps"),
    "sala-no-ops": _create_factory(lambda b: b.build_paper(induce=False), "steps"),
    "sala-no-dtw": _create_factory(lambda b: b.build_prefix(induce=True), "steps"),
    "sala-no-dtw-ops": _create_factory(lambda b: b.build_prefix(induce=False), "steps"),
}


def list_default_selectors(embeddings: Embeddings | None) -> list[str]:
    """Return SALA, and the selectors that a user would otherwise use."""
    if embeddings is not None:
        nearest = ["topk"]
    else:
        nearest = ["minilm"] if find_spec("torch") and find_spec("transformers") else []
    return ["random", "bm25", *nearest, "sala"]


def key_by_name(specs: Any, parameter: str) -> dict[str, Any]:
    """Convert one item, an iterable of items or a mapping to a dict from names to items."""
    if isinstance(specs, Mapping):
        pairs = list(specs.items())
    else:
        is_single = not isinstance(specs, Iterable) or isinstance(specs, str | BaseExampleSelector)
        pairs = [(_get_spec_name(spec), spec) for spec in ([specs] if is_single else specs)]
    if not pairs:
        raise InputError(f"{parameter} must have at least one item, not {specs!r}.")
    if len(dict(pairs)) < len(pairs):
        names = ", ".join(name for name, _ in pairs)
        raise InputError(f"{parameter} must have distinct names, but they are {names}.")
    return dict(pairs)


def _get_spec_name(spec: Any) -> str:
    return spec if isinstance(spec, str) else getattr(spec, "__name__", type(spec).__name__)


def resolve_factory(spec: SelectorSpec, resources: Resources) -> SelectorFactory:
    """Return the factory for `spec`, and raise now if `resources` cannot build it."""
    if isinstance(spec, BaseExampleSelector):
        return _create_factory(lambda builder: spec)
    if callable(spec):
        return _wrap_function(spec)
    if not isinstance(spec, str) or spec.lower() not in BUILT_IN_SELECTORS:
        names = ", ".join(BUILT_IN_SELECTORS)
        raise InputError(f"Unknown selector {spec!r}. The selectors are {names}.")
    factory = BUILT_IN_SELECTORS[spec.lower()]
    requirements = factory.requirements
    if "llm" in requirements and resources.skill_llm is None:
        raise InputError(f"{spec} needs an LLM: set --llm or --parser-llm (llm, parser_llm).")
    if "local_model" in requirements and resources.local_model is None:
        raise InputError(
            f"{spec} reads a model's weights: use --llm hf:MODEL, or set --local-model "
            "(local_model)."
        )
    if "torch" in requirements or ("encoder" in requirements and resources.embeddings is None):
        import_extra("torch", "huggingface")
        import_extra("transformers", "huggingface")
    return factory


def _wrap_function(function: Callable[..., BaseExampleSelector]) -> SelectorFactory:
    parameters = inspect.signature(function).parameters

    def build_selector(builder: SelectorBuilder, k: int, seed: int) -> BaseExampleSelector:
        options = {name: value for name, value in [("k", k), ("seed", seed)] if name in parameters}
        selector = function([copy_example(example) for example in builder.pool], **options)
        if not isinstance(selector, BaseExampleSelector):
            raise InputError(
                f"The selector function {_get_spec_name(function)} must return a "
                f"BaseExampleSelector, not {selector!r:.60}."
            )
        return selector

    return SelectorFactory(build_selector, (), "seed" in parameters, "k" in parameters)


def find_llm_selector(selector: BaseExampleSelector) -> SALAExampleSelector | None:
    """Return the SALA selector behind `selector`, if an LLM may parse its examples or queries."""
    source = selector.source if isinstance(selector, baselines.PrefixSelector) else selector
    if type(source) is not SALAExampleSelector:  # A subclass may override `select_examples`.
        return None
    uses_llm = source.settings.source == "llm" or source.parser is not None
    return source if uses_llm else None
