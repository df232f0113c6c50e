import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage, get_buffer_string

from langchain_sala import Catalogue, Operation, ReplyError, create_parse_chain
from langchain_sala.chains.proposals import read_operations
from langchain_sala.chains.step_lists import read_step_lists, read_steps
from langchain_sala.llm.responses import read_response, read_verdict
from tests.fakes import ADD, MULTIPLY, SUBTRACT, FakeChat, create_scripted_model

STEPS = ["select", "filter", ADD]


def parse_response(response):
    return create_parse_chain(create_scripted_model(response), attempts=1).invoke("How many?")


def create_truncated_message(text):
    return AIMessage(text, response_metadata={"finish_reason": "length"})


@pytest.mark.parametrize(
    "response",
    [
        "select, filter, arithmetic:add",
        "Select, Filter, and Arithmetic: Add.",
        "select -> filter -> add",
        "select filter arithmetic:add",
        "['select', 'filter', 'arithmetic:add']",
        "['select, 'filter' 'arithmetic:add\"]",
        '{"steps": ["select", "filter", "arithmetic:add"]}',
        '```json\n{\n "steps": [\n  "select",\n  "filter",\n  "arithmetic:add"\n ]\n}\n```',
        '```\n[\n"select",\n"filter",\n"arithmetic:add"\n]\n```\nHere union was not needed.',
        "select\nfilter\narithmetic:add\n\nThis is how it works.",
        "1. select\n2. filter\n3. arithmetic:add\nThen sort, if you like.",
        "1. select 2. filter 3. arithmetic:add",
        "- **select**: take the figs, all of them\n- **filter** - the red ones\n- arithmetic (add)",
        "Sure! Here are the steps:\n\nselect, filter, arithmetic:add",
        "The steps are: select, filter, arithmetic:add",
        "**Steps:** `select`, `filter`, `arithmetic:add`",
        "select, filter, arithmetic:add\n\nExplanation: first select, then filter, then union.",
        "select, filter, arithmetic:add. We select first, then filter.",
        "['select', 'filter', 'arithmetic:add'] since union, sort are not needed",
        "<think>union, sort?</think>select, filter, arithmetic:add",
        "union, sort\nno, wait</seed:think>\nselect, filter, arithmetic:add",
        "selection, filtering, arithmetical:addition",
        "selct, filter, arithmetic_add",
        "select:apples, filter:red, arithmetic:+",
        "SELECT['a, b']; FILTER['#1', 'red']; ARITHMETIC['+ '27', '+', '53']",
        "Sequence: ['SELECT['x']', 'FILTER['#1', 'y']', 'ARITHMETIC['sum', '#1']']",
        "Sequence: SELECT['x']; UNION['#1']\nName list: ['select', 'filter', 'arithmetic:add']",
        "select, filter, arithmetic:add\nHuman: Question: next\nAI: union",
        "select，filter，arithmetic:add",
        AIMessage(
            [{"type": "thinking", "thinking": "union"}, {"type": "text", "text": ", ".join(STEPS)}]
        ),
        create_truncated_message("select, filter, arithmetic:add\nThis works becau"),
    ],
)
def test_form_is_read_tolerantly(response):
    assert parse_response(response) == STEPS


@pytest.mark.parametrize(
    ("response", "reason"),
    [
        ("", "empty"),
        ("<think>select, filter</think>", "empty"),
        ("<think>select, filter", "thinking"),
        ("I would select the apples and then filter them by their colour.", "no list"),
        ("Sorry, I cannot help with that.", "no list"),
        ("The answer is 42.", "no list"),
        ("select, teleport, filter", "'teleport'"),
        ("1. teleport\n2. select\n3. filter", "'teleport'"),
        ("teleport\nselect\nfilter", "'teleport'"),
        ("select\nteleport\nfilter", "'teleport'"),
        ("select, discount", "'discount'"),
        ("select, filter,", "unfinished"),
        ("['select', 'filter'", "unfinished"),
        ("[]", "no list"),
        ("filter, " * 600 + "filter", "601 steps"),
        (create_truncated_message("select, filter"), "cut off"),
        (create_truncated_message("1. select\n2. filter\n3. ari"), "cut off"),
        (create_truncated_message("select\nfilter\nari"), "cut off"),
        (
            AIMessage("select", response_metadata={"finish_reason": "content_filter"}),
            "content_filter",
        ),
        (AIMessage("", additional_kwargs={"refusal": "No."}), "refusal"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_content_is_checked_strictly(response, reason):
    with pytest.raises(ReplyError, match=reason):
        parse_response(response)


def format_chat_ml(messages):
    messages = "".join(f"<|im_start|>{m.type}\n{m.text}<|im_end|>\n" for m in messages)
    return f"{messages}<|im_start|>assistant\n"


@pytest.mark.parametrize("method", ["default", "paper"])
@pytest.mark.parametrize(
    "echo", [format_chat_ml, lambda messages: get_buffer_string(messages) + "\nAI: "]
)
def test_an_echoed_prompts_sample_answer_is_never_taken(method, echo):
    def create_chain(respond):
        return create_parse_chain(FakeChat(reply=respond), method=method)

    assert create_chain(lambda messages: echo(messages) + "union, sort").invoke("Why?") == [
        "union",
        "sort",
    ]
    for invalid_response in (echo, lambda messages: echo(messages).partition("Why?")[0]):
        with pytest.raises(ReplyError):
            create_chain(invalid_response).invoke("Why?")


@given(
    st.lists(st.sampled_from(Catalogue().steps), min_size=1, max_size=8),
    st.sampled_from([", ", "\n", "; ", " → "]),
)
def test_any_list_of_known_steps_reads_back(steps, separator):
    assert read_steps(separator.join(steps), Catalogue()) == tuple(steps)


@given(
    st.lists(st.sampled_from([*"[](){}:,.'\n -*1", "select", "add", "steps", "x"])).map("".join)
    | st.text()
)
def test_any_text_gives_known_steps_or_a_invalid_response_error(text):
    try:
        assert all(step in Catalogue() for step in read_steps(text, Catalogue()))
    except ReplyError as error:
        assert error.reply == text


def test_a_groups_lines_are_matched_by_id_and_invalid_ones_omitted():
    response = "q3: add\n[q1] multiply, subtract\nq2: add\nq2: subtract\nq9: sort\nq4: teleport\n"
    steps_by_id = read_step_lists(response, Catalogue(), ["q1", "q2", "q3", "q4", "q5"])
    assert steps_by_id == {"q1": (MULTIPLY, SUBTRACT), "q3": (ADD,)}
    as_json = '{\n "q1": ["select"],\n "q2": "sort"\n}'
    assert read_step_lists(as_json, Catalogue(), ["q1", "q2"]) == {
        "q1": ("select",),
        "q2": ("sort",),
    }


@pytest.mark.parametrize(
    ("response", "verdict"),
    [
        ("<1>", True),
        ("0", False),
        ("Yes, it overlaps.", True),
        ("**No.**", False),
        ("<0>\nNot <1>.", False),
        ("In the list, aggregate:sum computes this. <1>", True),
        ("Nothing in the list differentiates a function. <0>", False),
    ],
)
def test_verdicts(response, verdict):
    assert read_verdict(response) is verdict


@pytest.mark.parametrize(
    "response", ["<1> or <0>", "Nothing to say", "10 apples", "1. First we look"]
)
def test_unclear_verdicts_are_rejected(response):
    with pytest.raises(ReplyError):
        read_verdict(response)


@pytest.mark.parametrize(
    "response",
    [
        "Operation: Modulo\nFunction: Find a remainder.\nExample: 7 by 2?",
        "One is missing.\n**Name:** Modulo\n**Core function:** Find a remainder.",
        '[{"name": "modulo", "description": "Find a remainder."}]',
        "1. Modulo: Find a remainder.",
        "Operation: modulo [floor, truncate]\nFunction: Find a remainder.",
    ],
)
def test_proposed_operations(response):
    assert read_operations(response) == [Operation("modulo", "Find a remainder.")]


@pytest.mark.parametrize(
    "response", ["NONE", "None.", "No new operation needed.", "Operation: NONE"]
)
def test_no_proposal(response):
    assert read_operations(response) == []


@pytest.mark.parametrize(
    "response",
    ["Answer: 12 apples are left", "Operation: <one or two words>\nFunction: <one sentence>", "7"],
)
def test_a_malformed_proposal_is_rejected(response):
    with pytest.raises(ReplyError):
        read_operations(response)


@pytest.mark.parametrize(
    ("raw", "markdown"),
    [
        ('search(query="Who wrote Emma?")', 'search(query="Who wrote Emma?")'),
        ("Human: Who wrote Emma?\nAI: Austen", "Austen"),
        ("<|im_start|>user\nWho wrote Emma?<|im_end|>\n<|im_start|>assistant\nAusten", "Austen"),
        ("<think>Hm.</think>So:\n```sql\nSELECT 1\n```", "So:\n```sql\nSELECT 1\n```"),
    ],
)
def test_an_echo_is_removed_but_a_quotation_and_fences_stay(raw, markdown):
    assert read_response(raw, [HumanMessage("Who wrote Emma?")], 0).markdown == markdown


@pytest.mark.parametrize(
    "metadata",
    [{}, {"finish_reason": "stopstop"}, {"finish_reason": "stop", "stop_reason": "\n\n###"}],
)
def test_compatible_servers_ways_to_report_a_normal_end(metadata):
    assert parse_response(AIMessage("select", response_metadata=metadata)) == ["select"]
