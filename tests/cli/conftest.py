import json
import sys

import pytest

from langchain_sala.cli import main
from tests.fakes import POOL


@pytest.fixture
def run_sala(monkeypatch, capsys, tmp_path):
    """Run the command in a directory with pool.jsonl, and return (status, stdout, stderr)."""
    monkeypatch.chdir(tmp_path)
    rows = [{**example, "user": index % 2} for index, example in enumerate(POOL)]
    (tmp_path / "pool.jsonl").write_text("\n".join(map(json.dumps, rows)))

    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["sala", *arguments])
        with pytest.raises(SystemExit) as exit_info:
            main()
        out, err = capsys.readouterr()
        code = exit_info.value.code
        return (1, out, f"{err}{code}\n") if isinstance(code, str) else (code or 0, out, err)

    return run_command
