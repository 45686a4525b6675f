"""Random NumPy learners, for checking the tracer against NumPy itself.

A learner keeps a pool of float32 arrays, and each of its moves adds one. A move's choices depend
only on a seed and on shapes, so the learner does the same thing eagerly and traced.
"""

import random
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from hypothesis import strategies as st

from sutro_check.base.arrays import Floats, Ints
from sutro_check.reference import loops, ordered, routing
from sutro_check.tiers import CLASSES, SMALL, TAPE_ORDER, Tier

MAX_WORDS = 160
"""A larger result is left out of the pool, so that the literal interpreter stays quick."""
AWKWARD = np.array([0, -0.0, 1, -1, 0.5, 2, np.inf, -np.inf, np.nan, 1e-40], np.float32)

_MOVES: dict[str, Callable[["_Pool"], Any]] = {}


@dataclass(frozen=True)
class Learner:
    moves: list[tuple[str, int]]
    """Each move's name and seed."""

    @np.errstate(all="ignore")
    def __call__(self, train_images: Any, train_labels: Any, test_images: Any) -> dict[str, Any]:
        train, test = (images.reshape(len(images), -1) for images in (train_images, test_images))
        pool = _Pool([train, test], train_labels, random.Random(0))
        for name, seed in self.moves:
            pool.random.seed(seed)
            pool.move(name)
        scores = pool.fitted(pool.arrays[-1], (len(test), 3)) + test[:, :1]
        kept = {
            f"array {n}": x for n, x in enumerate(pool.arrays[2:]) if pool.random.random() < 0.4
        }
        return {"labels": scores.argmax(1), **kept}


def learners() -> st.SearchStrategy[Learner]:
    moves = st.tuples(st.sampled_from(sorted(_MOVES)), st.integers(0, 2**16))
    return st.builds(Learner, st.lists(moves, min_size=1, max_size=8))


def tiers() -> st.SearchStrategy[Tier]:
    return st.builds(
        replace,
        st.just(replace(SMALL, side=2)),
        train_rows=st.sampled_from([12, 9, 20]),
        test_rows=st.sampled_from([6, 12, 4, 1]),
        tape_order=st.permutations(TAPE_ORDER).map(tuple),
    )


def task(tier: Tier, seed: int) -> tuple[Floats, Ints, Floats]:
    """Random pixels. An odd seed mixes in signed zeros, infinities and NaN."""
    generator = np.random.default_rng(seed)

    def images(count: int) -> Floats:
        shape = count, 1, tier.side, tier.side
        awkward = generator.random(shape) < 0.15 * (seed % 2)
        plain = generator.standard_normal(shape, np.float32)
        return np.where(awkward, generator.choice(AWKWARD, shape), plain)

    labels = generator.integers(CLASSES, size=tier.train_rows)
    return images(tier.train_rows), labels, images(tier.test_rows)


@dataclass
class _Pool:
    arrays: list[Any]
    labels: Any
    random: random.Random
    depth: int = 0

    def move(self, name: str) -> None:
        if 0 < (found := _MOVES[name](self)).size <= MAX_WORDS and found.ndim <= 4:
            self.arrays.append(found)

    def any(self) -> Any:
        """A random array of the pool, with at least one axis. Recent ones are more likely."""
        x = self.random.choice(self.arrays + self.arrays[-2:] * 2)
        return x if x.ndim else x[np.newaxis]

    def axis(self, x: Any) -> int:
        return self.random.randrange(x.ndim)

    def divisor(self, number: int) -> int:
        return self.random.choice([n for n in range(1, number + 1) if number % n == 0])

    def constant(self, shape: tuple[int, ...]) -> Floats:
        return np.random.default_rng(self.random.getrandbits(16)).choice(AWKWARD[:6], shape)

    def fitted(self, x: Any, shape: tuple[int, ...]) -> Any:
        """`x` cut, repeated or broadcast to `shape`."""
        x = x[(np.newaxis,) * (len(shape) - x.ndim) + (...,) + (0,) * (x.ndim - len(shape))]
        for axis, length in enumerate(shape):
            if x.shape[axis] > length:
                x = x[(slice(None),) * axis + (slice(length),)]
            elif 1 < x.shape[axis] < length:
                x = np.take(x, np.arange(length) % x.shape[axis], axis)
        return np.broadcast_to(x, shape)

    def like(self, shape: tuple[int, ...]) -> Any:
        """An operand for an array of that shape."""
        narrow = tuple(self.random.choice([n, n, 1]) for n in shape)
        kind = self.random.random()
        return self.constant(narrow) if kind < 0.2 else self.fitted(self.any(), narrow)

    def key(self, x: Any) -> tuple[Any, ...]:
        entries: list[Any] = []
        for length in x.shape:
            start, step = self.random.randrange(length), self.random.choice([1, 1, 2, 3, -1])
            whole = [slice(None)] * 3
            parts = [start, slice(start, None, step), slice(start + 1), [start, 0]]
            entries.append(self.random.choice(whole + parts))
        if self.random.random() < 0.2:
            entries.insert(self.random.randrange(len(entries)), np.newaxis)
        return tuple(entries)

    def body(self) -> Callable[..., "_Pool"]:
        """A loop's body, which makes the same few moves in each pass, and can see this pool."""
        seed, outer = self.random.getrandbits(16), self.arrays[:]

        def run(*given: Any) -> "_Pool":
            inner = _Pool([*outer, *given], self.labels, random.Random(seed), self.depth + 1)
            names = [name for name in _MOVES if inner.depth < 2 or not name.startswith("loop")]
            for _ in range(inner.random.randrange(4)):
                inner.move(inner.random.choice(names))
            return inner

        return run


def _move(function: Callable[[_Pool], Any]) -> None:
    _MOVES[function.__name__.lstrip("_")] = function


@_move
def _arithmetic(pool: _Pool) -> Any:
    x = pool.any()
    operands = pool.random.sample([x, pool.like(x.shape)], 2)
    return pool.random.choice([np.add, np.subtract, np.multiply, np.divide])(*operands)


@_move
def _unary(pool: _Pool) -> Any:
    functions: list[Any] = [
        np.abs,
        np.negative,
        np.square,
        lambda x: 0 + x,
        lambda x: x.clip(-1, 0.5),
    ]
    return pool.random.choice(functions)(pool.any())


@_move
def _choice(pool: _Pool) -> Any:
    x = pool.any()
    tests = [np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal]
    a, b = (pool.random.choice(tests)(x, pool.like(x.shape)) for _ in range(2))
    flags = pool.random.choice([a, ~a, a & b, a | b, a ^ b])
    return pool.random.choice([np.where(flags, pool.like(x.shape), x), x * flags])


@_move
def _extreme(pool: _Pool) -> Any:
    """A maximum, minimum or argmin. Adding 0.0 hides a zero's sign, which differs between CPUs."""
    x, other = pool.any(), pool.random.choice([np.maximum, np.minimum])
    found = [other(x, pool.like(x.shape)), x.max(pool.axis(x)), x.min()]
    found.append(x.argmin(pool.axis(x)).astype(np.float32))
    return pool.random.choice(found) + np.float32(0)


@_move
def _index(pool: _Pool) -> Any:
    x = pool.any()
    return x[pool.key(x)]


@_move
def _assign(pool: _Pool) -> Any:
    x = np.stack([pool.any()] * 3, axis=-1)
    view = x[..., pool.random.choice([slice(1, None), slice(None, None, -2)])]
    view *= pool.like(view.shape)
    x[..., [2, 0]] = x[..., :2] + 1
    x[x < -1] = 3
    return x[..., pool.random.randrange(3) :]


@_move
def _reshape(pool: _Pool) -> Any:
    x = pool.any()
    first = pool.divisor(x.size)
    return x.reshape(first, *pool.random.choice([[], [pool.divisor(x.size // first)]]), -1)


@_move
def _rearrange(pool: _Pool) -> Any:
    x = pool.any()
    axis = pool.axis(x)
    found = [x.T, np.moveaxis(x, axis, 0), np.flip(x, axis), np.roll(x, 1, axis)]
    return pool.random.choice([*found, np.repeat(x, 2, axis), np.pad(x, (1, 0))])


@_move
def _join(pool: _Pool) -> Any:
    x, y = pool.any(), pool.any()
    axis = pool.axis(x)
    y = pool.fitted(y, (*x.shape[:axis], len(y), *x.shape[axis + 1 :]))
    return np.concatenate(pool.random.sample([x, y, pool.constant(x.shape)], 3)[:2], axis)


@_move
def _sum(pool: _Pool) -> Any:
    x = pool.any()
    return ordered.sum_rows(np.moveaxis(x, pool.axis(x), 0))


@_move
def _product(pool: _Pool) -> Any:
    x = pool.any()
    x = x.reshape(len(x), -1)[:, :4]
    other = pool.fitted(pool.any(), (x.shape[1], 2))
    return ordered.matmul(*pool.random.choice([(x.T, x), (x, other)]))


@_move
def _labels(pool: _Pool) -> Any:
    if len(pool.labels) >= 2 * CLASSES and pool.random.random() < 0.5:
        return pool.constant((CLASSES, 2))[pool.labels] + pool.arrays[0][:, :1]
    table = pool.fitted(pool.any(), (CLASSES, 2))
    return pool.random.choice([table[pool.labels], ordered.one_hot(pool.labels[::2], 3)])


@_move
def _route(pool: _Pool) -> Any:
    x = pool.any()
    x = x.reshape(len(x), -1)[:16, :2]
    flags, block = x[:, 0] > 0, pool.divisor(len(x))
    slots = routing.pick(flags, x, block, pool.random.randint(1, block))
    return routing.unpick(flags, slots + 1, block, x) if pool.random.random() < 0.5 else slots


@_move
def _loop_each(pool: _Pool) -> Any:
    x, body = pool.any()[:6], pool.body()
    block = pool.random.choice([None, pool.divisor(len(x))])
    return loops.each(lambda rows: body(rows).any(), x, block=block)


@_move
def _loop_fold(pool: _Pool) -> Any:
    x, body = pool.any(), pool.body()
    state = pool.like((2,)), pool.fitted(pool.any(), (2,)), pool.fitted(pool.any(), (3, 2))

    def step(state: tuple[Any, ...], *rows: Any) -> tuple[Any, ...]:
        inner = body(*state, *rows)
        sources = [
            inner.random.choice([*state, inner.any(), old + inner.like(old.shape)]) for old in state
        ]
        return tuple(inner.fitted(new, old.shape) for new, old in zip(sources, state, strict=True))

    if pool.random.random() < 0.3:
        state = loops.repeat(pool.random.randrange(4), step, state)
    else:
        block = pool.random.choice([None, pool.divisor(len(x))]) if len(x) <= 16 else len(x)
        state = loops.fold(step, state, x, block=block)
    return state[0] * state[1] - state[2]
