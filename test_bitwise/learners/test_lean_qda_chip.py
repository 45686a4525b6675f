"""The chip layout has its reference's bits, and the reference is the lean QDA's model."""

import numpy as np
import pytest

from sutro_check import gridmodel
from sutro_check.base.arrays import assert_same_bits
from sutro_check.data.draws import draw
from sutro_check.errors import InputError
from sutro_check.gridmodel.learners.lean_qda import chip as layout
from sutro_check.reference.lean_qda import chip, plain, tree
from sutro_check.reference.lean_qda.params import COST_SHIFT
from sutro_check.testing.lean_qda import implementation, program
from sutro_check.tiers import MEDIUM, SMALL

ENTRY = "lean-qda-chip"


@pytest.mark.fast
def test_the_costs_are_those_of_the_other_layouts_polynomial(monkeypatch):
    monkeypatch.setattr(plain, "_rounded", lambda values: values)
    images, labels, queries = draw(SMALL, 1).inputs
    weights = plain.cost_weights(tree.class_sums(tree.features(images), labels))
    x = tree.features(queries)
    wanted = sum(np.outer(x[list(term)].prod(0, float), w) for term, w in weights.items())
    assert np.abs(chip.learn(images, labels, queries)["costs"] - COST_SHIFT - wanted).max() < 1e-3


@pytest.mark.fast
def test_every_row_can_be_chosen_once():
    assert sorted(layout.training_rows(1_000)) == list(range(1_000))


@pytest.mark.fast
@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: layout.program(SMALL, 322), "rows must be a multiple of 4, and 322 is not"),
        (lambda: layout.program(SMALL, 1_004), "rows must be a whole number"),
        (lambda: layout.program(MEDIUM, 320), "for the small tier, not medium"),
        (lambda: chip.learn(np.zeros((1, 81)), np.zeros(1), np.zeros((1, 81))), "not 81"),
    ],
)
def test_what_the_layout_cannot_do_is_refused_with_the_cause(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.slow
def test_the_shipped_program_has_the_reference_bits():
    """On full draws, and with every row in one class, which leaves nine empty."""
    run, learn = gridmodel.executor(program(ENTRY)), implementation(ENTRY, "reference")
    draws = [draw(SMALL, seed).inputs for seed in range(1, 23)]
    for inputs in (*draws, draws[0]._replace(train_labels=np.full(1_000, 7))):
        assert_same_bits(run(gridmodel.tape(*inputs)), learn(*inputs), ("grid", "reference"))


@pytest.mark.slow
@pytest.mark.parametrize("rows", [4, 1_000])
def test_the_layout_has_the_reference_bits_on_any_number_of_rows(rows):
    images, labels, queries = inputs = draw(SMALL, 23).inputs
    chosen = layout.training_rows(rows)
    found = gridmodel.executor(layout.program(SMALL, rows))(gridmodel.tape(*inputs))
    assert_same_bits(found, chip.learn(images[chosen], labels[chosen], queries))
