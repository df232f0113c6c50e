"""Score prompts with a local model, and store the results.

A token's margin is its logit less the highest other logit, so greedy decoding gives a solution
exactly when no margin is negative. A line of `margins.jsonl` has a pool's name, the index of a
held-out example, the indices of its shots, and its solution's margins in tenths.
"""

import json
import sys
from functools import cache
from importlib import import_module
from pathlib import Path

lazy import torch
lazy from transformers import AutoModelForCausalLM, AutoTokenizer

from langchain_sala import read_examples

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
END_OF_TURN = "<|im_end|>"
MARGINS_PATH = Path(__file__).with_name("margins.jsonl")
MIN_MARGIN, MAX_MARGIN = -5, 6


@cache
def load_tokenizer():
    return AutoTokenizer.from_pretrained(MODEL)


@cache
def load_model():
    return AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32).eval()


def read_system_prompt(directory):
    """Return the system prompt that `measure.py` uses for this pool."""
    sys.path.append(str(directory.parents[2] / "reference"))
    rows = [*read_examples(directory / "pool.jsonl"), *read_examples(directory / "queries.jsonl")]
    return import_module("measure").build_system_prompt(directory, rows)


def read_margins():
    """Return (pool name, (index, shots), margins) for each stored prompt."""
    lines = map(json.loads, MARGINS_PATH.read_text().splitlines())
    return [
        (name, (index, shots), [m / 10 for m in tenths]) for name, index, shots, tenths in lines
    ]


def append_margins(pool, prompts):
    system = read_system_prompt(pool.directory)
    for index, shots in prompts:
        margins = compute_margins(system, [pool.examples[i] for i in [*shots, index]])
        tenths = (10 * margins.clamp(MIN_MARGIN, MAX_MARGIN)).floor().int().tolist()
        with MARGINS_PATH.open("a") as file:
            print(json.dumps([pool.name, index, shots, tenths], separators=",:"), file=file)


def compute_margins(system, examples):
    """Return the margins of the last example's solution, after the other examples."""
    messages = [{"role": "system", "content": system}]
    for example in examples:
        messages.append({"role": "user", "content": example["question"]})
        messages.append({"role": "assistant", "content": example["answer"]})
    tokenizer, answer = load_tokenizer(), messages.pop()["content"] + END_OF_TURN
    prompt = tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
    prompt_ids, answer_ids = tokenizer([prompt, answer], add_special_tokens=False).input_ids
    with torch.inference_mode():
        input_ids = torch.tensor([prompt_ids + answer_ids[:-1]])
        logits = load_model()(input_ids, logits_to_keep=len(answer_ids)).logits[0]
    targets = torch.tensor(answer_ids)[:, None]
    return logits.gather(1, targets)[:, 0] - logits.scatter(1, targets, -torch.inf).amax(1)
