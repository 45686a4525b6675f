"""Writing a parallel program: any instruction on any processor, any word in any tile."""

import math
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sutro_check.base.arrays import Array, Ints
from sutro_check.gridmodel.instructions import Instructions, Value, bits_of
from sutro_check.gridmodel.lines import fault
from sutro_check.gridmodel.machine import COLUMNS, OPCODES, ROWS
from sutro_check.gridmodel.parallel.assemble import assemble
from sutro_check.gridmodel.parallel.listing import MAX_INSTRUCTIONS, MAX_WORDS
from sutro_check.gridmodel.parallel.ordering import improved
from sutro_check.gridmodel.parallel.program import ParallelProgram
from sutro_check.gridmodel.parallel.sharing import shared

_NUMBER_BITS = 32
_MOST_ROUNDS = 100


@dataclass(frozen=True, eq=False, slots=True)
class Words:
    """An array of words, wherever they lie, indexed as NumPy does. Shape `()` is one word."""

    keys: Ints
    """For each word, `tile number << _NUMBER_BITS | word number`."""
    builder: "ParallelBuilder"

    @staticmethod
    def stack(parts: "Sequence[Words]", axis: int = 0) -> "Words":
        builder = parts[0].builder
        return Words(np.stack([builder._keys(part) for part in parts], axis), builder)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.keys.shape

    @property
    def column(self) -> Ints:
        return (self.keys >> _NUMBER_BITS) % COLUMNS

    @property
    def row(self) -> Ints:
        return (self.keys >> _NUMBER_BITS) // COLUMNS

    def reshape(self, *shape: Any) -> "Words":
        return Words(self.keys.reshape(*shape), self.builder)

    def transpose(self, *axes: Any) -> "Words":
        return Words(self.keys.transpose(*axes), self.builder)

    def __getitem__(self, key: Any) -> "Words":
        return Words(self.keys[key], self.builder)

    def __len__(self) -> int:
        return len(self.keys)

    def __iter__(self) -> "Iterator[Words]":
        return (Words(keys, self.builder) for keys in self.keys)


class ParallelBuilder(Instructions[Words]):
    """Builds a parallel program whose results are as if its instructions ran in the order written.

    The current processors and an instruction's operands broadcast against each other, so one
    call can write thousands of instructions. They count as written in row-major order.
    """

    def __init__(self) -> None:
        self._processors: Ints | None = None
        self._homes: list[Ints] = []
        self._word_count = 0
        self._constants: dict[int, Ints] = {}
        """For each constant and tile: the word's key plus 1, or 0 if the tile has no copy yet.

        Zeros that are never written take no memory.
        """
        self._exposed: dict[str, Ints] = {}
        self._blocks: list[Array] = []
        """Instructions as rows of tile, opcode and the four slots."""
        self._singles: list[Any] = []
        """Single instructions since the last block, in a flat list, as NumPy is slow at one row."""
        self._instruction_count = 0

    @contextmanager
    def on(self, column: ArrayLike, row: ArrayLike) -> Iterator[None]:
        """`with p.on(column, row):` runs instructions on that processor, or on each of those."""
        outer, self._processors = self._processors, _tiles(column, row)
        try:
            yield
        finally:
            self._processors = outer

    def beside(self, words: Words) -> AbstractContextManager[None]:
        """`with p.beside(words):` runs instructions on the processors that hold those words."""
        return self.on(words.column, words.row)

    def words(self, *shape: int) -> Words:
        """New words in each current processor's tile: `(*shape, *the processors' shape)`."""
        return self._allocate(self._current(), shape)

    def words_at(self, column: ArrayLike, row: ArrayLike, *shape: int) -> Words:
        """New words in each of these tiles: `(*shape, *the tiles' shape)`."""
        return self._allocate(_tiles(column, row), shape)

    def constant(self, value: Value) -> Words:
        """A word that holds `value` in each current processor's tile. Each tile sets it once."""
        bits, tiles = bits_of(value), self._current()
        if bits not in self._constants:
            self._constants[bits] = np.zeros(ROWS * COLUMNS, np.int64)
        keys = self._constants[bits]
        missing = keys[tiles] == 0
        if missing.any() if missing.ndim else missing:
            lacking = np.unique(tiles[missing])
            with self.on(lacking % COLUMNS, lacking // COLUMNS):
                keys[lacking] = self.set(self.words(), value).keys + 1
        return Words(keys[tiles] - 1, self)

    def expose(self, name: str, words: Words) -> None:
        """Make the words' final values an array that a run returns beside its labels."""
        if name in self._exposed:
            raise fault(f"there is already a region named {name!r}")
        self._exposed[name] = np.ravel(self._keys(words)).astype(np.uint32)

    def emit(
        self,
        op: str,
        dst: Words | None,
        src: tuple[Words, ...],
        imm: int | None = None,
        predicate: str | None = None,
    ) -> None:
        fields: list[Any] = [self._current(), OPCODES[predicate or op], imm or 0, 0, 0, 0]
        single = not fields[0].ndim
        for slot, word in (*enumerate(src, 2), *(() if dst is None else ((5, dst),))):
            fields[slot] = self._keys(word)
            single = single and not word.keys.ndim
        if single:
            self._count(1)
            self._singles += fields
            return
        try:
            together = np.broadcast(*fields)
        except ValueError:
            shapes = ", ".join(str(word.shape) for word in (dst, *src) if word is not None)
            raise fault(
                f"{op} on {fields[0].shape} processors can't take operands of shapes {shapes}"
            ) from None
        self._count(together.size)
        block = np.empty((*together.shape, len(fields)), np.uint32)
        for place, values in enumerate(fields):
            block[..., place] = values  # the cast drops a key's tile and keeps its number
        self._flush()
        self._blocks.append(block.reshape(-1, len(fields)))

    def build(
        self, *, share_cells: bool = False, rounds: int = 0, **metadata: Any
    ) -> ParallelProgram:
        """The finished program: placed, scheduled and checked.

        With `share_cells`, words of a tile whose uses don't overlap take the same cell. That saves
        energy, since fewer cells are nearer ones. It may cost time, since it orders those uses.
        Each of the `rounds` schedules the program twice more, in search of a shorter schedule.
        """
        if not isinstance(rounds, int) or not 0 <= rounds <= _MOST_ROUNDS:
            raise fault(f"rounds is a whole number from 0 to {_MOST_ROUNDS}, not {rounds!r:.80}")
        self._flush()
        table = np.concatenate([np.empty((0, 6), np.uint32), *self._blocks])
        homes = np.concatenate([np.empty(0, np.int64), *self._homes])
        processors, ops = table[:, 0].astype(np.int64), table[:, 1].astype(np.uint8)
        operands, exposed = table[:, 2:], self._exposed
        if share_cells:
            operands, exposed = shared(homes, ops, operands, exposed)
        if rounds:
            order = improved(homes, processors, ops, operands, rounds)
            processors, ops, operands = processors[order], ops[order], operands[order]
        return ParallelProgram(assemble(homes, processors, ops, operands, exposed, metadata))

    def _current(self) -> Ints:
        if self._processors is None:
            raise fault("no processor is chosen: use `with p.on(column, row):`")
        return self._processors

    def _keys(self, words: Words) -> Ints:
        if not isinstance(words, Words):
            raise fault(f"expected words from this builder, not {words!r:.80}")
        if words.builder is not self:
            raise fault("a word from another builder was used in this one")
        return words.keys

    def _allocate(self, tiles: Ints, shape: tuple[int, ...]) -> Words:
        if not all(isinstance(size, int | np.integer) and size >= 0 for size in shape):
            raise fault(f"each size is a whole number from 0 up: {shape!r:.80}")
        first = self._word_count
        count = first + math.prod(map(int, shape)) * tiles.size
        if count > MAX_WORDS:
            raise fault(f"a parallel program may have {MAX_WORDS:,} words at most")
        homes = np.broadcast_to(tiles, (*shape, *tiles.shape))
        self._word_count = count
        self._homes.append(homes.ravel())
        return Words(homes << _NUMBER_BITS | np.arange(first, count).reshape(homes.shape), self)

    def _count(self, instructions: int) -> None:
        self._instruction_count += instructions
        if self._instruction_count > MAX_INSTRUCTIONS:
            raise fault(f"a parallel program may have {MAX_INSTRUCTIONS:,} instructions at most")

    def _flush(self) -> None:
        if self._singles:
            self._blocks.append(np.array(self._singles, np.int64).astype(np.uint32).reshape(-1, 6))
            self._singles = []


def _tiles(column: ArrayLike, row: ArrayLike) -> Ints:
    i, j = np.asarray(column), np.asarray(row)
    for name, values, count in (("column", i, COLUMNS), ("row", j, ROWS)):
        if values.dtype.kind not in "iu":
            raise fault(f"a {name} is a whole number, not {values.dtype}")
        if (outside := values[(values < 0) | (values >= count)]).size:
            raise fault(f"there is no {name} {outside[0]}: they go from 0 to {count - 1}")
    try:
        return j.astype(np.int64) * COLUMNS + i.astype(np.int64)
    except ValueError:
        raise fault(
            f"columns of shape {i.shape} don't broadcast against rows of shape {j.shape}"
        ) from None
