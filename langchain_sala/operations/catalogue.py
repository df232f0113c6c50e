"""A pool's operations, and the distances between their steps."""

import difflib
import re
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import asdict, replace
from functools import cache, cached_property
from importlib import resources
from itertools import islice
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from langchain_sala.errors import InputError
from langchain_sala.limits import MAX_CATALOGUE_STEPS, MAX_STEPS, check_limit
from langchain_sala.operations.operation import (
    QDMR_OPERATIONS,
    Operation,
    Steps,
    get_operation_name,
    normalize_name,
)
from langchain_sala.utils import archive
from langchain_sala.utils.vectors import normalize_vectors
lazy from langchain_sala.rendering.plots import plot_catalogue

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DEFAULT_ENCODER = "google-bert/bert-base-uncased"
UNIT = 2**24
"""The integer cost of a distance of 1."""
FIXED_DISTANCE = 1.0
"""The distance from a step with no vector to every other step."""

type Embed = Callable[[list[str]], Sequence[Sequence[float]]]
type Vectors = Mapping[str, NDArray[np.float32]]

BUILT_IN_STEPS = frozenset(step for op in QDMR_OPERATIONS for step in op.get_texts())

_QDMR_ALIASES = {"comparison": "comparative:which"}


class Catalogue:
    """An immutable set of operations: the 13 of QDMR unless others are given.

    Vectors are keyed by the text that they embed, so editing a description invalidates its vector.

    Attributes:
        operations: Each operation by its name.
        steps: Every `operation` and `operation:variant`.
        encoder: The name of the model that made all the vectors.
    """

    def __init__(
        self,
        operations: Iterable[Operation] = QDMR_OPERATIONS,
        *,
        encoder: str = DEFAULT_ENCODER,
        vectors: Vectors | None = None,
    ) -> None:
        self.operations = MappingProxyType({op.name: op for op in operations})
        self._texts = {
            s: text for op in self.operations.values() for s, text in op.get_texts().items()
        }
        described = sum(1 + len(op.variants) for op in self.operations.values() if op.description)
        check_limit(described, MAX_CATALOGUE_STEPS, "described steps in the catalogue")
        self.steps = tuple(self._texts)
        self.encoder = encoder
        available_vectors = _load_bundled_vectors() if vectors is None else vectors
        self._vectors = {
            text: available_vectors[text]
            for text in self._texts.values()
            if text in available_vectors
        }
        self._index_by_step = {step: index for index, step in enumerate(self.steps)}
        self._cost_rows: dict[int | None, NDArray[np.int64]] = {}

    def __contains__(self, step: object) -> bool:
        return step in self._index_by_step

    def __len__(self) -> int:
        return len(self.operations)

    def __repr__(self) -> str:
        return f"Catalogue({', '.join(self.operations)})"

    def __deepcopy__(self, memo: Any) -> Catalogue:
        return self

    @property
    def vectors(self) -> Vectors:
        """Each vector, by the text that it embeds."""
        return MappingProxyType(self._vectors)

    def with_operation(
        self, name: str, description: str = "", variants: Mapping[str, str] | None = None
    ) -> Catalogue:
        """Return a copy with this operation added, or with its description or variants changed."""
        old = self.operations.get(name, Operation(name))
        variants = old.variants if variants is None else variants
        new = replace(old, description=description or old.description, variants=variants)
        return self.with_operations([new])

    def with_operations(self, operations: Iterable[Operation]) -> Catalogue:
        """Return a copy with these operations added, each replacing any of its name."""
        return self._copy_with([*self.operations.values(), *operations])

    def without(self, *names: str) -> Catalogue:
        """Return a copy without these operations."""
        for name in names:
            if name not in self.operations:
                raise InputError(f"The catalogue has no operation {name!r}.")
        return self._copy_with(op for op in self.operations.values() if op.name not in names)

    def with_steps(self, steps: Iterable[str]) -> Catalogue:
        """Return this catalogue, extended by name alone with any of `steps` that it lacks."""
        missing = sorted({step for step in steps if step not in self})
        operations = dict(self.operations)
        for name, _, variant in (step.partition(":") for step in missing):
            old = operations.setdefault(name, Operation(name))
            if variant:
                operations[name] = replace(old, variants={**old.variants, variant: ""})
        return self._copy_with(operations.values()) if missing else self

    def find(self, raw_step: str) -> str | None:
        """Return the step that `raw_step` names, in any case. "add" names `arithmetic:add`."""
        if raw_step in self:
            return raw_step
        step = normalize_step(raw_step)
        if step in self:
            return step
        candidates = [
            s for s in self.steps if s.endswith(f":{step}") or s == _QDMR_ALIASES.get(step)
        ]
        return candidates[0] if len(candidates) == 1 else None

    def resolve(self, steps: Iterable[str] | None) -> Steps:
        """Return the canonical form of `steps`, or raise `InputError` for an unknown one."""
        return tuple(map(self._resolve_step, list_steps(steps)))

    def distance(self, first: str, second: str) -> float:
        """Return the Euclidean distance between two steps' unit vectors, from 0 to 2."""
        return float(
            self.compute_distances([self._resolve_step(first)], [self._resolve_step(second)])[0, 0]
        )

    def compute_distances(self, rows: Iterable[str], columns: Iterable[str]) -> NDArray[np.float64]:
        """Return the matrix of distances between the steps in `rows` and those in `columns`."""
        return self.compute_costs(rows, columns) / UNIT

    def compute_costs(self, rows: Iterable[str], columns: Iterable[str]) -> NDArray[np.int64]:
        """Return the distances between steps in `UNIT`s. They need not be in the catalogue."""
        rows, columns = list(rows), list(columns)
        table = np.array([self._get_cost_row(step) for step in rows], np.int64)
        table = table.reshape(len(rows), len(self.steps) + 1)
        table = table.take([self._index_by_step.get(step, -1) for step in columns], axis=1)
        for row, step in enumerate(rows):
            if step not in self and step in columns:
                table[row, [step == other for other in columns]] = 0
        return table

    def plot(self, steps: Sequence[str] | None = None) -> Figure:
        """Draw a map of the distances between these steps, or between all the operations."""
        return plot_catalogue(self, steps)

    def list_unembedded_texts(self, *, bare_names: bool) -> list[str]:
        """Return the texts with no vector. `bare_names` includes undescribed operations."""
        operations = (op for op in self.operations.values() if bare_names or op.description)
        return [
            text
            for op in operations
            for text in op.get_texts().values()
            if text not in self._vectors
        ]

    def embed_texts(self, embed: Embed, texts: list[str]) -> Catalogue:
        """Return a copy in which `texts` have vectors. `embed` must be this catalogue's encoder."""
        if not texts:
            return self
        vectors = {
            **self._vectors,
            **dict(zip(texts, normalize_vectors(embed(texts), len(texts)), strict=True)),
        }
        return Catalogue(self.operations.values(), encoder=self.encoder, vectors=vectors)

    def for_encoder(self, encoder: str) -> Catalogue:
        """Return a copy with no vectors, ready for another encoder's."""
        return Catalogue(self.operations.values(), encoder=encoder, vectors={})

    def to_bytes(self) -> bytes:
        document = {
            "operations": [asdict(op) for op in self.operations.values()],
            "encoder": self.encoder,
            "texts": list(self._vectors),
        }
        return archive.pack(document, vectors=np.array(list(self._vectors.values()), np.float32))

    @classmethod
    def from_bytes(cls, blob: bytes) -> Catalogue:
        document, arrays = archive.unpack(blob)
        return cls(
            (Operation(**fields) for fields in document["operations"]),
            encoder=document["encoder"],
            vectors=dict(zip(document["texts"], arrays["vectors"], strict=True)),
        )

    def _copy_with(self, operations: Iterable[Operation]) -> Catalogue:
        return Catalogue(operations, encoder=self.encoder, vectors=self._vectors)

    def _resolve_step(self, raw_step: str) -> str:
        if step := self.find(raw_step):
            return step
        suggestions = difflib.get_close_matches(raw_step[:200].lower(), self.steps, n=1, cutoff=0.7)
        hint = f"Did you mean {suggestions[0]!r}? " if suggestions else ""
        raise InputError(
            f"Unknown step {raw_step[:200]!r}. {hint}The operations are "
            f"{', '.join(list(self.operations)[:30])}. To add one, pass "
            "catalogue=Catalogue().with_operation(name)."
        )

    @cached_property
    def _points(self) -> tuple[list[int], NDArray[np.float64]]:
        """The indices of the steps that have vectors, and their coordinates.

        A variant lies halfway between its own vector and its operation's, which keeps the variants
        of one operation close in any encoder.
        """
        embedded_indices, points = [], []
        for index, step in enumerate(self.steps):
            texts = (self._texts[step], self._texts[get_operation_name(step)])
            if all(text in self._vectors for text in texts):
                point = self._vectors[texts[0]].astype(np.float64) + self._vectors[texts[1]]
                embedded_indices.append(index)
                points.append(point / np.linalg.norm(point))
        return embedded_indices, np.array(points)

    def _get_cost_row(self, step: str) -> NDArray[np.int64]:
        """Return the cost to each step, followed by the cost to any step outside the catalogue."""
        index = self._index_by_step.get(step)
        if index not in self._cost_rows:
            distances = np.full(len(self.steps) + 1, FIXED_DISTANCE)
            embedded_indices, points = self._points
            if index in embedded_indices:
                distances[embedded_indices] = np.linalg.norm(
                    points - points[embedded_indices.index(index)], axis=1
                )
            # Different steps never cost nothing, so an identical sequence always ranks first.
            row = np.maximum(np.rint(distances * UNIT).astype(np.int64), 1)
            if index is not None:
                row[index] = 0
            self._cost_rows[index] = row
        return self._cost_rows[index]


def list_steps(steps: object) -> list[str]:
    """Return `steps` as a list. A string is split, whether it is `select, filter` or JSON."""
    if isinstance(steps, str):
        steps = [name for part in re.split("[,;|]", steps) if (name := part.strip(" \t\n[]'\""))]
    if steps is None:
        return []
    step_list = list(islice(steps, MAX_STEPS * 100)) if isinstance(steps, Iterable) else [steps]
    check_limit(len(step_list), MAX_STEPS, "steps in a sequence")
    if isinstance(steps, Mapping | Set) or not all(isinstance(step, str) for step in step_list):
        raise InputError(f"Steps must be a list of names such as 'filter', not {steps!r:.100}.")
    return list(map(str, step_list))


def normalize_step(raw_step: str) -> str:
    """Return `raw_step` in canonical form: "Sort: Desc" becomes `sort:desc`."""
    name, _, variant = raw_step.partition(":")
    return ":".join(filter(None, (normalize_name(name), normalize_name(variant))))


@cache
def _load_bundled_vectors() -> Vectors:
    blob = resources.files("langchain_sala").joinpath("data/catalogue.npz").read_bytes()
    return Catalogue.from_bytes(blob)._vectors
