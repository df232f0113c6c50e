"""What an LLM build asks, keeps and pays for."""

import asyncio
import re
import stat
from typing import Any

import pytest
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from pydantic import Field

from langchain_sala import BuildError, Catalogue, StoreError
from langchain_sala import SALAExampleSelector as Selector
from tests.endpoint import Request, Script, create_sum_examples, get_steps

EMBEDDINGS = DeterministicFakeEmbedding(size=8)


class Scripted(BaseChatModel):
    model: str | None = "scripted"
    script: Any = Field(default_factory=Script)
    requests: list = Field(default_factory=list)
    _llm_type = "scripted"

    def _generate(self, messages, stop=None, run_manager=None):
        request = Request({"messages": [{"content": message.text} for message in messages]})
        self.requests.append(request)
        return ChatResult(generations=[ChatGeneration(message=AIMessage(self.script(request)))])

    def of(self, *kinds):
        return [request for request in self.requests if request.kind in kinds]

    def parsed(self):
        return [text for request in self.of("group", "parse") for text in request.problems.values()]


def build_selector(examples, llm, **options):
    return Selector.from_examples(examples, EMBEDDINGS, llm=llm, **{"progress": False} | options)


def assert_correct_steps(selector):
    for entry in selector.entries():
        chain_input = "Question: {question}\nSolution: {answer}".format(**entry.example)
        assert list(entry.steps) == get_steps(chain_input)


def create_corrupting_model(corrupt, *kinds):
    """A model whose good responses of these kinds pass through `corrupt`."""
    return Scripted(script=lambda r: corrupt(Script()(r), r) if r.kind in kinds else Script()(r))


def create_examples(*questions):
    return [{"question": question, "answer": "1 + 1 = 2"} for question in questions]


@pytest.mark.parametrize("method", ["default", "paper"])
def test_a_repeated_build_makes_no_call(method):
    first, second = (Scripted(script=Script({"plums": "weighing"})) for _ in range(2))
    built, again = (
        build_selector(create_sum_examples(50), llm, method=method) for llm in (first, second)
    )
    assert built.report.usage.calls == len(first.requests)
    assert (second.requests, again.report.usage.calls) == ([], 0)
    assert again.report.reused >= 50
    assert again.entries() == built.entries()
    assert again.report.induced == built.report.induced == ("weighing",)


@pytest.mark.parametrize("update_method", ["add", "rebuild", "rebuild in a store"])
def test_adding_ten_pays_for_ten(update_method, tmp_path):
    options = {"store": tmp_path / "pool", "cache": False} if "store" in update_method else {}
    llm = Scripted(script=Script({"plums": "weighing"}))
    selector = build_selector(create_sum_examples(200), llm, **options)
    llm.requests.clear()
    if update_method == "add":
        selector.add_examples(create_sum_examples(15, start=195))
    else:
        selector = build_selector(create_sum_examples(210)[::-1], llm, **options)
    assert (len(selector), len(llm.requests), len(llm.parsed())) == (210, 1, 10)


def test_the_cache_is_private_and_contains_no_question(tmp_path):
    build_selector(create_sum_examples(30), Scripted())
    [file] = (tmp_path / "reply-cache").iterdir()
    assert [stat.S_IMODE(p.stat().st_mode) for p in (file.parent, file)] == [0o700, 0o600]
    assert b"arithmetic:add" in file.read_bytes()
    assert not any(text in file.read_bytes() for text in (b"Shop", b"plums", b"8 + 2"))


@pytest.mark.parametrize("method", ["default", "paper"])
def test_the_cache_omits_a_question_that_the_model_quotes(method, tmp_path):
    question = "Does Zofia's card 493817 weigh more than 三个苹果?"

    def quote_question(request):
        if request.kind != "induce" or "Zofia" not in request.asked:
            return Script({"Zofia": "weighing"})(request)
        return (
            f"Operation: weighing\nFunction: Find the mass of ZOFIA's card, as in {question}\n"
            f"Example: {question}\nSequence: SELECT['zofia']; WEIGHING['493817', '苹果']"
        )

    examples = [*create_sum_examples(5), {"question": question, "answer": "1 + 1 = 2"}]
    first, second = (
        build_selector(examples, Scripted(script=quote_question), method=method) for _ in range(2)
    )
    stored_bytes = (tmp_path / "reply-cache" / "results.sqlite").read_bytes().lower()
    assert b"find the mass" in stored_bytes
    assert not any(text in stored_bytes for text in (b"zofia", b"493817", b"card", rb"\u82f9"))
    assert second.report.usage.calls == 0
    assert second.catalogue.operations == first.catalogue.operations
    assert question in second.catalogue.operations["weighing"].description
    without_source = build_selector(examples[:-1], Scripted(script=quote_question), method=method)
    assert without_source.report.induced == ()


def test_the_cache_can_be_turned_off_or_moved(tmp_path):
    assert all(
        build_selector(create_sum_examples(5), Scripted(), cache=False).report.usage.calls
        for _ in range(2)
    )
    assert not list(tmp_path.iterdir())
    build_selector(create_sum_examples(5), Scripted(), cache=tmp_path / "mine")
    assert [path.name for path in tmp_path.iterdir()] == ["mine"]


def test_an_unusable_cache_stops_a_build_before_it_pays(tmp_path):
    (tmp_path / "results.sqlite").write_text("not a database")
    with pytest.raises(StoreError, match=r"results\.sqlite.*cache=False"):
        build_selector(create_sum_examples(5), llm := Scripted(), cache=tmp_path)
    assert not llm.requests


def test_an_unnamed_model_is_cached_only_under_a_given_key(caplog):
    def count_calls(**options):
        return build_selector(
            create_sum_examples(5), Scripted(model=None), **options
        ).report.usage.calls

    assert count_calls() == 6
    assert caplog.text.count("has no model name") == 1
    assert [count_calls(), *(count_calls(cache_key=key) for key in "aab")] == [6, 6, 0, 6]


def test_a_custom_prompts_results_are_not_reused_for_another_catalogue():
    options = {"prompts": {"parse": "Name the reasoning steps. Question: {question}"}}
    build_selector(create_sum_examples(5), Scripted(), **options)
    plain = Catalogue().with_operation("arithmetic", variants={})
    selector = build_selector(create_sum_examples(5), Scripted(), catalogue=plain, **options)
    assert {step for entry in selector.entries() for step in entry.steps} == {"arithmetic"}


def test_groups_share_a_constant_prefix_and_are_read_by_id(capsys):
    llm = create_corrupting_model(
        lambda response, _: "\n".join(response.split("\n")[:0:-1]), "group"
    )
    assert_correct_steps(build_selector(create_sum_examples(100), llm))
    assert (len(llm.of("group")), len(llm.of("parse"))) == (5, 5)
    for kind in ("induce", "group", "parse"):
        assert len({tuple(request.texts[:-1]) for request in llm.of(kind)}) == 1
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(("lines", "max_groups"), [(0, 2), (2, 4)])
def test_a_model_that_fails_on_groups_gets_individual_calls(lines, max_groups):
    llm = create_corrupting_model(
        lambda response, _: "\n".join(response.split("\n")[:lines]), "group"
    )
    assert_correct_steps(build_selector(create_sum_examples(160), llm, max_concurrency=1))
    assert len(llm.of("group")) <= max_groups


def test_a_model_that_repeats_one_answer_down_a_group_gets_individual_calls():
    llm = create_corrupting_model(
        lambda response, _: re.sub(": .*", ": arithmetic:subtract", response), "group"
    )
    assert_correct_steps(build_selector(create_sum_examples(100), llm))
    assert (len(llm.of("group")), len(llm.of("parse"))) == (1, 100)


def test_a_pool_that_really_has_one_sequence_is_audited_once():
    llm = Scripted()
    build_selector([{"question": f"{n} and 1?", "answer": f"{n} + 1"} for n in range(100)], llm)
    assert (len(llm.of("group")), len(llm.of("parse"))) == (5, 8)


def test_a_mostly_failing_build_stops_early_with_a_sample():
    llm = Scripted(script=lambda _: "I like turtles.")
    with pytest.raises(BuildError, match=r"10 of 10 failed.*I like turtles"):
        build_selector(create_sum_examples(2000), llm, max_concurrency=1)
    assert len(llm.requests) == 24 * 3 + 2 + 10 * 3


def test_failures_are_reported_and_tried_again_without_stopping_a_rebuild(tmp_path):
    def fail_on_plums(response, request):
        lines = zip(response.split("\n"), request.problems.values(), strict=True)
        return (
            "\n".join(line for line, chain_input in lines if "plums" not in chain_input) or "Pass."
        )

    for count in (105, 110):
        llm = create_corrupting_model(fail_on_plums, "group", "parse")
        report = build_selector(create_sum_examples(count), llm, store=tmp_path / "pool").report
        assert (report.examples, len(report.failures)) == (count, (count + 6) // 7)
    assert "could not be used" in report.failures[0].failure
    assert_correct_steps(
        build_selector(create_sum_examples(110), llm := Scripted(), store=tmp_path / "pool")
    )
    assert len(llm.parsed()) == 16


def test_induction_finds_a_rare_kind_and_stops_when_nothing_is_new():
    llm = Scripted(script=Script({"weekday": "calendar"}))
    selector = build_selector(
        [*create_sum_examples(400), *create_examples("Which weekday follows a leap day?")], llm
    )
    assert selector.report.induced == ("calendar",)
    assert selector.entries()[-1].steps[-1] == "calendar"
    assert (len(llm.of("induce")), len(llm.of("judge"))) == (4 * 8, 1)


def test_induction_does_not_depend_on_the_pools_order():
    script = Script({"plums": "weighing", "kites": "flying", "jars": "filling"})
    reports = [
        build_selector(examples, Scripted(script=script), cache=False).report
        for examples in (create_sum_examples(60), create_sum_examples(60)[::-1])
    ]
    assert reports[0].induced == reports[1].induced
    assert len(reports[0].induced) == 3


@pytest.mark.parametrize(
    ("method", "judged"),
    [("default", {"ratio", "duration", "tally"}), ("paper", {"ratio", "tally"})],
)
def test_names_are_merged_and_the_rest_judged_against_the_growing_catalogue(method, judged):
    names = ["ratio_scaling", "tally", "ratio", "duration", "sort"]
    proposals = {f"<{n}>": name for n, name in enumerate(names)}
    llm = Scripted(script=Script(proposals, duplicates=("tally",)))
    induced = build_selector(create_examples(*proposals), llm, method=method).report.induced
    assert set(induced) == judged - {"tally"}
    assert (len(llm.of("induce")), len(llm.of("judge"))) == (5, len(judged))
    accepted = []
    for request in llm.of("judge"):
        assert [name for name in induced if f"the {name} of" in request.texts[0]] == accepted
        accepted += [name for name in induced if f"the {name} of" in request.asked]


def test_the_paper_asks_about_each_question_alone_and_shows_no_solution():
    build_selector(create_sum_examples(40), llm := Scripted(), method="paper")
    assert [len(llm.of(kind)) for kind in ("induce", "parse", "group")] == [40, 40, 0]
    assert not any("Solution:" in request.prompt for request in llm.requests)


def test_a_model_that_cannot_induce_still_parses(caplog):
    assert_correct_steps(
        build_selector(create_sum_examples(40), create_corrupting_model(lambda *_: "Hm.", "induce"))
    )
    assert "24 induction or judging calls had no usable response" in caplog.text


@pytest.mark.parametrize("options", [{}, {"method": "paper"}, {"induce": False}])
def test_the_estimate_matches_what_is_spent(options):
    llm = Scripted()
    for examples in (create_sum_examples(61) + create_sum_examples(3), create_sum_examples(71)):
        llm.requests.clear()
        estimate = Selector.estimate(examples, llm=llm, **options)
        assert not llm.requests
        spent = build_selector(examples, llm, **options).report.usage
        assert estimate.calls == spent.calls > 0
        assert estimate.prompt_tokens == pytest.approx(spent.prompt_tokens, rel=0.05)
    assert Selector.estimate(examples, llm=llm, **options).calls == 0


def test_progress_goes_to_stderr(capsys):
    build_selector(create_sum_examples(30), Scripted(), progress=True)
    printed = capsys.readouterr()
    assert (printed.out, "30/30" in printed.err) == ("", True)


class AsyncModel(Scripted):
    """Answers `answered` calls, and then hangs."""

    answered: int = 1000
    loops: set = Field(default_factory=set)
    running: int = 0
    most_at_once: int = 0

    async def _agenerate(self, messages, stop=None, run_manager=None):
        self.loops.add(asyncio.get_running_loop())
        self.running, self.answered = self.running + 1, self.answered - 1
        self.most_at_once = max(self.most_at_once, self.running)
        try:
            await asyncio.sleep(0.05 if self.answered >= 0 else 1000)
        finally:
            self.running -= 1
        return self._generate(messages)


async def test_an_async_build_makes_a_bounded_number_of_calls_on_the_callers_loop():
    llm = AsyncModel()
    selector = await Selector.afrom_examples(
        create_sum_examples(100), llm=llm, max_concurrency=3, progress=False
    )
    await selector.aadd_examples(create_sum_examples(5, start=100))
    assert_correct_steps(selector)
    assert (llm.loops, llm.most_at_once) == ({asyncio.get_running_loop()}, 3)
    assert len(llm.requests) == 1000 - llm.answered


async def test_a_cancelled_build_stops_its_calls_and_keeps_its_results():
    llm, options = (
        AsyncModel(answered=3),
        {"max_concurrency": 2, "induce": False, "progress": False},
    )
    task = asyncio.create_task(
        Selector.afrom_examples(create_sum_examples(200), llm=llm, **options)
    )
    async with asyncio.timeout(30):
        while llm.answered > -2:
            await asyncio.sleep(0.01)
        task.cancel()
        while llm.running:
            await asyncio.sleep(0.01)
    await asyncio.sleep(0.1)  # time for any further call to start
    assert (task.cancelled(), llm.answered) == (True, -2)
    await Selector.afrom_examples(create_sum_examples(200), llm=(llm := AsyncModel()), **options)
    assert len(llm.parsed()) == 200 - 3 * 20


@pytest.mark.parametrize("error", [TypeError, KeyError])
def test_an_error_in_the_users_own_function_is_not_retried(error):
    def raise_error(request):
        raise error("oops")

    with pytest.raises(BuildError, match="oops"):
        build_selector(
            create_sum_examples(100), llm := Scripted(script=raise_error), max_concurrency=1
        )
    assert len(llm.requests) == (1 if error is TypeError else 10)


def test_a_build_continues_if_the_default_cache_cannot_be_created(tmp_path, monkeypatch, caplog):
    (tmp_path / "home").write_text("a file, so that not even root can make a folder in it")
    monkeypatch.setenv("SALA_CACHE_DIR", str(tmp_path / "home" / "cache"))
    assert_correct_steps(build_selector(create_sum_examples(5), Scripted()))
    assert caplog.text.count("not being cached") == 1


def test_the_paper_shows_an_induced_operation_with_its_example_and_sequence(tmp_path):
    illustration = "Example: How heavy is a plum?\nSequence: SELECT['plum']; WEIGHING['#1']"

    def script(request):
        response = Script({"plums": "weighing"})(request)
        return f"{response}\n{illustration}" if response.startswith("Operation") else response

    build_selector(
        create_sum_examples(3),
        first := Scripted(script=script),
        method="paper",
        store=tmp_path / "pool",
    )
    Selector.load(tmp_path / "pool", again := Scripted()).explain("Why?")
    assert [illustration in r.prompt for r in first.of("parse") + again.of("parse")] == [True] * 4
    assert not any(illustration in request.prompt for request in first.of("judge"))
