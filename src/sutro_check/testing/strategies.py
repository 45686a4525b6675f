"""Hypothesis strategies for tiny tasks that reach the corners of float32."""

from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st

from sutro_check.base.arrays import Floats
from sutro_check.data.draws import Inputs
from sutro_check.reference.mlp.params import Mlp, Weights
from sutro_check.tiers import CLASSES, Tier

# Arrays are filled from one seed, as drawing each element would take most of the test's time.
_generators = st.integers(0, 2**32 - 1).map(np.random.default_rng)


@dataclass(frozen=True)
class MlpCase:
    tier: Tier
    inputs: Inputs
    mlp: Mlp
    start: Weights


@st.composite
def inputs(draw: st.DrawFn, tier: Tier) -> Inputs:
    """Random images, or images of a few levels: those tie, and 0.125 scales to exactly zero."""
    generator, coarse = draw(_generators), draw(st.booleans())

    def images(rows: int) -> Floats:
        shape = (rows, 1, tier.side, tier.side)
        pixels = generator.choice([0, 0.125, 0.25, 1], shape) if coarse else generator.random(shape)
        return pixels.astype(np.float32)

    labels = generator.integers(0, CLASSES, tier.train_rows)
    return Inputs(images(tier.train_rows), labels, images(tier.test_rows))


@st.composite
def start_weights(draw: st.DrawFn, mlp: Mlp, pixels: int) -> Weights:
    """The seeded start weights, with some arrays replaced by corner cases."""
    generator = draw(_generators)

    def bent(array: Floats) -> Floats:
        noise = generator.uniform(-1, 1, array.shape)
        corners = {
            "as seeded": array,
            "random": noise,
            "signed zeros": np.copysign(0, noise),
            "negative zeros": np.full(array.shape, -0.0),
            "subnormals": noise * 1e-39,
            "ties": np.full(array.shape, 0.25),
            "dead units": np.where(noise < 0, -100, array),
            "overflow": noise * 1e30,
        }
        return np.asarray(corners[draw(st.sampled_from(list(corners)))], np.float32)

    return Weights(*map(bent, mlp.start_weights(pixels)))


@st.composite
def mlp_cases(
    draw: st.DrawFn, max_width: int = 19, max_batch: int = 7, max_side: int = 3
) -> MlpCase:
    """A tiny MLP of any shape, with data for it."""
    mlp = Mlp(
        width=draw(st.integers(1, max_width)),
        epochs=draw(st.sampled_from([1, 2, 0])),
        batch=draw(st.integers(1, max_batch)),
        learning_rate=draw(st.sampled_from([0.2, 1.0, 1e-38])),
        seed=draw(st.integers(0, 999)),
    )
    tier = Tier(
        "tiny",
        train_rows=mlp.batch * draw(st.integers(1, 3)),
        test_rows=draw(st.integers(1, 7)),
        side=draw(st.integers(1, max_side)),
    )
    return MlpCase(tier, draw(inputs(tier)), mlp, draw(start_weights(mlp, tier.pixels)))
