"""From training rows to each class's sums, although no address can depend on a label.

A row is packed into two words, routed to its class's slot, and added up when its window ends.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

from sutro_check.gridmodel.instructions import Instructions, Raw, Word
from sutro_check.gridmodel.learners.lean_qda import tree
from sutro_check.gridmodel.learners.lean_qda.tree import Scratch, round_to
from sutro_check.reference.lean_qda.params import FEATURES, PRODUCTS, RADIX, SCALE, TERMS, Term
from sutro_check.tiers import CLASSES

DIGITS_A_WORD = 4
ROW_WORDS = len(FEATURES) // DIGITS_A_WORD

Table: TypeAlias = Sequence[Mapping[Term, Word]]
"""A word for each class (or pair of classes) and term."""


def by_term(rows: Iterable[Iterable[Word]]) -> Table[Word]:
    return [dict(zip(TERMS, row, strict=True)) for row in rows]


def features(p: Instructions[Word], word: Scratch[Word], pixels: Sequence[Word]) -> list[Word]:
    return [tree.feature(p, word(f"feature {k}"), k, pixels) for k in range(len(FEATURES))]


def pack(p: Instructions[Word], word: Scratch[Word], row: Sequence[Word], x: list[Word]) -> None:
    """Packed rows: each word is minus a four-digit number in base 64.

    The sign makes four zeros -0.0, which `select` can tell from an empty slot's +0.0.
    """
    t = word("t")
    for n, dst in enumerate(row):
        first, second, third, fourth = x[n * DIGITS_A_WORD : (n + 1) * DIGITS_A_WORD]
        p.sub(t, p.mul(t, first, -RADIX), second)
        p.sub(t, p.mul(t, t, RADIX), third)
        p.sub(dst, p.mul(t, t, RADIX), fourth)


def clear(p: Instructions[Word], sums: Table[Word]) -> None:
    for totals in sums:
        for total in totals.values():
            p.set(total, 0.0)


def route(
    p: Instructions[Word], word: Scratch[Word], row: Sequence[Word], label: Word, opens: bool
) -> None:
    """Class slots: the row replaces what its class's slot holds. `opens` empties the other nine."""
    for c in range(CLASSES):
        mine = p.cmp(word("t"), label, Raw(c), "eq")
        for slot, packed in zip(_slot(word, c), row, strict=True):
            p.select(slot, mine, packed, 0.0 if opens else slot)


def add_slots(p: Instructions[Word], word: Scratch[Word], sums: Table[Word]) -> None:
    """End a window: add each slot's row to its class's sums. An empty slot adds zeros."""
    t = word("t")
    for c, totals in enumerate(sums):
        slot = _slot(word, c)
        p.add(totals[()], totals[()], p.select(t, slot[0], 1.0, 0.0))
        x = _unpack(p, word, slot)
        for k, negated in enumerate(x):
            p.sub(totals[k,], totals[k,], negated)
        for i, j in PRODUCTS:
            p.add(totals[i, j], totals[i, j], p.mul(t, x[i], x[j]))


def rescale(p: Instructions[Word], sums: Table[Word]) -> None:
    """Late scaling: divide by the digits' place values once, when training ends."""
    for totals in sums:
        for term in TERMS[1:]:
            p.div(totals[term], totals[term], math.prod(map(_place, term)))


def _unpack(p: Instructions[Word], word: Scratch[Word], row: Sequence[Word]) -> list[Word]:
    """Minus each feature, times its place value."""
    x = [word(f"feature {k}") for k in range(len(FEATURES))]
    for n, rest in enumerate(row):
        *leading, last = range(n * DIGITS_A_WORD, (n + 1) * DIGITS_A_WORD)
        for k in leading:
            rest = p.sub(x[last], rest, round_to(p, x[k], rest, _place(k)))
    return x


def _place(k: int) -> float:
    return float(RADIX ** (DIGITS_A_WORD - 1 - k % DIGITS_A_WORD) / SCALE)


def _slot(word: Scratch[Word], c: int) -> list[Word]:
    return [word(f"slot {c}.{n}") for n in range(ROW_WORDS)]
