import os

import pytest

from tests.providers import KEY, Server


@pytest.fixture(autouse=True)
def isolate_provider_clients(monkeypatch):
    """No client finds a real key, address or metadata service."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "GOOGLE_", "GEMINI_", "AZURE_", "ANTHROPIC_", "OLLAMA_")):
            monkeypatch.delenv(name)
    monkeypatch.delenv("OPENAI_API_BASE")  # Azure would take it for its own address
    environment = {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_DEFAULT_REGION": "us-east-1",
        "NO_GCE_CHECK": "true",
        "OPENAI_API_VERSION": "2024-10-21",
        **dict.fromkeys(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "GOOGLE_API_KEY"], KEY),
        **dict.fromkeys(["ANTHROPIC_API_KEY", "AZURE_OPENAI_API_KEY"], KEY),
    }
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("langchain_sala.llm.retry.FIRST_WAIT_SECONDS", 0.001)


@pytest.fixture
def server(monkeypatch):
    with Server() as running:
        monkeypatch.setenv("AWS_ENDPOINT_URL", running.url)
        yield running
