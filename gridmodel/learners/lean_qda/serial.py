"""The serialized layout: one processor does everything, in the order of the tape."""

from functools import cache

from sutro_check.gridmodel.builder import Builder
from sutro_check.gridmodel.learners.lean_qda import scoring, training
from sutro_check.gridmodel.learners.lean_qda.training import ROW_WORDS, by_term
from sutro_check.gridmodel.learners.lean_qda.tree import Scratch, bend
from sutro_check.gridmodel.serial.program import SerialProgram
from sutro_check.gridmodel.serial.tuning import tune
from sutro_check.gridmodel.views import View
from sutro_check.reference.lean_qda.params import PAIRS, PIXELS, SIDE_PIXELS, TERMS, LeanQda
from sutro_check.tiers import CLASSES, Tier


def program(tier: Tier, lean: LeanQda) -> SerialProgram:
    """Regions "sums" and "weights" end as the reference's arrays."""
    lean.require_task(tier.train_rows, tier.pixels)
    p = Builder()
    word = cache(p.region)  # each a region of its own, so that `tune` places it by its use
    stored = p.region("rows", lean.rows, ROW_WORDS)
    sums = by_term(p.region("sums", CLASSES, len(TERMS)))
    weights = by_term(p.region("weights", CLASSES, len(TERMS)))
    paired = by_term(p.region("paired", PAIRS, len(TERMS)))
    unused_rows = tier.train_rows - lean.rows

    # The labels come after all the pixels, so the rows have to wait for them.
    for row in p.loop(lean.rows):
        training.pack(p, word, list(stored[row]), _receive_features(p, word))
    for _ in p.loop(unused_rows * PIXELS):
        p.recv(word("t"))

    training.clear(p, sums)
    for window in p.loop(lean.rows // lean.window):
        for place in range(lean.window):
            far = stored[window * lean.window + place]
            near = [p.copy(word(f"row {n}"), packed) for n, packed in enumerate(far)]
            training.route(p, word, near, p.recv(word("u")), opens=place == 0)
        training.add_slots(p, word, sums)
    for _ in p.loop(unused_rows):
        p.recv(word("t"))
    training.rescale(p, sums)
    scoring.fit(p, word, sums, weights, paired)

    for _ in p.loop(tier.test_rows):
        p.send(scoring.classify(p, word, word("t"), paired, _receive_features(p, word)))
    return tune(p.build(learner="lean-qda", tier=tier.name), keep=("sums", "weights"))


def _receive_features(p: Builder, word: Scratch[View]) -> list[View]:
    pixels = [p.recv(word(f"pixel {pixel}")) for pixel in range(PIXELS)]
    for pixel in SIDE_PIXELS:
        bend(p, pixels[pixel], pixels[pixel], word("t"))
    return training.features(p, word, pixels)
