import itertools

import pytest
from langchain_core.embeddings import DeterministicFakeEmbedding

from langchain_sala import Catalogue, InputError, Operation, SALAExampleSelector
from langchain_sala.limits import MAX_CATALOGUE_STEPS
from langchain_sala.operations.catalogue import FIXED_DISTANCE
from tests.fakes import ADD, POOL, SUBTRACT, with_steps


def test_holds_the_13_qdmr_operations_and_ships_all_their_vectors():
    names = "select filter project aggregate group superlative comparative union intersection"
    assert set(Catalogue().operations) == {
        *names.split(),
        "discard",
        "sort",
        "boolean",
        "arithmetic",
    }
    assert Catalogue().list_unembedded_texts(bare_names=True) == []


def test_distances_form_a_metric():
    catalogue = Catalogue()
    table = catalogue.compute_costs(catalogue.steps, catalogue.steps)
    assert (table == table.T).all()
    assert ((table == 0).sum(axis=1) == 1).all()
    assert (table[:, None, :] <= table[:, :, None] + table[None, :, :] + 1).all()


def test_variants_lie_closer_to_each_other_than_to_other_operations():
    catalogue = Catalogue()
    for name, operation in catalogue.operations.items():
        variants = [f"{name}:{variant}" for variant in operation.variants]
        for first, second in itertools.permutations(variants, 2):
            others = [
                catalogue.distance(first, other) for other in catalogue.operations if other != name
            ]
            assert 0 < catalogue.distance(first, second) < min(others), (first, second)


@pytest.mark.parametrize(
    ("written", "step"),
    [
        ("SELECT", "select"),
        ("Arithmetic: Add", ADD),
        ("add", ADD),
        ("comparison", "comparative:which"),
    ],
)
def test_other_spellings_resolve(written, step):
    assert Catalogue().resolve([written]) == (step,)


@pytest.mark.parametrize("step", ["teleport", "arithmetic:juggle", "count", ""])
def test_an_unknown_or_ambiguous_step_is_named(step):
    with pytest.raises(InputError, match=f"Unknown step '{step}'"):
        Catalogue().distance("select", step)


def test_editing_makes_a_copy_and_retires_the_old_vector():
    original = Catalogue()
    edited = (
        original.with_operation("sort", "Line things up.")
        .with_operation("look_up")
        .without("union")
    )
    assert edited.operations["sort"].variants.keys() == {"asc", "desc"}
    assert edited.list_unembedded_texts(bare_names=False)[0] == "Line things up."
    assert edited.distance("look_up", "select") == FIXED_DISTANCE
    assert "union" not in edited
    assert "union" in original
    assert "look_up" not in original


def test_bad_names_and_oversized_catalogues_are_refused():
    with pytest.raises(InputError, match="'look_up'"):
        Operation("Look Up")
    with pytest.raises(InputError, match="steps in the catalogue"):
        Catalogue(Operation(f"tool_{n}", "Do it.") for n in range(MAX_CATALOGUE_STEPS + 1))


def test_another_encoder_replaces_every_vector():
    pool = [{"question": "Weather?", "answer": [{"name": "get_weather", "arguments": {}}]}]
    plain = SALAExampleSelector.from_examples(pool).catalogue
    other = SALAExampleSelector.from_examples(pool, DeterministicFakeEmbedding(size=16)).catalogue
    assert plain.distance("get_weather", "select") == FIXED_DISTANCE
    assert other.distance("get_weather", "select") == FIXED_DISTANCE
    assert other.distance(ADD, SUBTRACT) != plain.distance(ADD, SUBTRACT)


def test_a_live_catalogue_can_be_extended():
    selector = SALAExampleSelector.from_examples(with_steps("select"), steps_key="steps")
    new = {**POOL[0], "steps": ["define"]}
    with pytest.raises(InputError, match="with_operation"):
        selector.add_example(new)
    selector.catalogue = selector.catalogue.with_operation("define")
    selector.add_example(new)
    assert selector.steps_of(new["question"]) == ("define",)
