"""Each page's Python samples run in order, as one program, against a scripted endpoint."""

import re
import runpy
from pathlib import Path

import pytest
import typer

from langchain_sala.cli import app
from langchain_sala.pool.arguments import BuildExtras
from tests.endpoint import Endpoint

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SAMPLE = re.compile(
    r"(?<!<!-- not run -->\n)(?<!<!-- not run -->\n\n)^```python\n(.*?)^```", re.M | re.S
)


def text(page):
    return page.read_text(encoding="utf-8")


@pytest.mark.parametrize("page", [p for p in PAGES if SAMPLE.search(text(p))], ids=lambda p: p.name)
def test_samples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    samples = "\n".join(SAMPLE.findall(text(page)))
    (tmp_path / "samples.py").write_text(samples, encoding="utf-8")
    with Endpoint() as endpoint:
        for name in ("OPENAI_BASE_URL", "OPENAI_API_BASE"):
            monkeypatch.setenv(name, endpoint.url)
        runpy.run_path("samples.py")
    # A sample that only defines things could be wrong unnoticed, so each page must check or show.
    assert "assert " in samples or capsys.readouterr().out.strip()


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md"], ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:)([\w./-]+)", text(page))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md"], ids=lambda page: page.name)
def test_links_lead_to_headings(page):
    for target, anchor in re.findall(r"\]\(([\w./-]*)#([\w-]+)\)", text(page)):
        headings = re.findall(r"^#+ (.*)", text(page.parent / target if target else page), re.M)
        assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_every_option_is_documented():
    reference = text(ROOT / "docs" / "reference.md")
    assert [name for name in BuildExtras.__optional_keys__ if f"`{name}`" not in reference] == []
    manual = text(ROOT / "docs" / "command-line.md") + text(ROOT / "docs" / "evaluation.md")
    commands = typer.main.get_command(app).commands.values()
    flags = {
        flag
        for c in commands
        for option in c.params
        for flag in option.opts
        if flag.startswith("--")
    }
    assert sorted(flag for flag in flags - {"--k"} if flag not in manual) == []
