"""A script that runs read-only queries on SQLite files, and prints their rows as JSON."""

import json
import os
import sqlite3
import sys
import threading
from contextlib import closing
from typing import Any

_MAX_HEAP_BYTES = 256 * 2**20
_READ_ACTIONS = {
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_FUNCTION,
    sqlite3.SQLITE_RECURSIVE,
}
_WRITE_ACTIONS = {sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE}
_VIRTUAL_TABLE_PRAGMAS = {"data_version", "page_size"}


def authorize_action(
    action: int, name: str | None, argument: str | None, database: str | None, _: str | None
) -> int:
    """Deny whatever a read-only file does not, such as ATTACH and VACUUM INTO.

    Reading an FTS5 or R-tree table prepares writes to its shadow tables, and reads two pragmas.
    Preparing a write is allowed, because running one fails on a read-only file.
    """
    is_allowed = (
        action in _READ_ACTIONS
        or (action in _WRITE_ACTIONS and database == "main")
        or (action == sqlite3.SQLITE_PRAGMA and name in _VIRTUAL_TABLE_PRAGMAS and argument is None)
    )
    return sqlite3.SQLITE_OK if is_allowed else sqlite3.SQLITE_DENY


def run_query(uri: str, sql: str, max_rows: int, max_chars: int) -> dict[str, Any]:
    """Return {"rows": [...]}, {"error": message} or {"too_large": True}."""
    try:
        with closing(sqlite3.connect(f"{uri}?mode=ro", uri=True, autocommit=True)) as connection:
            # This bounds a row, which SQLite builds whole before its size can be checked.
            connection.execute(f"PRAGMA hard_heap_limit = {_MAX_HEAP_BYTES}")
            connection.execute("PRAGMA query_only = ON")
            connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, max_chars)
            connection.set_authorizer(authorize_action)
            cursor = connection.execute(sql)
            if cursor.description is None:
                return {"error": "it is not a query"}
            rows, char_count = [], 0
            for row in cursor:
                rows.append(row)
                char_count += sum(len(v) if isinstance(v, str | bytes) else 8 for v in row)
                if len(rows) > max_rows or char_count > max_chars:
                    return {"too_large": True}
            return {"rows": rows}
    except MemoryError:
        return {"too_large": True}
    except (sqlite3.Error, ValueError) as error:  # ValueError: `sql` cannot be encoded.
        return {"error": str(error)}


def main() -> None:
    print("ready", flush=True)
    for line in sys.stdin:
        request = json.loads(line)
        # The parent kills this process at the timeout, unless the parent has been killed itself.
        watchdog = threading.Timer(request.pop("timeout") + 1, os._exit, [1])
        watchdog.start()
        result = run_query(**request)
        watchdog.cancel()
        print(json.dumps(result, default=lambda blob: {"blob": blob.hex()}), flush=True)


if __name__ == "__main__":
    main()
