"""`LocalChatModel` against transformers' own `generate`."""

import pytest
from langchain_core.messages import HumanMessage, SystemMessage

from langchain_sala.chains import local_model
from langchain_sala.chains.local_model import LocalChatModel, load_causal_model
from langchain_sala.errors import InputError
from tests.support import SMALL_MODEL, require_model

pytestmark = pytest.mark.model

SYSTEM_PROMPT = "You answer questions on geography and arithmetic, in as few words as you can."
QUESTIONS = [
    "What is the capital of France?",
    "Name the longest rivers of Africa, Asia and South America, with their lengths.",
    "Say yes.",
    "What is the capital of France?",
]
COUNTING_PROMPT = "Count from one to ten, with commas."


@pytest.fixture(scope="module")
def llm():
    # In bfloat16, the shape of a batch can tip a near tie between two tokens.
    return LocalChatModel(model=require_model(SMALL_MODEL), max_new_tokens=12, dtype="float32")


def test_batched_responses_with_a_shared_prefix_equal_plain_generate(llm):
    tokenizer, network = load_causal_model(SMALL_MODEL, "float32")
    prompts = [[SystemMessage(SYSTEM_PROMPT), HumanMessage(question)] for question in QUESTIONS]
    llm.invoke(prompts[0], max_tokens=1)

    for question, response in zip(QUESTIONS, llm.batch(prompts), strict=True):
        messages = [
            {"role": "system", "content": SYSTEM_PROMPT},
            {"role": "user", "content": question},
        ]
        inputs = tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, return_tensors="pt"
        )
        input_tokens = inputs["input_ids"].shape[1]
        output_ids = network.generate(**inputs, max_new_tokens=12, do_sample=False)[
            0, input_tokens:
        ]
        assert response.text == tokenizer.decode(output_ids, skip_special_tokens=True)
        assert response.usage_metadata["input_tokens"] == input_tokens
        assert response.usage_metadata["output_tokens"] == len(output_ids)
        ended = output_ids[-1] == tokenizer.eos_token_id
        assert response.response_metadata["finish_reason"] == ("stop" if ended else "length")


def test_a_shared_prefix_is_processed_once(llm):
    llm.invoke([SystemMessage(SYSTEM_PROMPT), HumanMessage("One")], max_tokens=1)
    input_tokens = []
    embeddings = local_model._get_shared_engine(
        SMALL_MODEL, "float32"
    ).network.get_input_embeddings()
    with embeddings.register_forward_pre_hook(
        lambda _, inputs: input_tokens.append(inputs[0].numel())
    ):
        response = llm.invoke([SystemMessage(SYSTEM_PROMPT), HumanMessage("Two")], max_tokens=1)
    assert sum(input_tokens) < 10 < response.usage_metadata["input_tokens"]


def test_stop_truncates_the_response_before_its_text(llm):
    full_text = llm.invoke(COUNTING_PROMPT).text
    stop = full_text.split()[2]
    response = llm.invoke(COUNTING_PROMPT, stop=[stop])
    assert response.text == full_text.partition(stop)[0]
    assert response.response_metadata["finish_reason"] == "stop"


def test_other_architectures_go_through_generate(llm, monkeypatch):
    packed = llm.invoke(COUNTING_PROMPT)
    monkeypatch.setattr(local_model, "_PACKABLE_MODEL_TYPES", set())
    monkeypatch.setattr(local_model, "_get_shared_engine", local_model._Engine)
    unpacked = llm.invoke(COUNTING_PROMPT)
    assert (unpacked.text, unpacked.usage_metadata) == (packed.text, packed.usage_metadata)


def test_a_failed_step_fails_its_calls_and_later_ones_work(llm, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(local_model._Engine, "_run_forward_pass", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            llm.invoke(COUNTING_PROMPT)
    assert llm.invoke(COUNTING_PROMPT, max_tokens=2, temperature=0.1).text


def test_a_template_with_no_system_role_gets_the_instructions_in_the_first_message(
    llm, monkeypatch
):
    expected = llm.invoke(f"{SYSTEM_PROMPT}\n\n{COUNTING_PROMPT}", max_tokens=3)
    tokenizer = local_model._get_shared_engine(SMALL_MODEL, "float32").tokenizer
    refusal = "{% if messages[0].role == 'system' %}{{ raise_exception('No.') }}{% endif %}"
    monkeypatch.setattr(tokenizer, "chat_template", refusal + tokenizer.chat_template)
    response = llm.invoke(
        [SystemMessage(SYSTEM_PROMPT), HumanMessage(COUNTING_PROMPT)], max_tokens=3
    )
    assert (response.text, response.usage_metadata) == (expected.text, expected.usage_metadata)


def test_an_oversized_prompt_is_rejected(llm):
    with pytest.raises(InputError, match="accepts at most 8,192"):
        llm.invoke("word " * 9000)


def test_a_directory_with_no_model_is_named(tmp_path):
    with pytest.raises(InputError, match="Cannot load model"):
        LocalChatModel(model=str(tmp_path)).invoke("Hello")
