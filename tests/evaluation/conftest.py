import pytest


@pytest.fixture(autouse=True)
def without_minilm(monkeypatch):
    """The default selectors are those of the base install, which download nothing."""
    monkeypatch.setattr("langchain_sala.evaluation.selectors.find_spec", lambda name: None)
