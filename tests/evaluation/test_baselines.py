import bm25s
import numpy as np
import pytest
from langchain_core.embeddings import DeterministicFakeEmbedding, Embeddings
from langchain_core.prompts import FewShotPromptTemplate, PromptTemplate

from langchain_sala import SALAExampleSelector
from langchain_sala.evaluation import baselines
from langchain_sala.evaluation.baselines.lexical import BM25
from tests.evaluation.fakes import POOL, ScriptedModel

EMBEDDINGS = DeterministicFakeEmbedding(size=16)
FACTORIES = {
    "random": baselines.RandomSelector,
    "bm25": baselines.BM25Selector,
    "topk": lambda pool, k: baselines.TopKSelector(pool, EMBEDDINGS, k=k),
    "dpp": lambda pool, k: baselines.DPPSelector(pool, EMBEDDINGS, k=k),
    "skill-knn": lambda pool, k: baselines.SkillKNNSelector(
        pool, EMBEDDINGS, ScriptedModel(script=lambda messages: "Count."), k=k
    ),
}


def select_questions(selector, question):
    return [example["question"] for example in selector.select_examples({"question": question})]


@pytest.mark.parametrize("create_selector", FACTORIES.values(), ids=FACTORIES)
def test_each_behaves_as_a_langchain_selector(create_selector):
    prompt = FewShotPromptTemplate(
        example_selector=create_selector(POOL, k=3),
        example_prompt=PromptTemplate.from_template("Q: {question}"),
        suffix="Q: {input}",
        input_variables=["input"],
    )
    assert prompt.format(input="How many pens?").count("Q: ") == 4

    growing = create_selector([], k=5)
    assert select_questions(growing, "Pens?") == []
    assert len({growing.add_example(example) for example in POOL[:2]}) == 2
    growing.select_examples({"question": "Pens?"})[0]["question"] = "changed"
    assert sorted(select_questions(growing, "Pens?")) == [row["question"] for row in POOL[:2]]


def test_random_depends_on_the_seed_and_the_question_alone():
    first, again, other = (baselines.RandomSelector(POOL, seed=seed) for seed in (0, 0, 1))
    assert (
        select_questions(first, "b") != select_questions(first, "a") == select_questions(again, "a")
    )
    assert select_questions(other, "a") != select_questions(first, "a")


def test_bm25_scores_as_bm25s_does():
    texts = [row["question"] for row in POOL] + ["pens, pens and more pens"]
    query = "Ann has 12 pens. How many pens are left?"
    reference = bm25s.BM25()
    reference.index(bm25s.tokenize(texts, stopwords=None, show_progress=False), show_progress=False)
    [terms] = bm25s.tokenize(query, stopwords=None, return_ids=False, show_progress=False)
    assert BM25(texts).compute_scores(query) == pytest.approx(reference.get_scores(terms), rel=1e-5)


def test_bm25_takes_questions_with_no_words():
    selector = baselines.BM25Selector([{"question": "?"}, {"question": "1 + 2"}], k=1)
    assert select_questions(selector, "!") == ["?"]


def test_bm25_reads_scripts_without_spaces():
    pool = [{"question": "今天天气好吗"}, {"question": "他有几个苹果"}]
    assert select_questions(baselines.BM25Selector(pool, k=1), "苹果多少钱") == ["他有几个苹果"]


@pytest.mark.parametrize("name", ["bm25", "topk", "dpp"])
def test_the_nearest_comes_last(name):
    assert (
        select_questions(FACTORIES[name](POOL, k=4), POOL[7]["question"])[-1] == POOL[7]["question"]
    )


def test_dpp_greedily_maximises_the_determinant():
    texts = [row["question"] for row in POOL]
    vectors = np.array(EMBEDDINGS.embed_documents([*texts, "query"]))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    similarity = (vectors @ vectors.T + 1) / 2
    weights = np.exp((similarity[-1, :-1] - similarity[-1, :-1].max()) / 0.2)
    kernel = np.outer(weights, weights) * similarity[:-1, :-1]
    selected = []
    for _ in range(6):
        trials = [[*selected, row] for row in range(len(texts)) if row not in selected]
        selected = max(trials, key=lambda rows: np.linalg.det(kernel[np.ix_(rows, rows)]))
    assert set(select_questions(FACTORIES["dpp"](POOL, k=6), "query")) == {
        texts[row] for row in selected
    }


def test_dpp_fills_its_slots_from_identical_examples():
    assert len(select_questions(FACTORIES["dpp"]([POOL[0]] * 6, k=5), "query")) == 5


def test_skill_knn_compares_skills_and_calls_the_llm_once_for_each_question():
    class BySkill(Embeddings):
        def embed_documents(self, texts):
            return [self.embed_query(text) for text in texts]

        def embed_query(self, text):
            return [float(text == "Subtract."), float(text == "Other.")]

    llm = ScriptedModel(
        script=lambda messages: "Subtract." if "left" in messages[-1].text else "Other."
    )
    selector = baselines.SkillKNNSelector(POOL, BySkill(), llm, k=3)
    for _ in range(2):
        assert all("loses" in question for question in select_questions(selector, "What is left?"))
    assert len(llm.prompts) == len(POOL) + 1


@pytest.mark.parametrize(
    ("k", "expected"),
    [
        (1, ["two"]),
        (2, ["one", "two"]),
        (3, ["one", "two", "longer"]),
        (4, ["one", "two", "forks", "longer"]),
    ],
)
def test_prefix_matching_takes_whole_prefixes_then_the_longest_common_prefix(k, expected):
    sequences = {
        "unrelated": ["sort"],
        "forks": ["select", "project"],
        "longer": ["select", "filter", "aggregate", "boolean"],
        "one": ["select"],
        "two": ["select", "filter:or"],
    }
    source = SALAExampleSelector.from_examples(
        [{"question": name, "answer": "-", "steps": steps} for name, steps in sequences.items()],
        steps_key="steps",
        parser=lambda question: ["select", "filter", "aggregate"],
        method="paper",
    )
    assert select_questions(baselines.PrefixSelector(source, k=k), "query") == expected


def test_set_bsr_covers_each_query_token_before_it_repeats_one():
    class OneHotEncoder:
        def embed_tokens(self, texts):
            return [np.eye(4)[["abcd".index(word) for word in text.split()]] for text in texts]

    pool = [{"question": text} for text in ("a b", "b a", "c", "d")]
    selector = baselines.SetBSRSelector(pool, OneHotEncoder(), k=2)
    assert select_questions(selector, "a b c") == ["c", "a b"]
    selector.k = 3
    assert select_questions(selector, "a b c") == ["c", "a b", "b a"]
