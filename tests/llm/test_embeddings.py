import logging

import pytest
from langchain_core.embeddings import Embeddings

from langchain_sala import InputError, SALAExampleSelector

TOPICS = [("parcel", "package"), ("password", "login"), ("invoice", "bill")]
POOL = [
    {
        "question": f"About my {word}",
        "answer": f"We have a whole page of help on the {word} for you.",
    }
    for word, _ in TOPICS
]


class Synonyms(Embeddings):
    """Gives each pair of synonyms a direction of its own, and records what it is asked."""

    def __init__(self, model="synonyms", shift=0):
        self.model, self.shift, self.texts, self.is_down = model, shift, [], False

    def embed_documents(self, texts):
        if self.is_down:
            raise ConnectionError("no route, key sk-secret")
        self.texts += texts
        indicators = [
            [any(word in text for word in pair) for pair in TOPICS] + [0.1] for text in texts
        ]
        return [row[self.shift :] + row[: self.shift] for row in indicators]

    def embed_query(self, text):
        return self.embed_documents([text])[0]


def select_by_synonyms(selector):
    return [selector.select_examples(f"Lost {synonym}", k=1)[0] for _, synonym in TOPICS]


def test_questions_are_embedded_unless_that_is_turned_off():
    assert select_by_synonyms(SALAExampleSelector.from_examples(POOL, Synonyms())) == POOL
    model = Synonyms()
    select_by_synonyms(SALAExampleSelector.from_examples(POOL, model, embed_questions=False))
    assert model.texts
    assert not [text for text in model.texts if text.startswith(("About", "Lost"))]


def test_a_restart_embeds_only_one_text(tmp_path):
    SALAExampleSelector.from_examples(POOL, Synonyms(), store=tmp_path / "a.sala")
    model = Synonyms()
    loaded = SALAExampleSelector.load(tmp_path / "a.sala", embeddings=model)
    built = SALAExampleSelector.from_examples(POOL, model, store=tmp_path / "a.sala")
    assert len(model.texts) == 2  # one for each of the two selectors
    assert select_by_synonyms(loaded) == select_by_synonyms(built) == POOL


@pytest.mark.parametrize("is_built_with", [True, False])
def test_another_model_is_noticed_and_another_name_for_it_is_not(tmp_path, is_built_with):
    path = tmp_path / "a.sala"
    SALAExampleSelector.from_examples(POOL, Synonyms() if is_built_with else None, store=path)
    assert select_by_synonyms(SALAExampleSelector.load(path, embeddings=Synonyms())) == POOL
    assert select_by_synonyms(SALAExampleSelector.load(path, embeddings=Synonyms("alias"))) == POOL
    with pytest.raises(InputError, match="come from synonyms"):
        SALAExampleSelector.load(path, embeddings=Synonyms(shift=1))


def test_selection_uses_words_during_an_outage_with_one_warning(caplog):
    model = Synonyms()
    selector = SALAExampleSelector.from_examples(POOL, model, k=1)
    model.is_down = True
    caplog.clear()
    with caplog.at_level(logging.WARNING):
        assert [selector.select_examples(f"Lost {word}")[0] for word, _ in TOPICS] == POOL
    assert ["word matching" in message for message in caplog.messages] == [True]
    assert "sk-secret" not in caplog.text
    model.is_down = False
    assert select_by_synonyms(selector) == POOL


def test_a_pool_built_in_an_outage_gets_its_vectors_later(tmp_path):
    model = Synonyms()
    model.is_down = True
    selector = SALAExampleSelector.from_examples(POOL, model, store=tmp_path / "a.sala")
    assert selector.select_examples("Lost parcel", k=1) == POOL[:1]
    assert (
        select_by_synonyms(SALAExampleSelector.load(tmp_path / "a.sala", embeddings=Synonyms()))
        == POOL
    )


async def test_async_callers_make_only_async_calls():
    class AsyncOnly(Synonyms):
        def embed_documents(self, texts):
            raise AssertionError("a blocking call")

        async def aembed_documents(self, texts):
            return super().embed_documents(texts)

    selector = await SALAExampleSelector.afrom_examples(POOL[:2], AsyncOnly(), k=1)
    await selector.aadd_example(POOL[2])
    assert [(await selector.aselect_examples(f"Lost {word}"))[0] for _, word in TOPICS] == POOL


@pytest.mark.parametrize("is_reopened", [False, True])
def test_vectors_of_another_size_are_not_stored(is_reopened, tmp_path, caplog):
    path, model = tmp_path / "pool.sala", Synonyms()
    selector = SALAExampleSelector.from_examples(POOL, model, store=path)
    if is_reopened:
        selector = SALAExampleSelector.load(path, embeddings=model)
    model.embed_documents = lambda texts: [[1.0, 2.0]] * len(texts)
    selector.add_examples([{"question": f"Add {n}", "answer": f"{n} + 1"} for n in range(2)])
    assert "dimension 2; expected 4" in caplog.text
    reloaded = SALAExampleSelector.load(path, embeddings=Synonyms())
    assert [len(entry.vector) for entry in reloaded.entries()] == [4] * 5


def test_one_unusable_vector_does_not_cost_the_others():
    class Zeros(Synonyms):
        def embed_documents(self, texts):
            pairs = zip(texts, super().embed_documents(texts), strict=True)
            return [[0] * 4 if text == "???" else vector for text, vector in pairs]

    pool = [{**POOL[0], "question": "???"}, *POOL]
    assert select_by_synonyms(SALAExampleSelector.from_examples(pool, Zeros())) == POOL


async def test_a_query_is_embedded_like_the_pools_questions():
    class Asymmetric(Synonyms):
        def embed_query(self, text):
            return Synonyms(shift=1).embed_query(text)

    selector = SALAExampleSelector.from_examples(POOL, Asymmetric(), k=1)
    assert select_by_synonyms(selector) == POOL
    assert await selector.aselect_examples("Lost package") == POOL[:1]


def test_a_different_model_that_is_down_at_load_is_never_used(tmp_path, caplog):
    SALAExampleSelector.from_examples(POOL, Synonyms(), store=tmp_path / "a.sala")
    model = Synonyms(shift=1)
    model.is_down = True
    selector = SALAExampleSelector.load(tmp_path / "a.sala", embeddings=model)
    model.is_down = False
    assert [selector.select_examples(f"Lost {word}", k=1)[0] for word, _ in TOPICS] == POOL
    selector.add_example({"question": "About my bill", "answer": "It is in your account."})
    assert selector.entries()[-1].vector is None
    assert "produces different ones" in caplog.text
