"""The PTX instructions that reach memory. Each checks its lanes' addresses before it uses them."""

from collections.abc import Sequence

from sutro_check.kernels.emulator import layout
from sutro_check.kernels.emulator.arithmetic import operation
from sutro_check.kernels.emulator.layout import WORD_BYTES, Status
from sutro_check.kernels.emulator.routine import Field, Routine
from sutro_check.kernels.emulator.values import Cell, Value, join, where
from sutro_check.kernels.plan import WARP

ATOMIC_MODIFIERS = {"volatile", "relaxed", "acquire", "release", "acq_rel"}
_SPACES = {"shared": "shared", "shared::cta": "shared", "local": "local"}
_SCOPES = {"weak", "cta", "gpu", "sys"}
_KNOWN = {*ATOMIC_MODIFIERS, *_SPACES, *_SCOPES, "global", "const", "v2", "v4", "replicas"}


def access_bytes(opcode: Sequence[str]) -> int:
    """How much one thread moves with a `ld`, `st`, `atom` or `red`."""
    return _element_bits(opcode) // 8 * _elements(opcode)


def _element_bits(opcode: Sequence[str]) -> int:
    return 32 if opcode[-1].endswith("16x2") else int(opcode[-1].lstrip("bfsu"))


def _elements(opcode: Sequence[str]) -> int:
    return 4 if "v4" in opcode else 2 if "v2" in opcode else 1


def load(r: Routine) -> None:
    targets, address = r.operands
    kind = layout.ATOMIC_READ if ATOMIC_MODIFIERS.intersection(r.opcode) else layout.READ
    access = _plain_access(r, address, r.opcode[1:-1])
    element = ("s" if r.opcode[-1][0] == "s" else "u") + str(_element_bits(r.opcode))
    words, count = join(access.load(kind)).view(element), _elements(r.opcode)
    r.write_each(targets, [words.pick(range(at, words.lanes, count)) for at in range(count)])


def store(r: Routine) -> None:
    address, sources = r.operands
    kind = layout.ATOMIC_WRITE if ATOMIC_MODIFIERS.intersection(r.opcode) else layout.WRITE
    element, count = f"u{_element_bits(r.opcode)}", _elements(r.opcode)
    columns = join([r.read(part, element) for part in sources.each()])
    if columns.lanes != WARP * count:
        raise KeyError(sources.form)
    rows = columns.pick(lane + WARP * column for lane in range(WARP) for column in range(count))
    access = _plain_access(r, address, r.opcode[1:-1])
    access.store(kind, access.split(rows))


def atomic(r: Routine) -> None:
    """`atom`. Lanes take turns in ascending order, which is one of many that a card may take."""
    targets, address, *operands = r.operands
    *modifiers, name, kind = (each for each in r.opcode[1:] if each not in ("noftz", "v2", "v4"))
    if name in _KNOWN:  # PTX allows the operation before the other modifiers too
        (name,) = set(modifiers) - _KNOWN
        modifiers = [each for each in r.opcode[1:-1] if each in _KNOWN]
    access = _plain_access(r, address, modifiers)
    flushes = ["ftz"] if (name, kind, access.space) == ("add", "f32", "global") else []
    combine, kinds = operation([name, *flushes, kind])
    access.trace(layout.ATOMIC_READ)
    access.trace(layout.ATOMIC_WRITE)
    olds = []
    for index in range(_elements(r.opcode)):
        sources = [r.read(operand.each()[index], kinds[0]) for operand in operands]
        olds.append(Cell(sources[0].like(0)))
        with r.code.count(r.active.like(WARP)) as lane, r.code.when(r.active >> lane & 1 != 0):
            place = access.host_address(lane) + index * sources[0].bits // 8
            old = place.load(kinds[0])
            new = combine(old, *(source[lane] for source in sources))
            assert isinstance(new, Value)
            place.store(new)
            olds[-1].set(where(r.lane == lane, old, olds[-1].get()))
    if targets.form != "_":
        r.write_each(targets, [old.get() for old in olds])


def copy(r: Routine) -> None:
    """`cp.async` copies at once. The race check holds the copy in flight until it is waited for."""
    if r.opcode[1:3] in (("async", "commit_group"), ("async", "wait_all")):
        r.trace(layout.COMMIT, layout.COPY)
    if r.opcode[1:3] in (("async", "wait_group"), ("async", "wait_all")):
        r.trace(layout.WAIT, layout.COPY, r.operands[0].compiled_in() if r.operands else 0)
    elif r.opcode[1:3] != ("async", "commit_group"):
        if r.opcode[1:] not in (("async", "shared", "global"), ("async", "shared::cta", "global")):
            raise KeyError(r.opcode)
        target, source, size, *rest = r.operands
        size_bytes, reading = size.compiled_in(), r.active
        if rest and rest[0].form.endswith("r1"):
            reading &= ~r.read(rest[0], "pred").mask()
        elif rest:
            wanted_bytes = r.read(rest[0], "u32")
            reading &= (wanted_bytes != 0).mask()
            r.fail(reading & (wanted_bytes != size_bytes).mask(), Status.UNSUPPORTED)
        chunks = _Access(r, source, "global", size_bytes, reading).load(layout.READ)
        _Access(r, target, "shared", size_bytes, r.active, layout.COPY).store(layout.WRITE, chunks)


def matrices(r: Routine) -> None:
    """`ldmatrix` and `stmatrix`: each register is 8 rows of 16 bytes, and each lane names a row."""
    known = {"sync", "aligned", "m8n8", "x1", "x2", "x4", "trans", "b16", "shared", "shared::cta"}
    if not known.issuperset(set(r.opcode[1:]) - {"wgmma", "replicas"}):
        raise KeyError(r.opcode)
    loads = r.opcode[0] == "ldmatrix"
    registers, address = r.operands if loads else r.operands[::-1]
    rows, flags = 8 * len(registers.each()), layout.PRODUCT if "wgmma" in r.opcode else 0
    turn = transposed if "trans" in r.opcode else lambda matrix: matrix
    r.require()
    access = _Access(r, address, "shared", 16, r.active.like(2**rows - 1), flags)
    if loads:
        chunks = access.load(layout.READ)
        r.write_each(registers, [turn(join(chunks[at : at + 8])) for at in range(0, rows, 8)])
    else:
        words = join([turn(r.read(part, "u32")) for part in registers.each()] * (WARP // rows))
        access.store(layout.WRITE, access.split(words))


def transposed(matrix: Value) -> Value:
    """A register as 8×8 elements of 16 bits, transposed."""
    order = (8 * column + row for row in range(8) for column in range(8))
    return matrix.view("u16").pick(order).view("u32")


def _plain_access(r: Routine, address: Field, modifiers: Sequence[str]) -> "_Access":
    if not _KNOWN.issuperset(modifiers):
        raise KeyError(modifiers)
    space = next((_SPACES[each] for each in modifiers if each in _SPACES), "global")
    flags = 0
    if space == "global" and "cta" not in modifiers:
        flags |= layout.ACQUIRES if {"acquire", "acq_rel"}.intersection(modifiers) else 0
        flags |= layout.RELEASES if {"release", "acq_rel"}.intersection(modifiers) else 0
    return _Access(r, address, space, access_bytes(r.opcode), r.active, flags)


class _Access:
    """The same number of bytes at an address for each of some lanes, checked to be in bounds.

    The other lanes access a dummy address, so that no lane needs a branch of its own.
    """

    def __init__(
        self, r: Routine, address: Field, space: str, size: int, lanes: Value, flags: int = 0
    ) -> None:
        if address.form[0] != "[" or size not in (1, 2, 4, 8, layout.MAX_ACCESS_BYTES):
            raise KeyError(address.form, size)
        self._r, self.space, self._size, self._lanes = r, space, size, lanes
        self._flags = flags | (layout.SHARED if space == "shared" else 0)
        self._flags |= layout.REPLICAS if "replicas" in r.opcode else 0
        self._addresses = r.read(address, "u64" if space == "global" else "u32")
        self._check_bounds(r.word(address.word + 2))
        r.fail(lanes & (self._addresses % size != 0).mask(), Status.MISALIGNED, self._addresses)
        self._base, self._offsets = r.here.like(0), self._addresses
        if space == "shared":
            self._base = r.launch["shared"]
        elif space == "local":
            start = r.warp.address + r.launch["local_start"]
            self._offsets = r.lane.to("u64") * r.launch["local_bytes"] + start
            self._offsets += self._addresses.to("u64")

    def _check_bounds(self, last_region: Value) -> None:
        """Fails if a lane is out of bounds. It first tries the region that was hit last time."""
        r, addresses = self._r, self._addresses

        def inside(index: Value) -> Value:
            row = r.launch[f"{self.space}_regions"] + index * (2 * WORD_BYTES)
            start, size = row.load(addresses.kind), (row + WORD_BYTES).load(addresses.kind)
            return (addresses - start < size.apply("usub.sat", self._size - 1)).mask()

        outside = Cell(self._lanes & ~inside(last_region.load("u64")))
        with r.code.when(outside.get() != 0, likely=False):
            with r.code.count(r.launch[f"{self.space}_count"]) as index:
                found = inside(index) & outside.get()
                with r.code.when(found != 0):
                    last_region.store(index)
                    outside.set(outside.get() & ~found)
            r.launch["fault_space"] = layout.SPACES.index(self.space)
            r.fail(outside.get(), Status.OUT_OF_BOUNDS, addresses)

    def host_address(self, lane: Value) -> Value:
        return self._base + self._offsets[lane].to("u64")

    def _host_addresses(self, spare: str) -> list[Value]:
        harmless = 0 if self.space == "shared" else self._r.launch[spare]
        offsets = where(self._lanes.each_bit(), self._offsets, harmless)
        return [self._base + offsets[lane].to("u64") for lane in range(WARP)]

    def split(self, rows: Value) -> list[Value]:
        """Each lane's chunk of a vector that has the lanes' bytes one after another."""
        if self._size <= WORD_BYTES:
            return [rows.view(f"u{8 * self._size}")[lane] for lane in range(WARP)]
        return [rows.view("u32").pick(range(4 * lane, 4 * lane + 4)) for lane in range(WARP)]

    def load(self, kind: int) -> list[Value]:
        """Each lane's chunk. A lane that takes no part in a global load gets zeros."""
        self.trace(kind)
        shape = (f"u{8 * self._size}", 0) if self._size <= WORD_BYTES else ("u32", 4)
        return [address.load(*shape) for address in self._host_addresses("zeros")]

    def store(self, kind: int, chunks: Sequence[Value]) -> None:
        self.trace(kind, chunks)
        for address, chunk in zip(self._host_addresses("sink"), chunks, strict=True):
            address.store(chunk)

    def trace(self, kind: int, chunks: Sequence[Value] = ()) -> None:
        r = self._r
        if self.space != "local":
            with r.code.when(r.launch["trace"] != 0, likely=False):
                addresses = r.event(kind, self._flags, self._size, self._lanes)
                addresses.store(self._addresses.to("u64"))
                if chunks:
                    (addresses + WORD_BYTES * WARP).store(join(chunks))
