import pytest
from langchain_core.caches import InMemoryCache
from langchain_core.language_models import FakeListLLM
from langchain_core.messages import AIMessage
from langchain_core.prompts import ChatPromptTemplate, PromptTemplate
from langchain_core.runnables import RunnableLambda

from langchain_sala import (
    Catalogue,
    InputError,
    Operation,
    ReplyError,
    create_induction_chain,
    create_judge_chain,
    create_parse_chain,
    distinct_by_name,
)
from langchain_sala.chains.prompts import to_message_templates
from langchain_sala.llm import defaults, retry
from tests.fakes import ADD, FakeChat, create_scripted_model

CONVERT = Operation("convert", "Change the unit.")
MODULO = Operation("modulo", "Find a remainder.")


@pytest.fixture(autouse=True)
def disable_backoff(monkeypatch):
    monkeypatch.setattr(retry, "FIRST_WAIT_SECONDS", 0)


@pytest.mark.parametrize(
    ("create", "chain_input", "response", "result"),
    [
        (create_parse_chain, "Why {x}?", "select, add", ["select", ADD]),
        (create_induction_chain, {"question": "Why {x}?"}, "Convert: Change the unit.", [CONVERT]),
        (create_judge_chain, {"name": "Pick", "description": "Why {x}?"}, "<1>", True),
    ],
)
async def test_each_chain_works_alone_sync_and_async(create, chain_input, response, result):
    model = create_scripted_model(response)
    assert create(model).invoke(chain_input) == await create(model).ainvoke(chain_input) == result
    assert model.prompts[0][-1].text.endswith("Why {x}?")


@pytest.mark.parametrize(
    "model",
    [
        FakeListLLM(responses=["select"]),
        create_scripted_model("select").bind(stop=["x"]),
        create_scripted_model("select").with_retry(),
        create_scripted_model(ConnectionError()).with_fallbacks([create_scripted_model("select")]),
        RunnableLambda(lambda prompt: "select"),
    ],
    ids=["llm", "bind", "with_retry", "with_fallbacks", "lambda"],
)
async def test_wrapped_models_work(model):
    chain = create_parse_chain(model)
    assert chain.invoke("Why?") == await chain.ainvoke("Why?") == ["select"]


def test_the_default_shows_sample_parses_and_the_solution_and_the_paper_does_not():
    model, chain_input = (
        create_scripted_model("arithmetic:add"),
        {"question": "Sum?", "solution": "1 + 2 = 3"},
    )
    assert create_parse_chain(model).invoke(chain_input) == [ADD]
    assert create_parse_chain(model, method="paper").invoke(chain_input) == ["arithmetic"]
    default, [paper] = model.prompts
    assert sum(message.type == "ai" for message in default) >= 3
    assert "1 + 2 = 3" in default[-1].text
    assert "1 + 2 = 3" not in paper.text


def test_the_prefix_of_the_prompt_is_constant():
    model = create_scripted_model("select")
    create_parse_chain(model).batch(["One?", "Two?"])
    first, second = ([message.text for message in prompt[:-1]] for prompt in model.prompts)
    assert first == second


def test_an_unusable_response_is_reprompted_with_its_error_even_through_a_cache():
    model = create_scripted_model(
        "select, teleport", "select, teleport", "select", cache=InMemoryCache()
    )
    assert create_parse_chain(model).invoke("Why?") == ["select"]
    assert "'teleport' is not one of the operations" in model.prompts[1][-1].text


async def test_no_item_of_a_batch_gets_anothers_result():
    attempts = []

    def respond(messages):
        text = " ".join(message.text for message in messages)
        if "flaky" in text and not attempts:
            attempts.append(True)
            raise ConnectionError
        return "union" if "flaky" in text else "nonsense" if "hopeless" in text else "sort"

    chain, inputs = create_parse_chain(FakeChat(reply=respond)), ["flaky", "hopeless", "fine"]
    synchronous = chain.batch(inputs, return_exceptions=True)
    attempts.clear()
    for flaky, invalid, fine in (synchronous, await chain.abatch(inputs, return_exceptions=True)):
        assert (flaky, type(invalid), fine) == (["union"], ReplyError, ["sort"])


async def test_abatch_is_bounded():
    model = create_scripted_model("select", delay=0.05)
    await create_parse_chain(model).abatch([f"Q{n}?" for n in range(30)])
    assert 1 < max(model.load) <= defaults.MAX_CONCURRENCY


@pytest.mark.parametrize(
    "prompt",
    [
        "As {{json}}: {question}",
        PromptTemplate.from_template("As {json}: {{question}}", template_format="mustache"),
        ChatPromptTemplate([("human", "As {form}: {question}")]).partial(form="{json}"),
    ],
)
def test_a_prompt_can_be_replaced_and_stored(prompt):
    model = create_scripted_model("select")
    for form in (prompt, to_message_templates(prompt, "parse")):
        create_parse_chain(model, prompt=form).invoke("Why {x}?")
    assert [[m.text for m in messages] for messages in model.prompts] == [
        ["As {json}: Why {x}?"]
    ] * 2


def test_bad_input_is_rejected_before_any_call():
    model = create_scripted_model("select")
    with pytest.raises(InputError, match=r"must use \{question\}"):
        create_parse_chain(model, prompt="Parse {text}")
    with pytest.raises(InputError, match="empty"):
        create_parse_chain(model).invoke(" ")
    with pytest.raises(InputError, match="Operation"):
        create_judge_chain(model).invoke("modulo")
    assert not model.prompts


def test_the_parser_offers_only_its_catalogue():
    model = create_scripted_model("modulo")
    catalogue = Catalogue().with_operations([MODULO]).without("arithmetic")
    assert create_parse_chain(model, catalogue).invoke("Why?") == ["modulo"]
    assert "arithmetic:" not in " ".join(message.text for message in model.prompts[0])


@pytest.mark.parametrize(
    ("method", "expected_names"),
    [("default", ["discount", "count", "duration", "ratio"]), ("paper", ["count", "ratio"])],
)
def test_the_name_stage(method, expected_names):
    names = ["discount", "count", "count_items", "duration", "unit_ratio", "ratio"]
    assert [op.name for op in distinct_by_name(map(Operation, names), method)] == expected_names


def test_a_variant_under_another_name_is_not_induced_unless_variants_are_dropped():
    model = create_scripted_model(
        "Addition: Add two numbers.\nModulo: Find a remainder.\nConvert: Change the unit."
    )
    assert create_induction_chain(model).invoke("Why?") == [CONVERT]
    assert MODULO in create_induction_chain(model, method="paper").invoke("Why?")


def test_a_truncated_response_is_not_quoted_back_to_the_model():
    loop = AIMessage("arithmetic:sum, " * 40, response_metadata={"finish_reason": "length"})
    model = create_scripted_model(loop, "add")
    assert create_parse_chain(model).invoke("Why?") == [ADD]
    assert not any("arithmetic:sum" in message.text for message in model.prompts[1])


@pytest.mark.parametrize("create_chain", [create_induction_chain, create_judge_chain])
def test_a_prompt_shows_only_samples_that_are_correct_for_its_catalogue(create_chain):
    def get_sample_text(catalogue, **options):
        model = create_scripted_model("NONE <1>")
        create_chain(model, catalogue, **options).invoke({"question": "Why?", "name": "why"})
        return " ".join(message.text for message in model.prompts[0][1:-1])

    default_text = get_sample_text(Catalogue())
    assert "encode" in default_text
    assert "encode" not in get_sample_text(Catalogue().with_operation("encode"))
    assert len(get_sample_text(Catalogue().without("arithmetic"))) < len(default_text)
    assert get_sample_text(Catalogue(), method="paper") == ""
