"""Count the calls and prompt tokens that each method spends on building one pool.

    python -m benchmarks.build_cost PATH/TO/gsm8k/pool.jsonl

The model is scripted: every response is usable, it induces nothing, and a token is four bytes.
"""

import argparse
from typing import Any

from langchain_core.prompt_values import PromptValue
from langchain_core.runnables import RunnableLambda

from langchain_sala import SALAExampleSelector, read_examples
from langchain_sala.llm.usage import Usage
from langchain_sala.operations.methods import Method
from tests.endpoint import Request, Script


def generate_scripted_response(prompt: PromptValue) -> Any:
    messages = [{"content": message.text} for message in prompt.to_messages()]
    return Script()(Request({"messages": messages}))


def measure_usage(examples: list[dict[str, Any]], method: Method) -> Usage:
    llm = RunnableLambda(generate_scripted_response)
    report = SALAExampleSelector.from_examples(
        examples, llm=llm, method=method, cache=False, progress=False
    ).report
    print(f"{method}: {report.usage}; {len(report.failures)} failures")
    return report.usage


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pool", help="a file of examples, each with a question and an answer")
    examples = read_examples(parser.parse_args().pool)
    print(f"{len(examples):,} examples, counted against a scripted model")
    default, paper = measure_usage(examples, "default"), measure_usage(examples, "paper")
    print(f"{paper.calls / default.calls:.1f} times fewer calls (target: 10)")
    print(
        f"{paper.prompt_tokens / default.prompt_tokens:.1f} times fewer prompt tokens (target: 5)"
    )


if __name__ == "__main__":
    main()
