import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from tests.support import require_model

NOTEBOOKS = sorted((Path(__file__).resolve().parents[2] / "notebooks").glob("*.ipynb"))
parametrize_notebooks = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)

# The outputs that each one's prose relies on. A model's own words vary with the processor, so
# they are not checked.
EXPECTED_OUTPUTS = {
    "01_langchain_quick_start": ["Which customer has spent the most?", "adds solution"],
    "02_llamaindex_text_to_sql": ["Which owner has the most pets?", "expected: [('Okafor',)]"],
    "03_inside_sala": ["'count', 'discount', 'convert'", "+multiply", "image/png"],
    "04_does_it_help": ["points of match", "accuracy"],
    "05_agent_memory": ["---\n\nAnd 13?", "Call: refund(number=31)"],
}


def list_outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def extract_text(output):
    data = output.get("data", {})
    texts = [text for mime_type, text in data.items() if mime_type.startswith("text/")]
    return "\n".join([output.get("text", ""), *data, *texts])


@pytest.mark.model
@pytest.mark.slow
@parametrize_notebooks
def test_it_runs_without_a_key(path, tmp_path, monkeypatch):
    notebook = nbformat.read(path, as_version=4)
    code = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "code")
    for model in re.findall(r'"((?:HuggingFaceTB|sentence-transformers)/[\w.-]+)"', code):
        require_model(model)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # on a busy machine, torch's threads spin
    monkeypatch.delenv("OPENAI_API_KEY")

    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()

    output_text = "\n".join(map(extract_text, list_outputs(notebook)))
    assert [text for text in EXPECTED_OUTPUTS[path.stem] if text not in output_text] == []
    assert code.count("# Hosted") == 1


@parametrize_notebooks
def test_its_saved_outputs_are_clean(path):
    outputs = list_outputs(nbformat.read(path, as_version=4))
    assert outputs
    for output in outputs:
        assert output.output_type != "error"
        assert output.get("name") != "stderr"
        assert not re.search(r"/(?:home|root|tmp|Users|work)/|it/s\]", extract_text(output))
