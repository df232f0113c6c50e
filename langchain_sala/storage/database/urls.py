"""A PostgreSQL URL as libpq's connection parameters. No message quotes the URL."""

import re
from contextlib import suppress
from urllib.parse import unquote

import sqlalchemy as sa

from langchain_sala.errors import InputError, import_extra
from langchain_sala.storage.locations import PASSWORD_OPTION

_URL = re.compile(
    r"postgres(?:ql)?(?:\+\w+)?://(?P<login>[^@]*@)?(?P<hosts>[^/?@]*)(?P<rest>[^@]*)"
)
_HOST = re.compile(r"(?:\[(?P<ipv6>[^\]]+)\]|(?P<name>[^:]*))(?::(?P<port>[0-9]*))?")
_QUERY_IN_LOGIN = re.compile(r"[?&](?:user|\w*password|pwd)=", re.I)
_INVALID_CHARACTER = re.compile(r"[\0\ud800-\udfff]")
_INVALID_URL_MESSAGE = (
    "store must be a file's path, or a URL of the form postgresql://USER:PASSWORD@HOST:PORT/NAME. "
    "Write an @ in a password as %40. Start a file's name with ./ if it looks like a URL."
)


def parse_connection_url(text: str) -> dict[str, str]:
    """Several hosts may be written `a:1,b:2`, or `?host=a:1&host=b:2` as in SQLAlchemy."""
    url_match = _URL.fullmatch(text.strip())
    # An unescaped @ in the query would make the end of a password the host's name.
    if url_match is None or _QUERY_IN_LOGIN.search(url_match["login"] or ""):
        raise InputError(_INVALID_URL_MESSAGE)
    url = _parse_url(f"postgresql://{url_match['login'] or ''}{url_match['rest']}")
    url_fields = {"user": url.username, "password": url.password, "dbname": url.database}
    parameters = {name: value for name, value in url_fields.items() if value}
    parameters |= _parse_hosts(url_match["hosts"].split(","))
    for name, values in url.normalized_query.items():
        if name == "host" and all(_HOST.fullmatch(value) for value in values):
            parameters |= _parse_hosts(list(values))
        else:
            parameters[name] = values[-1]
    _validate_parameters(parameters)
    return parameters


def format_public_name(parameters: dict[str, str]) -> str:
    """Return the database's location, from only the parameters that contain no secret."""
    hosts = (parameters.get("host") or parameters.get("hostaddr", "")).split(",")
    ports = parameters.get("port", "").split(",")
    addresses = [
        (f"[{host}]" if ":" in host else host) + (f":{port}" if port else "")
        for host, port in zip(hosts, ports * len(hosts), strict=False)
    ]
    user = f"{parameters['user']}@" if "user" in parameters else ""
    return f"postgresql://{user}{','.join(addresses)}/{parameters.get('dbname', '')}"


def _parse_url(text: str) -> sa.URL:
    with suppress(sa.exc.ArgumentError, ValueError):
        return sa.make_url(text)
    raise InputError(_INVALID_URL_MESSAGE)


def _parse_hosts(addresses: list[str]) -> dict[str, str]:
    matches = [match for address in addresses if (match := _HOST.fullmatch(address))]
    if len(matches) < len(addresses):
        raise InputError(_INVALID_URL_MESSAGE)
    lists = {
        "host": [unquote(match["ipv6"] or match["name"]) for match in matches],
        "port": [match["port"] or "" for match in matches],
    }
    return {name: ",".join(values) for name, values in lists.items() if any(values)}


def _validate_parameters(parameters: dict[str, str]) -> None:
    """Refuse what libpq would misread, or would quote in an error with a password inside it."""
    if any(_INVALID_CHARACTER.search(value) for value in parameters.values()):
        raise InputError("The store's URL cannot contain a NUL character (%00) or invalid Unicode.")
    options = import_extra("psycopg", "postgres").pq.Conninfo.get_defaults()
    valid_names = {option.keyword.decode() for option in options}
    is_past_password = False
    for name, value in parameters.items():
        if name not in valid_names:
            # What follows a password may be the rest of it.
            quoted_name = f" ({name})" if name.isidentifier() and not is_past_password else ""
            raise InputError(
                f"This postgresql:// URL has an option{quoted_name} that PostgreSQL does not know. "
                "Options are in lower case, as in ?password=. Write an & in a password as %26."
            )
        if name.endswith("password"):
            is_past_password = True
        elif PASSWORD_OPTION.search(value):
            raise InputError(_INVALID_URL_MESSAGE)
