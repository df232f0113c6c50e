"""What tests need from outside: the public pools, real models and PostgreSQL."""

import json
import os
from pathlib import Path

import pytest

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def skip_or_fail(reason):
    """Skip on a contributor's machine, but fail in CI, where everything must run."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def read_public_rows(name, part="pool"):
    path = DATA / name / f"{part}.jsonl"
    if not path.exists():
        skip_or_fail(f"the public pools are not at {DATA}")
    return [json.loads(line) for line in path.read_text(encoding="utf-8").split("\n") if line]


def require_model(name):
    """Download a model, or skip. Mark the test with `pytest.mark.model` too."""
    from huggingface_hub import snapshot_download

    try:
        snapshot_download(name, allow_patterns=["*.json", "*.txt", "model.safetensors"])
    except Exception as error:
        skip_or_fail(f"{name} cannot be downloaded: {error}")
    return name
