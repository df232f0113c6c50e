"""An example's owner. It is stored with each row, so that one user's rows can be read alone."""

import hashlib
from collections.abc import Hashable, Mapping
from contextlib import suppress
from numbers import Integral
from typing import Any
from uuid import UUID

USER_KEY = "user_id"
"""Names the user in a run's context, and the owner in an example."""

NO_OWNER = ""
"""The owner of an example that names no user."""

MULTIPLE_OWNERS = "*"
"""The owner of an example that lists several users. Every user's replica loads it."""


def get_owner(example: Mapping[str, Any]) -> str:
    for mapping in (example, example.get("metadata")):
        if isinstance(mapping, Mapping) and USER_KEY in mapping:
            user = mapping[USER_KEY]
            return (
                MULTIPLE_OWNERS
                if isinstance(user, list | tuple | set | frozenset)
                else hash_user(user)
            )
    return NO_OWNER


def hash_user(user: object) -> str:
    """Return the owner hash of `user`, which is equal for all `list_user_id_variants`."""
    if isinstance(user, Integral) or (isinstance(user, float) and user.is_integer()):
        user = int(user)
    text = user if isinstance(user, str) else str(user)
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:24]


def list_user_id_variants(user: str) -> list[Hashable]:
    """Return the values that stand for `user`: "5" is also 5, and likewise for a UUID."""
    variants: list[Hashable] = [user]
    for id_type in (int, UUID):
        with suppress(ValueError):
            if str(value := id_type(user)) == user:
                variants.append(value)
    return variants
