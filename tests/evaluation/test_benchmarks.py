"""The loaders, on made-up rows in each benchmark's published form."""

import json
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from langchain_sala.errors import InputError
from langchain_sala.evaluation import load_benchmark
from langchain_sala.evaluation.benchmarks import BENCHMARKS

PUBLISHED = {
    "gsm8k": {"question": "Twice 600?", "answer": "600*2 = <<600*2=1200>>1200\n#### 1,200"},
    "svamp": {
        "Body": "Al has 10 figs, eats 3 and then 2.5",
        "Question": "How many remain?",
        "Equation": "( 10.0 - ( 3.0 + 2.5 ) )",
        "Answer": "4.5",
    },
    "commonsenseqa": {
        "answerKey": "B",
        "question": {
            "stem": "Where do fish live?",
            "choices": [{"label": "A", "text": "sky"}, {"label": "B", "text": "sea"}],
        },
    },
    "strategyqa": {"question": "Can a fig sing?", "answer": False, "facts": ["Figs are fruit."]},
}
EXPECTED = {
    "gsm8k": ("Twice 600?", PUBLISHED["gsm8k"]["answer"], "1200"),
    "svamp": (
        "Al has 10 figs, eats 3 and then 2.5. How many remain?",
        "10 - (3 + 2.5) = 4.5",
        "4.5",
    ),
    "commonsenseqa": ("Where do fish live? (A) sky (B) sea", "(B) sea", "B"),
    "strategyqa": ("Can a fig sing?", "Figs are fruit. So the answer is False.", "False"),
}


@pytest.fixture
def folder(tmp_path):
    for name, benchmark in BENCHMARKS.items():
        (tmp_path / "data" / name).mkdir(parents=True)
        for file in benchmark.files:
            path = tmp_path / "data" / name / file
            if path.suffix == ".zip":
                with zipfile.ZipFile(path, "w") as archive:
                    archive.writestr("strategyqa_train.json", json.dumps([PUBLISHED[name]] * 10))
            else:
                row = PUBLISHED[name]
                path.write_text(json.dumps([row] if path.suffix == ".json" else row) + "\n")
    return tmp_path / "data"


@pytest.fixture
def homes(folder, monkeypatch):
    """Serve `folder` on loopback as every benchmark's home."""
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        for name, benchmark in BENCHMARKS.items():
            home = f"http://127.0.0.1:{server.server_port}/{name}"
            monkeypatch.setitem(BENCHMARKS, name, benchmark._replace(base_url=home))
        yield folder
        server.shutdown()


@pytest.mark.parametrize("name", BENCHMARKS)
def test_a_benchmark_is_downloaded_once_or_read_from_a_directory(name, homes):
    pool, queries = load_benchmark(name)
    assert pool[0] == queries[0]
    assert (pool[0]["question"], pool[0]["answer"], pool[0]["final"]) == EXPECTED[name]
    assert (len(pool), len(queries)) == ((7, 3) if name == "strategyqa" else (1, 1))
    moved = homes.rename(homes.with_name("moved"))
    assert load_benchmark(name) == load_benchmark(name, moved) == (pool, queries)


def test_a_bad_download_is_named_and_not_cached(homes):
    path = homes / "gsm8k" / "train.jsonl"
    good = path.read_text()
    path.write_text("<html>Sign in to this network</html>")
    with pytest.raises(InputError, match=r"train\.jsonl cannot be downloaded"):
        load_benchmark("gsm8k")
    path.write_text(good)
    assert load_benchmark("gsm8k")[0][0]["final"] == "1200"


def test_a_missing_file_or_benchmark_is_named(tmp_path):
    with pytest.raises(InputError, match=r"neither pool\.jsonl nor train\.json"):
        load_benchmark("svamp", tmp_path)
    with pytest.raises(InputError, match="Unknown benchmark 'math'"):
        load_benchmark("math", tmp_path)
