"""The paper's four benchmarks, as rows with `question`, `answer` and `final`."""

import http.client
import json
import random
import re
import urllib.request
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from langchain_sala.errors import InputError
from langchain_sala.evaluation.saving import create_directory
from langchain_sala.examples.entry import Example
from langchain_sala.examples.files import read_examples
from langchain_sala.llm.cache import get_cache_directory

_STRATEGYQA_MEMBER = "strategyqa_train.json"
_POOL_FRACTION = 0.7


def _convert_gsm8k(row: Example) -> Example:
    final = row["answer"].split("####")[1].strip().replace(",", "")
    return {"question": row["question"], "answer": row["answer"], "final": final}


def _convert_svamp(row: Example) -> Example:
    body = row["Body"].strip()
    final, equation = (re.sub(r"\.0\b", "", str(row[key])) for key in ("Answer", "Equation"))
    # The whole equation comes in brackets, with spaces inside them.
    equation = re.sub(r"^\( (.*) \)$", r"\1", equation).replace("( ", "(").replace(" )", ")")
    return {
        "question": f"{body}{'.' if body[-1:].isalnum() else ''} {row['Question'].strip()}",
        "answer": f"{equation} = {final}",
        "final": final,
    }


def _convert_commonsenseqa(row: Example) -> Example:
    options = {
        choice["label"]: f"({choice['label']}) {choice['text']}"
        for choice in row["question"]["choices"]
    }
    return {
        "question": " ".join([row["question"]["stem"], *options.values()]),
        "answer": options[row["answerKey"]],
        "final": row["answerKey"],
    }


def _convert_strategyqa(row: Example) -> Example:
    final = str(bool(row["answer"]))
    answer = " ".join([*row["facts"], f"So the answer is {final}."])
    return {"question": row["question"], "answer": answer, "final": final}


class Benchmark(NamedTuple):
    """A benchmark's source, and how it is parsed and graded.

    Attributes:
        files: The pool's file and the queries', or one file that is split 70:30.
    """

    base_url: str
    files: tuple[str, ...]
    convert: Callable[[Example], Example]
    rule: str
    judge: str


BENCHMARKS: Mapping[str, Benchmark] = {
    "gsm8k": Benchmark(
        "https://raw.githubusercontent.com/openai/grade-school-math/master/grade_school_math/data",
        ("train.jsonl", "test.jsonl"),
        _convert_gsm8k,
        "numeric",
        "judge-numeric",
    ),
    "svamp": Benchmark(
        # The authors publish one file. This copy has the 700:300 split, the paper's sizes.
        "https://huggingface.co/datasets/ChilleD/SVAMP/resolve/"
        "5e0bf1e5e7c0e9c4bc39180d224f41f3f801b7ef",
        ("train.json", "test.json"),
        _convert_svamp,
        "numeric",
        "judge-numeric",
    ),
    "commonsenseqa": Benchmark(
        "https://s3.amazonaws.com/commensenseqa",  # The bucket is spelt so.
        ("train_rand_split.jsonl", "dev_rand_split.jsonl"),
        _convert_commonsenseqa,
        "choice",
        "judge-text",
    ),
    "strategyqa": Benchmark(
        "https://storage.googleapis.com/ai2i/strategyqa/data",
        ("strategyqa_dataset.zip",),
        _convert_strategyqa,
        "boolean",
        "judge-boolean",
    ),
}


def load_benchmark(
    name: str, folder: str | Path | None = None
) -> tuple[list[Example], list[Example]]:
    """A benchmark's pool and queries.

    Args:
        name: "gsm8k", "svamp", "commonsenseqa" or "strategyqa".
        folder: Read `folder/name/` and download nothing. It has the files as published, or
            `pool.jsonl` and `queries.jsonl`. By default they are downloaded once, into the cache.
    """
    if name not in BENCHMARKS:
        raise InputError(f"Unknown benchmark {name!r}. The benchmarks are {', '.join(BENCHMARKS)}.")
    benchmark = BENCHMARKS[name]
    root = (
        create_directory(get_cache_directory() / "benchmarks", 0o700) if folder is None else folder
    )
    directory = Path(root) / name
    if (directory / "pool.jsonl").exists():
        return read_examples(directory / "pool.jsonl"), read_examples(directory / "queries.jsonl")
    parts = []
    for file in benchmark.files:
        path = directory / file
        if path.exists():
            parts.append(_read_file(path, benchmark))
        elif folder is None:
            parts.append(_download_file(f"{benchmark.base_url}/{file}", path, benchmark))
        else:
            raise InputError(
                f"{directory} contains neither pool.jsonl nor {file}, which is at "
                f"{benchmark.base_url}/{file}"
            )
    if len(parts) == 2:
        return parts[0], parts[1]
    rows = random.Random(0).sample(parts[0], len(parts[0]))
    pool_size = round(_POOL_FRACTION * len(rows))
    return rows[:pool_size], rows[pool_size:]


def _read_file(path: Path, benchmark: Benchmark) -> list[Example]:
    try:
        rows = _read_zip_member(path) if path.suffix == ".zip" else read_examples(path)
        return [benchmark.convert(row) for row in rows]
    except (LookupError, TypeError, AttributeError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is not in the benchmark's published form: {error!r}") from error


def _read_zip_member(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read(_STRATEGYQA_MEMBER))


def _download_file(url: str, path: Path, benchmark: Benchmark) -> list[Example]:
    """Download a file, and cache it only if it parses, so that an error page is never cached."""
    partial_path = path.with_name(f"partial-{path.name}")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with urllib.request.urlopen(url, timeout=60) as response:
            partial_path.write_bytes(response.read())
        rows = _read_file(partial_path, benchmark)
        partial_path.replace(path)
    except (OSError, http.client.HTTPException, InputError) as error:
        raise InputError(
            f"{url} cannot be downloaded ({error}). Save it as {path}, or set --data (folder) to "
            "a directory that contains the benchmarks."
        ) from error
    finally:
        partial_path.unlink(missing_ok=True)
    return rows
