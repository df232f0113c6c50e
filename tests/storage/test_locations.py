"""Paths and URLs, before anything is opened."""

import sqlite3
import traceback
from contextlib import closing
from pathlib import Path, PurePosixPath, PureWindowsPath
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from langchain_sala import InputError
from langchain_sala.storage.database.connection import Database
from langchain_sala.storage.database.sqlite import create_file_uri
from langchain_sala.storage.database.urls import parse_connection_url
from langchain_sala.storage.locations import resolve_file_path

SECRET = "hunter2"


@pytest.mark.parametrize(
    ("rest", "expected"),
    [
        ("u:p@a:1/db", {"user": "u", "password": "p", "host": "a", "port": "1", "dbname": "db"}),
        ("u:p/?#:,@a", {"user": "u", "password": "p/?#:,", "host": "a"}),
        ("a:1,b:2/db", {"host": "a,b", "port": "1,2", "dbname": "db"}),
        ("a,[::1]:2,c", {"host": "a,::1,c", "port": ",2,"}),
        ("a,b?target_session_attrs=primary", {"host": "a,b", "target_session_attrs": "primary"}),
        ("/db?host=a:1&host=b:2", {"host": "a,b", "port": "1,2", "dbname": "db"}),
        ("?host=a,b&port=1,2", {"host": "a,b", "port": "1,2"}),
        ("?host=::1", {"host": "::1"}),
        ("?host=/sockets/project:region:name", {"host": "/sockets/project:region:name"}),
        ("%2Fsockets/db\n", {"host": "/sockets", "dbname": "db"}),
    ],
)
def test_urls_become_connection_parameters(rest, expected):
    for scheme in ("postgres", "postgresql", "postgresql+psycopg2"):
        assert parse_connection_url(f"{scheme}://{rest}") == expected


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1), st.booleans())
def test_any_escaped_password_arrives_and_is_not_in_the_name(password, is_in_query):
    form = "u@a:1,[::1]:2/db?password={}" if is_in_query else "u:{}@a:1,[::1]:2/db"
    url = "postgresql://" + form.format(quote(password, safe=""))
    assert parse_connection_url(url)["password"] == password
    assert Database(url).name == "postgresql://u@a:1,[::1]:2/db"


@pytest.mark.parametrize(
    "form",
    [
        *(f"postgresql://u@h/db?{key}={{}}" for key in ("PASSWORD", "Password", "pwd", "secret")),
        *(f"postgresql://u@h/db{mark}password={{}}" for mark in ";&# "),
        *(f"postgresql://u@h/db?sslmode=require{mark}pwd={{}}" for mark in ";?"),
        "postgresql://u@h/db?password=a&{}=b",
        "postgresql://u@h/db?password:{}=b",
        "postgresql://h:1/db?password=a@{}",
        "postgresql://u:a@{}@h/db",
        "postgresql://u:{}/db",
        "postgresql://u:{}@h:port/db",
        "postgresql:/u:{}@h/db",
        "/folder/postgresql:/u:{}@h/db",
        "jdbc:postgresql://h/db?password={}",
        "mysql://u:{}@h/db",
        "u:{}@h/db",
        "u:a/{}@h:1/db",
        "me@work:{}@h/db",
        "//u:{}@h/db",
        "h/db?user=u&PASSWORD={}",
        "host=h password = {}",
        "Server=h;Uid=u;Pwd={}",
    ],
)
def test_a_mangled_url_is_refused_without_its_password(form):
    for location in (form.format(SECRET), Path(form.format(SECRET))):
        with pytest.raises(InputError, match="postgresql://") as raised:
            Database(location)
        assert SECRET not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize(
    "location",
    [
        "pool\0.sala",
        "postgresql://u@h\0:1/db",
        "postgresql://u:p%00@h:1/db",
        "postgresql://u@h%00:1/db",
        "postgresql://u@h:1/db%00",
        "postgresql://u@h:1/db?application_name=a%00",
    ],
)
def test_a_nul_is_refused(location):
    with pytest.raises(InputError, match="NUL"):
        Database(location)


@pytest.mark.parametrize(
    "text",
    [r"C:\Users\me@work\a.sala", "c:/me@work/a", "/me@work/12:30", "./a:b@c", "me@work", "12:30"],
)
def test_an_odd_path_is_still_a_path(text):
    assert resolve_file_path(text) == Path(text).resolve()


@pytest.mark.parametrize(
    ("path", "uri"),
    [
        (PureWindowsPath(r"\\server\share\a b.sala"), "file:////server/share/a%20b.sala"),
        (PureWindowsPath(r"C:\pools\é#1.sala"), "file:///C:/pools/%C3%A9%231.sala"),
        (PurePosixPath("/pools/100%?.sala"), "file:///pools/100%25%3F.sala"),
    ],
)
def test_a_files_uri_has_no_host(path, uri):
    assert create_file_uri(path) == uri


def test_sqlite_opens_the_uri_of_a_unc_path(tmp_path):
    path = tmp_path / "a #1?.sala"
    uri = create_file_uri(PureWindowsPath(f"/{path}"))  # POSIX takes //tmp/x for /tmp/x
    assert uri.startswith("file:////")
    with closing(sqlite3.connect(uri, uri=True)):
        assert path.exists()
