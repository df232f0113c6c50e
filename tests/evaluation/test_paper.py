import json

from langchain_core.embeddings import DeterministicFakeEmbedding

from langchain_sala.evaluation import run_paper
from tests.evaluation.fakes import POOL, QUERIES, ScriptedModel


def parse(messages):
    """Induces one operation, which then shortens every question about boxes."""
    prompt = "\n".join(message.text for message in messages)
    if "Candidate:" in prompt:
        return "<0>"
    if "NONE" in prompt:
        return "Operation: Packing\nFunction: Count the items in equal boxes."
    if "boxes of" in prompt.rpartition("Question:")[2] and "packing" in prompt.lower():
        return "Name list: ['packing']"
    return "Name list: ['select', 'select', 'arithmetic']"


def test_both_tables_and_both_figures_are_written(tmp_path, monkeypatch):
    encoder = DeterministicFakeEmbedding(size=768)
    monkeypatch.setattr(
        "langchain_sala.pool.building.encoding.load_bert", lambda: encoder.embed_documents
    )
    (tmp_path / "svamp").mkdir()
    for part, rows in {"pool": POOL[:6], "queries": QUERIES[:3]}.items():
        (tmp_path / "svamp" / f"{part}.jsonl").write_text("\n".join(map(json.dumps, rows)))

    tables = run_paper(
        ScriptedModel(),
        tmp_path / "out",
        benchmarks=["svamp"],
        data=tmp_path,
        parser_llm=ScriptedModel(script=parse, model="parser"),
        embeddings=encoder,
        k=1,
    )

    rows = [line.split("|")[1:-1] for line in tables.splitlines() if "±" in line]
    assert " ".join(row[0].strip() for row in rows) == (
        "random bm25 topk dpp psl sala-paper sala-no-dtw-ops sala-no-ops sala-no-dtw sala-paper"
    )
    # Only with the induced operation is the question about boxes told apart from the others.
    assert [float(row[2]) for row in rows[-4:]] == [33.3, 33.3, 66.7, 66.7]
    assert "EPR and LMS3 were left out" in tables
    figures = json.loads((tmp_path / "out" / "figures.json").read_text())["svamp"]
    for part in ("pool", "queries"):
        assert [round(value, 1) for value in figures[part].values()] == [33.3, 3, 2.3]
    for name in ("figure3.png", "figure4.png", "svamp/results.png"):
        assert (tmp_path / "out" / name).read_bytes().startswith(b"\x89PNG")
