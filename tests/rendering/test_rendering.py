import re
import subprocess
import sys
from dataclasses import replace
from html.parser import HTMLParser
from io import StringIO

import pytest
from hypothesis import given
from hypothesis import strategies as st
from IPython.lib.pretty import pretty
from rich.console import Console

from langchain_sala import Catalogue, InputError, SALAExampleSelector, demo_examples
from langchain_sala.rendering import content
from langchain_sala.rendering.terminal import alignment_text

HOSTILE = "<script>x</script> [/red] [link=a]b :smile: $\\nope{ $ \x1b[2J\x9b\x07 \u202e \ud800"
NAMES = ["add", "subtract", "multiply", "select", "filter"]


def explain_pool(query, *sequences, question="Query?", **options):
    pool = [{"question": f"{question} {n}", "steps": steps} for n, steps in enumerate(sequences)]
    selector = SALAExampleSelector.from_examples(
        pool, steps_key="steps", parser=lambda _: query, k=50, **options
    )
    return selector.explain(question)


def render_in_colour(explanation, width=100):
    page = StringIO()
    Console(file=page, width=width, force_terminal=True).print(explanation)
    return page.getvalue()


class Page(HTMLParser):
    def __init__(self, explanation):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(explanation._repr_html_())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += f"{data} "


def render_all_forms(explanation):
    plain = re.sub(r"\x1b\[[\d;]*m", "", render_in_colour(explanation))
    return [" ".join(view.split()) for view in (str(explanation), plain, Page(explanation).text)]


def extract_words(figure):
    assert figure._repr_png_().startswith(b"\x89PNG")
    return " ".join(text.get_text() for text in figure.findobj(lambda a: hasattr(a, "get_text")))


@pytest.mark.parametrize(
    ("query", "steps", "written"),
    [
        (["add", "divide"], ["add", "divide"], "add, divide"),
        (["add", "divide"], ["add", "multiply"], "add, divide~multiply"),
        (["add"], ["select", "add", "add"], "+select, add, +add"),
        (["select", "add", "filter"], ["add"], "-select, add, -filter"),
    ],
)
def test_an_alignment_reads_as_an_edit(query, steps, written):
    explanation = explain_pool(query, steps)
    assert alignment_text(explanation.steps, explanation.matches[0]).plain == written


@given(*[st.lists(st.sampled_from(NAMES), min_size=1, max_size=7)] * 2)
def test_an_alignment_spells_out_both_sequences(query, steps):
    explanation = explain_pool(query, steps)
    pieces = content.list_diff_segments(explanation.steps, explanation.matches[0])
    assert [text.lstrip("-").split("~")[0] for kind, text in pieces if kind != "extra"] == query
    assert [text.lstrip("+").split("~")[-1] for kind, text in pieces if kind != "missing"] == steps


def test_every_view_gives_the_reasons():
    selector = SALAExampleSelector.from_examples(demo_examples(), k=3)
    explanation = selector.explain("Mia buys 3 pens at $4 each and pays $20. What is her change?")
    explanation = replace(explanation, fallback="it timed out")
    expected = [
        ", ".join(explanation.steps),
        "the local parser",
        "it timed out",
        f"{explanation.likely[0][1]:.0%}",
        *(f"{match.score:.2f} {match.question}" for match in explanation.matches),
    ]
    for view in render_all_forms(explanation):
        assert [text for text in expected if text not in view] == []
    assert "\x1b" not in str(explanation)
    assert pretty(explanation) == str(explanation)


def test_users_text_stays_text():
    explanation = replace(explain_pool(["add"], ["add"], question=HOSTILE), fallback=HOSTILE)
    for view in render_all_forms(explanation):
        assert view.count("<script>x</script> [/red] [link=a]b :smile: $\\nope{ $") == 3
        assert view.isprintable()
    assert Page(explanation).tags <= {"div", "table", "tr", "th", "td", "p", "span", "br"}
    assert "mathjax_ignore" in explanation._repr_html_()
    assert "$\\nope{ $" in " ".join(extract_words(explanation.plot()).split())
    assert "$\\nope{ $" in extract_words(Catalogue(encoder="$\\nope{ $").plot(["add"]))


def test_an_empty_selection_says_so():
    explanation = SALAExampleSelector.from_examples([]).explain("Anything?")
    for view in (*render_all_forms(explanation), extract_words(explanation.plot())):
        assert "No examples were selected." in view
    with pytest.raises(InputError, match="position=0 is out of range"):
        explanation.plot(0)


def test_an_example_with_no_steps_says_so():
    explanation = explain_pool(["add"], ["add"], [])
    assert all("no steps" in view for view in render_all_forms(explanation))
    assert "No steps to align" in extract_words(explanation.plot(0))


def test_a_plot_holds_the_costs_and_the_path():
    explanation = explain_pool(["select", "add"], ["select", "filter", "add"])
    panel = explanation.plot(-1).axes[0]
    costs = panel.images[0].get_array()
    assert costs.shape == (2, 3)
    assert costs[1, 1] == explanation.catalogue.distance("add", "filter")
    assert [(y, x) for x, y in panel.lines[0].get_xydata()] == explanation.matches[0].path


def test_many_matches_are_cut_to_the_best():
    explanation = explain_pool(["add"], *[["add"]] * 12, ["select"])
    words = extract_words(explanation.plot())
    assert "best 12 of 13" in words
    assert words.count("score 1.00") == 12


def test_long_sequences_fit():
    explanation = explain_pool(NAMES * 20, NAMES[::-1] * 20, ["add"])
    assert max(map(len, str(explanation).splitlines())) <= 100
    assert "subtract" in render_in_colour(explanation, width=30)
    figure = explanation.plot()
    assert "score" in extract_words(figure)
    assert max(figure.get_size_inches()) < 12
    assert all(len(panel.get_yticks()) < 20 for panel in figure.axes)


def test_the_map_shows_the_catalogues_distances():
    catalogue = Catalogue()
    table = catalogue.plot(["select", "add"]).axes[0].images[0].get_array()
    assert table[0, 1] == catalogue.distance("select", "arithmetic:add")
    large = catalogue.with_steps(f"tool_{n}" for n in range(287)).plot()
    assert "300 operations" in extract_words(large)
    assert max(large.get_size_inches()) < 12
    assert "no steps" in extract_words(catalogue.plot([]))


def test_plotting_without_matplotlib_names_the_extra():
    code = (
        "import sys; sys.modules['matplotlib'] = None\n"
        "from langchain_sala import Catalogue; Catalogue().plot()"
    )
    failed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert ".[plot]" in failed.stderr
