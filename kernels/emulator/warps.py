"""The PTX instructions that the lanes of a warp run together."""

from sutro_check.kernels.emulator.accesses import transposed
from sutro_check.kernels.emulator.routine import Routine
from sutro_check.kernels.emulator.values import Cell, Value, join, where
from sutro_check.kernels.plan import WARP


def shuffle(r: Routine) -> None:
    _, _, mode, _ = r.opcode
    targets, *operands = r.operands
    value, by, control, members = (r.read(operand, "s32") for operand in operands)
    r.require(members)
    lane, distance, clamp, segment = r.lane.view("s32"), by & 31, control & 31, control >> 8 & 31
    limit = lane & segment | clamp & ~segment
    source = {
        "up": lane - distance,
        "down": lane + distance,
        "bfly": lane ^ distance,
        "idx": lane & segment | distance & ~segment,
    }[mode]
    inside = source >= limit if mode == "up" else source <= limit
    source = where(inside, source, lane) & 31
    moved = join([value[source[index]] for index in range(WARP)])
    r.write_each(targets, [moved, inside][: len(targets.each())])


def vote(r: Routine) -> None:
    _, _, mode, _ = r.opcode
    target, predicate, mask = r.operands
    members = r.read(mask, "u32")
    r.require(members)
    voters = members & r.active
    ayes = voters & r.read(predicate, "pred").mask()
    anyone, everyone = ayes != 0, ayes == voters
    results = {"ballot": ayes, "any": anyone, "all": everyone, "uni": everyone | ~anyone}
    r.write(target, results[mode])


def reduce(r: Routine) -> None:
    """`redux`. Each set of lanes that names the same members gets a result of its own."""
    _, _, name, kind = r.opcode
    target, source, mask = r.operands
    kind = {"s32": "s32", "u32": "u32", "b32": "u32"}[kind]
    value, members = r.read(source, kind), r.read(mask, "u32")
    r.require(members)
    least = -(2**31) if kind == "s32" else 0
    neutral = {"add": 0, "or": 0, "xor": 0, "and": -1, "min": least - 1, "max": least}[name]
    result, left = Cell(value), Cell(r.active)
    with r.code.loop() as leave_if:
        leave_if(left.get() == 0)
        team = members[_highest_lane(left.get())]
        given = where((team & r.active).each_bit(), value, neutral)
        total = given.reduce(kind[0] + name if name in ("min", "max") else name)
        result.set(where(members == team, total, result.get()))
        left.set(left.get() & (members != team).mask())
    r.write(target, result.get())


def _highest_lane(mask: Value) -> Value:
    return mask.leading_zeros() ^ 31


def active_mask(r: Routine) -> None:
    r.write(r.operands[0], r.active.repeat(WARP))


def transpose(r: Routine) -> None:
    """`movmatrix`."""
    target, source = r.operands
    r.require()
    r.write(target, transposed(r.read(source, "u32")))
