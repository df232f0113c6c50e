"""Filters, which restrict a selector to some of a pool's examples."""

import inspect
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any

from langchain_sala.errors import InputError
from langchain_sala.examples.entry import Entry

type Predicate = Callable[[Mapping[str, Any]], bool]
type Condition = tuple[str, frozenset[Hashable]]

type FilterLike = Mapping[str, Any] | Predicate | Filter
"""Keys with the value, or list of values, that each must have; or a function of an example."""

ABSENT = object()
"""As a filter's value, accepts the examples that lack the key."""

_ASYNC_FILTER_MESSAGE = "filter must return True or False, so it cannot be async or a generator."


@dataclass(frozen=True)
class Filter:
    """An immutable test of examples.

    Attributes:
        conditions: Keys, each with the values of which an example must have one.
        predicates: Functions, all of which must accept an example.
        ids: If set, the ids of the accepted entries: the result of evaluating another filter.
        defaults: Keys, each with the value that an example gets if it is added without the key.
    """

    conditions: tuple[Condition, ...] = ()
    predicates: tuple[Predicate, ...] = ()
    ids: frozenset[str] | None = None
    defaults: tuple[tuple[str, Hashable], ...] = field(default=(), compare=False)

    @classmethod
    def from_argument(cls, filter: FilterLike | None) -> Filter:
        if filter is None:
            return NO_FILTER
        if isinstance(filter, Filter):
            return filter
        if isinstance(filter, Mapping):
            conditions = tuple(_create_condition(key, value) for key, value in filter.items())
            defaults = tuple(
                (key, value) for key, values in conditions if len(values) == 1 for value in values
            )
            return cls(conditions, defaults=defaults)
        if not callable(filter):
            raise InputError(f"filter must be a dict or a function, not a {type(filter).__name__}.")
        if any(map(inspect.iscoroutinefunction, (filter, type(filter).__call__))):
            raise InputError(_ASYNC_FILTER_MESSAGE)
        return cls(predicates=(filter,))

    def __bool__(self) -> bool:
        return bool(self.conditions or self.predicates) or self.ids is not None

    def __and__(self, other: Filter) -> Filter:
        """Accept what both accept, so that a view can be restricted but never widened."""
        return Filter(
            self.conditions + other.conditions,
            self.predicates + other.predicates,
            defaults=self.defaults + other.defaults,
        )

    @property
    def is_pure(self) -> bool:
        """Whether the result for an example never changes, which a function must declare."""
        return all(getattr(predicate, "is_pure", False) for predicate in self.predicates)

    def prepare_example(self, example: Mapping[str, Any]) -> Mapping[str, Any]:
        """Return `example` with `defaults` set. Raise `InputError` if it is outside the filter."""
        for key, value in self.defaults:
            if value is not ABSENT and list_values(example, key) == [ABSENT]:
                example = {**example, key: value}
        for key, accepted_values in self.conditions:
            # One accepted value is not enough: the example would also enter others' views.
            values = list_values(example, key)
            if not values or not accepted_values.issuperset(values):
                raise InputError(
                    f"Its {key!r} is {_format_values(values)}, but this selector's filter requires "
                    f"{_format_values(accepted_values)}. Add it through an unfiltered selector."
                )
        if not all(_call_predicate(predicate, example) for predicate in self.predicates):
            raise InputError("This selector's filter function returns False for it.")
        return example

    def accepts(self, entry: Entry) -> bool:
        return (
            (self.ids is None or entry.id in self.ids)
            and self.meets_conditions(entry.example)
            and all(_call_predicate(predicate, entry.example) for predicate in self.predicates)
        )

    def meets_conditions(self, example: Mapping[str, Any]) -> bool:
        for key, accepted_values in self.conditions:
            if accepted_values.isdisjoint(list_values(example, key)):
                return False
        return True


NO_FILTER = Filter()


def list_values(example: Mapping[str, Any], key: str) -> list[Hashable]:
    """Return the values of `key` in `example`, or else in its `metadata`."""
    if type(value := example.get(key)) in (str, int):  # the common case, for every example
        return [value]
    for mapping in (example, example.get("metadata")):
        if isinstance(mapping, Mapping) and key in mapping:
            return [item for item in _to_collection(mapping[key]) if isinstance(item, Hashable)]
    return [ABSENT]


def _create_condition(key: str, value: Any) -> Condition:
    try:
        return key, frozenset(_to_collection(value))
    except TypeError:
        raise InputError(
            f"filter[{key!r}] must be a value or a list of values, not {value!r}. "
            "For any other test, pass a function."
        ) from None


def _format_values(values: Iterable[Hashable]) -> str:
    texts = sorted("no value" if value is ABSENT else repr(value) for value in values)
    return " or ".join(texts) or "empty"


def _to_collection(value: Any) -> Any:
    return value if isinstance(value, list | tuple | set | frozenset) else (value,)


def _call_predicate(predicate: Predicate, example: Mapping[str, Any]) -> bool:
    result: object = predicate(MappingProxyType(example))
    if isinstance(result, bool):
        return result
    # These objects are always true, which would accept every example.
    if inspect.isawaitable(result) or inspect.isgenerator(result) or inspect.isasyncgen(result):
        getattr(result, "close", bool)()
        raise InputError(_ASYNC_FILTER_MESSAGE)
    return bool(result)
