"""`sala demo`."""

from typing import Annotated

from typer import Argument, Option
lazy from rich.console import Console
lazy from rich.table import Table
lazy from rich.text import Text

lazy from langchain_sala.demo import demo_examples, select_by_word_overlap
lazy from langchain_sala.ranking.explanation import Explanation, Match
lazy from langchain_sala.rendering.content import LEGEND, sanitize_for_display
lazy from langchain_sala.rendering.terminal import alignment_text, render_summary_grid
lazy from langchain_sala.selector import SALAExampleSelector

QUESTIONS = {
    "maths": "A farmer matches 48 apples and 36 pears and shares them equally among 7 baskets. "
    "How many go in each basket?",
    "sql": "Show albums by Queen.",
}


def run_demo_command(
    question: Annotated[
        str | None, Argument(help="A word problem, or a question about a music shop's data.")
    ] = None,
    k: Annotated[int, Option("--k", "-k", help="How many examples to select.")] = 4,
    pool: Annotated[
        str | None, Option(help="maths or sql. By default both, or the one that fits the question.")
    ] = None,
) -> None:
    """Select examples from the bundled pools. Needs no key or download."""
    kinds = [pool] if pool else list(QUESTIONS)
    selectors = {
        kind: SALAExampleSelector.from_examples(demo_examples(kind), k=k) for kind in kinds
    }
    if question is not None:
        kinds = [max(kinds, key=lambda kind: selectors[kind].explain(question).relevance)]
    console = Console(highlight=False)
    for kind in kinds:
        console.rule(f"The bundled {kind} pool, with no model")
        _print_selection(
            console, selectors[kind], QUESTIONS[kind] if question is None else question
        )


def _print_selection(console: Console, selector: SALAExampleSelector, question: str) -> None:
    explanation = selector.explain(question)
    console.print(f"{selector.report}.\n")
    console.print(render_summary_grid(explanation))

    table = Table("#", "SALA selects", "Word similarity would select", show_lines=True, expand=True)
    word_overlap_matches = select_by_word_overlap(selector.entries(), explanation)
    for index, matches in enumerate(zip(explanation.matches, word_overlap_matches, strict=True)):
        table.add_row(str(index), *(_render_match(explanation, match) for match in matches))
    console.print("", table)
    console.print(Text("   ".join(LEGEND.values()), "dim"))

    console.print("\nThe final prompt\n", style="bold")
    lines = selector.as_prompt().format(question=question).splitlines()
    console.print(
        Text("\n".join(sanitize_for_display(line, len(line)) for line in lines)), soft_wrap=True
    )


def _render_match(explanation: Explanation, match: Match) -> Text:
    return Text.assemble(
        sanitize_for_display(match.question),
        (f"\nscore {match.score:.2f}: ", "dim"),
        alignment_text(explanation.steps, match),
        (f"\nshows {', '.join(match.names)}" if match.names else "", "dim"),
    )
