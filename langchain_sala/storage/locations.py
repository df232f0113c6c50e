"""A store's location: a file's path or a server's URL. No error message quotes either."""

import os
import re
from pathlib import Path

from langchain_sala.errors import InputError

Location = str | os.PathLike[str]

PASSWORD_OPTION = re.compile(r"(?:^|[\s?&;#])(?:ssl)?(?:password|passwd|pass|pwd)\s*=", re.I)

# Used as a path, a malformed URL or connection string would put its password in a file's name.
_CONNECTION_STRING = re.compile(
    r"""
    ://
    | (?:^|/) postgres(?:ql)? (?:\+\w+)? :
    | (?:^|\s) dbname \s* =
    | ^ (?![a-z]:[/\\]) (?://)? [^/\\]* : .* @    # user:password@host, but not C:\me@work
    """,
    re.I | re.X,
)


def resolve_file_path(location: Location) -> Path | None:
    """Return the absolute path that `location` names, or None if it names a server."""
    text = os.fspath(location) if isinstance(location, os.PathLike) else location
    if not isinstance(text, str):
        raise InputError(f"store must be a file's path or a URL, not a {type(text).__name__}.")
    if "\0" in text:
        raise InputError("The store's path or URL cannot contain a NUL character.")
    if _CONNECTION_STRING.search(text) or PASSWORD_OPTION.search(text):
        return None
    return Path(os.path.realpath(os.path.expanduser(text)))
