"""`sala eval` and `sala paper`, with a loopback server as the model's endpoint."""

import json
import sys
from pathlib import Path

import pytest
import typer
from langchain_core.embeddings import DeterministicFakeEmbedding
from typer.testing import CliRunner

from langchain_sala.cli.evaluate import run_eval_command, run_paper_command
from langchain_sala.evaluation.graders import GRADERS
from langchain_sala.evaluation.selectors import BUILT_IN_SELECTORS, list_default_selectors
from tests.evaluation.fakes import ANSWERS, POOL, QUERIES, serve_chat_completions

APP = typer.Typer()
APP.command("eval")(run_eval_command)
APP.command("paper")(run_paper_command)


def run_sala(line):
    return CliRunner().invoke(APP, line.split())


def get_token_limit(request):
    return request.get("max_tokens") or request["max_completion_tokens"]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    (tmp_path / "svamp").mkdir()
    for part, rows in {"pool": POOL, "queries": QUERIES[:3]}.items():
        (tmp_path / "svamp" / f"{part}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    monkeypatch.chdir(tmp_path / "svamp")
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture
def endpoint():
    def respond(messages):
        first, last = messages[0]["content"], messages[-1]["content"]
        return ANSWERS.get(last) or ("NONE" if "NONE" in first else "Name list: ['select']")

    with serve_chat_completions(respond) as server:
        server.options = f"--llm openai:m --base-url {server.base_url}"
        yield server


def test_a_pool_alone_gives_a_table_of_the_default_selectors_and_a_verdict():
    printed = run_sala("eval pool.jsonl").stdout
    assert all(f"| {name} " in printed for name in list_default_selectors(None))
    assert "Verdict:" in printed
    assert "favours SALA" in printed


def test_json_is_all_that_goes_to_stdout():
    result = run_sala(
        "eval pool.jsonl queries.jsonl --logic-key logic --selectors bm25,sala --json"
    )
    [(key, results)] = json.loads(result.stdout).items()
    assert key == "results"
    assert [(one["selector"], one["cover"]) for one in results] == [("bm25", 100), ("sala", 100)]
    assert "Note:" in result.stderr


@pytest.mark.parametrize(
    ("name", "choices"), [("selectors", BUILT_IN_SELECTORS), ("graders", GRADERS)]
)
def test_the_help_names_every_choice(name, choices):
    [option] = [p for p in typer.main.get_command(APP).commands["eval"].params if p.name == name]
    assert all(f" {one}," in option.help for one in choices)


def test_an_endpoint_is_paid_once_and_its_key_is_not_saved(endpoint, tmp_path):
    line = f"eval pool.jsonl queries.jsonl --selectors bm25 --json --out run {endpoint.options}"
    for _ in range(2):
        [entry] = json.loads(run_sala(line).stdout)["results"]
        assert (entry["accuracy"], entry["input_tokens"], len(endpoint.requests)) == (100, 50, 3)
    assert not any(b"sk-test" in file.read_bytes() for file in (tmp_path / "svamp/run").iterdir())


def test_a_users_selector_and_grader_come_from_the_working_directory(endpoint, tmp_path):
    (tmp_path / "svamp" / "my_parts.py").write_text(
        "from tests.evaluation.fakes import SelectAll\n"
        "def adds(reply, query): return '+' in reply\n"
    )
    mine = "--selectors my_parts:SelectAll --graders my_parts:adds"
    result = run_sala(f"eval pool.jsonl queries.jsonl {mine} --json {endpoint.options}")
    [entry] = json.loads(result.stdout)["results"]
    assert (entry["examples"], entry["accuracy"]) == (30, 33.33)
    missing = run_sala("eval pool.jsonl --selectors my_parts:nothing")
    assert "my_parts:nothing cannot be imported" in str(missing.exception)


def test_each_model_has_its_own_address_and_token_limit(endpoint):
    root = f"http://127.0.0.1:{endpoint.server_port}"
    run_sala(
        f"eval pool.jsonl queries.jsonl --selectors psl {endpoint.options} --max-tokens 11 "
        f"--parser-llm openai:p --parser-base-url {root}/parse --parser-max-tokens 22 "
        "--graders judge-text --judge-llm openai:j --judge-max-tokens 33"
    )
    assert {
        (r["model"], r["path"].split("/")[1], get_token_limit(r)) for r in endpoint.requests
    } == {
        ("m", "v1", 11),
        ("p", "parse", 22),
        ("j", "v1", 33),
    }


def test_a_prompt_file_is_sent(endpoint):
    Path("prompt.txt").write_text("Use √ and {braces}.\r\n", encoding="utf-8-sig")
    run_sala(
        f"eval pool.jsonl queries.jsonl --selectors bm25 --prompt prompt.txt {endpoint.options}"
    )
    assert {r["messages"][0]["content"] for r in endpoint.requests} == {"Use √ and {braces}."}
    assert "cannot be read" in str(run_sala("eval pool.jsonl --prompt missing.txt").exception)


def test_paper_runs_on_an_openai_compatible_endpoint(endpoint, monkeypatch):
    monkeypatch.setattr(
        "langchain_sala.cli.evaluate.load_encoder", lambda name: DeterministicFakeEmbedding(size=8)
    )
    result = run_sala(
        f"paper --data .. --benchmarks svamp --pool-limit 4 --out run {endpoint.options}"
    )
    assert "## Table 2" in result.stdout
    assert result.stdout.count("| 100.0 ±") == 10
    assert {get_token_limit(request) for request in endpoint.requests} == {4096}
    assert not any("temperature" in request for request in endpoint.requests)


@pytest.mark.parametrize(("option", "expected"), [("", None), ("--temperature 0", 0)])
def test_a_temperature_is_sent_only_if_requested(endpoint, option, expected):
    run_sala(f"eval pool.jsonl queries.jsonl --selectors bm25 {option} {endpoint.options}")
    assert {request.get("temperature") for request in endpoint.requests} == {expected}


def test_the_gate_exits_1_only_if_the_result_is_worse():
    arguments = "eval pool.jsonl --selectors bm25 -k 2,4"
    assert run_sala(f"{arguments} --out before").exit_code == 0
    assert run_sala(f"{arguments} --baseline before").exit_code == 0
    rows = [{**row, "answer": POOL[index // 10]["answer"]} for index, row in enumerate(POOL)]
    Path("pool.jsonl").write_text("\n".join(map(json.dumps, rows)))
    result = run_sala(f"{arguments} --baseline before")
    assert (result.exit_code, "Gate failed" in result.stdout) == (1, True)
    assert "-k must be integers" in str(run_sala("eval pool.jsonl -k 2-8").exception)
