"""Rewrite a PTX module as one list of instructions, each of which has a routine."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from sutro_check.kernels.emulator.accesses import ATOMIC_MODIFIERS, access_bytes
from sutro_check.kernels.emulator.faults import Unsupported
from sutro_check.kernels.emulator.ptx import (
    Address,
    Instruction,
    Module,
    Operand,
    Register,
    Scalar,
    scalars,
)

MAX_INSTRUCTIONS = 2_000_000
"""The most instructions in a kernel, once its calls are inlined."""

_ACCESSES = {"ld", "st", "atom", "red"}
_SPACES = {"global", "const", "shared", "shared::cta", "local"}
_CACHE_HINT = re.compile(r"nc|c[agsv]|lu|w[bt]|L[12]::.*")
_NO_EFFECT = {"nanosleep", "prefetch", "prefetchu", "griddepcontrol", "membar"}
_TOGETHER = {"shfl", "vote", "redux", "mma", "ldmatrix", "stmatrix", "movmatrix"}
_TAGS, _TAG_SHIFT = {"shared": 1, "local": 2}, 62
_CARRY = Register("carry", 1)


def lower(module: Module) -> list[Instruction]:
    body = list(itertools.islice(_inline(module, [module.entry], "", {}), MAX_INSTRUCTIONS + 1))
    if len(body) > MAX_INSTRUCTIONS:
        raise Unsupported(f"the emulator takes kernels of up to {MAX_INSTRUCTIONS:,} instructions")
    body = [new for old in _check_products(body) for new in _simplify(old, module)]
    body = list(_resolve_generic_addresses(body))
    return [*_add_scheduling(_settle_ordering(_mark_replicas(body))), Instruction(("exit",))]


def _inline(
    module: Module, callers: Sequence[str], suffix: str, aliases: Mapping[str, Scalar]
) -> Iterator[Instruction]:
    """The body of the last of `callers`. Each copy has labels of its own, marked by `suffix`."""
    end = f"end of {suffix}"
    for index, instruction in enumerate(module.functions[callers[-1]].body):
        name, operands = instruction.opcode[0], instruction.operands
        if name in ("label", "bra"):
            yield instruction._replace(opcode=(name,), operands=(f"{operands[0]}{suffix}",))
        elif name == "ret" and suffix:
            yield instruction._replace(opcode=("bra",), operands=(end,))
        elif name == "call":
            yield from _call(module, callers, f"{suffix}/{index}", instruction)
        elif aliases:
            yield instruction._replace(operands=tuple(_renamed(each, aliases) for each in operands))
        else:
            yield instruction
    if suffix:
        yield Instruction(("label",), (end,))


def _renamed(operand: Operand, aliases: Mapping[str, Scalar]) -> Operand:
    if isinstance(operand, Address) and isinstance(operand.base, str):
        return Address(aliases.get(operand.base, operand.base), operand.offset)
    return aliases.get(operand, operand) if isinstance(operand, str) else operand


def _call(
    module: Module, callers: Sequence[str], suffix: str, call: Instruction
) -> Iterator[Instruction]:
    name = next((each for each in call.operands if isinstance(each, str)), "")
    function = module.functions.get(name)
    if name == "__assertfail":
        yield call._replace(opcode=("fail", "ASSERTION_FAILED"), operands=())
    elif name != "vprintf":
        if not function or not function.body or name in callers or call.guard:
            raise Unsupported(f"the emulator cannot make the call {call.origin}")
        given = [part for each in call.operands if isinstance(each, list) for part in each]
        aliases = dict(zip(function.results + function.parameters, given, strict=False))
        yield from _inline(module, [*callers, name], suffix, aliases)


def _simplify(old: Instruction, module: Module) -> Iterable[Instruction]:
    name, *modifiers = old.opcode
    operands = old.operands
    if name in _ACCESSES or name == "cp":
        operands = operands[:-1] if "L2::cache_hint" in modifiers else operands
        modifiers = [each for each in modifiers if not _CACHE_HINT.fullmatch(each)]
    if name == "createpolicy":
        return []
    if name == "wgmma" and modifiers[0] == "mma_async":
        return _warp_products(old)
    if name in _ACCESSES and modifiers[0].startswith("param"):
        source = operands[1]
        if isinstance(source, Address) and source.base in module.functions[module.entry].parameters:
            return [_parameter_load(old, source)]
        modifiers[0] = "local"  # a call's arguments are kept in local memory
    elif name == "red":
        name, operands = "atom", ("_", *operands)
    elif name == "ret":
        name, modifiers = "exit", []
    elif name == "trap":
        name, modifiers = "fail", ["TRAPPED"]
    elif name in ("addc", "subc", "madc") or "cc" in modifiers:
        targets = [*scalars(operands[0]), _CARRY if "cc" in modifiers else "_"]
        operands = (targets, *operands[1:], _CARRY if name[3:] else "0")
        name, modifiers = name[:3], ["cc", *(each for each in modifiers if each != "cc")]
    return [Instruction((name, *modifiers), operands, old.guard, old.origin)]


def _parameter_load(old: Instruction, source: Address) -> Instruction:
    """Rewrites a parameter's load as a move of a literal, or an extraction of some of its bits."""
    target, kind, bits = old.operands[0], old.opcode[-1], 8 * access_bytes(old.opcode)
    if source.offset or kind[0] == "s":
        field = (target, source.base, str(8 * source.offset), str(bits))
        if isinstance(target, list) and len(target) > 1:
            raise Unsupported(f"the emulator does not know {old.origin}")
        return old._replace(opcode=("bfe", "s64" if kind[0] == "s" else "u64"), operands=field)
    return old._replace(opcode=("mov", f"b{bits}"), operands=(target, source.base))


def _warp_products(old: Instruction) -> Iterator[Instruction]:
    """A warp's part of a `wgmma`, as an `ldmatrix` and an `mma` for each 8 columns."""
    shape = re.fullmatch(r"m64n(\d+)k(\d+)", old.opcode[4])
    sums, a, b, accumulates, *options = old.operands
    plain = options[:2] in ([], ["1", "1"]) and all(each == "0" for each in options[2:])
    if not (shape and plain and isinstance(sums, list)) or old.guard:
        raise Unsupported(f"the emulator does not know {old.origin}")

    def new(opcode: str, *operands: Operand, guard: Register | None = None) -> Instruction:
        return Instruction(tuple(opcode.split(".")), operands, guard, old.origin)

    def load(matrix: str, descriptor: Operand, row: int, into: list[Scalar]) -> list[Instruction]:
        rows = Register("rows", 32)
        return [
            new(f"wgmma.rows_of_{matrix}", rows, descriptor, str(row)),
            new("ldmatrix.wgmma", into, Address(rows, 0)),
        ]

    if isinstance(accumulates, Register):
        starts = accumulates._replace(negated=not accumulates.negated)
        yield from (new("mov.b32", each, "0", guard=starts) for each in sums)
    elif accumulates == "0":
        yield from (new("mov.b32", each, "0") for each in sums)
    fragments: list[Scalar] = [Register(f"fragment {index}", 32) for index in range(6)]
    if not isinstance(a, list):
        yield from load("a", a, 0, a := fragments[:4])
    *saturation, result, left, right = old.opcode[5:]
    opcode = f"mma.sync.aligned.m16n8k{shape[2]}.row.col"
    opcode = ".".join([opcode, *saturation, result, left, right, result])
    count = len(sums) * 8 // int(shape[1])
    for index, first in enumerate(range(0, len(sums), count)):
        yield from load("b", b, 8 * index, fragments[4:])
        part = sums[first : first + count]
        yield new(opcode, part, a, fragments[4:], part)


def _check_products(body: Iterable[Instruction]) -> Iterator[Instruction]:
    """Fail where the sums of a `wgmma` are used with no wait since it, in straight-line code."""
    in_flight: set[Register] = set()
    for instruction in body:
        if instruction.opcode[:2] == ("wgmma", "mma_async"):
            in_flight.update(instruction.targets())
        elif instruction.opcode[:2] in (("wgmma", "wait_group"), ("label",)):
            in_flight.clear()
        elif instruction.opcode[0] != "mov" and not in_flight.isdisjoint(instruction.sources()):
            yield instruction._replace(opcode=("fail", "PRODUCT_NOT_READY"), operands=())
        yield instruction


def _resolve_generic_addresses(body: Sequence[Instruction]) -> Iterator[Instruction]:
    """Gives a space to each access that names none, by testing the tag that `cvta` has set.

    `cvta` marks a shared or local address in its top two bits.
    """
    windows = sorted({each.opcode[1] for each in body if each.opcode[0] == "cvta"} & _TAGS.keys())
    for old in body:
        name, *modifiers = old.opcode
        if name == "cvta" and modifiers[0] in windows:
            tag = str(_TAGS[modifiers[0]] << _TAG_SHIFT)
            yield old._replace(opcode=("or", "b64"), operands=(*old.operands, tag))
        elif windows and name in _ACCESSES and _SPACES.isdisjoint(modifiers):
            (base,) = (each.base for each in old.operands if isinstance(each, Address))
            found = Register("tag", 64)
            yield Instruction(("shr", "u64"), (found, base, str(_TAG_SHIFT)), None, old.origin)
            for space in ("global", *windows):
                chosen = Register("in this space", 1)
                test = (chosen, found, str(_TAGS.get(space, 0)), old.guard or "1")
                yield Instruction(("setp", "eq", "and", "u64"), test, None, old.origin)
                yield old._replace(opcode=(name, space, *modifiers), guard=chosen)
        else:
            yield old


def _mark_replicas(body: Sequence[Instruction]) -> list[Instruction]:
    """Mark the stores to shared memory of a reduction whose first step was fused.

    For `tl.sum(a * b)` the compiler may emit `fma(a, b, shuffle(a * b))`, so the lanes' copies of
    the sum differ in rounding. Triton stores all copies to one word, and a card keeps any of them.
    """
    shuffled = {each for old in body if old.opcode[0] == "shfl" for each in old.targets()}
    users = defaultdict[Register, list[int]](list)
    for at, instruction in enumerate(body):
        for register in instruction.sources():
            users[register].append(at)
    fused = (at for at, each in enumerate(body) if each.opcode[0] == "fma")
    pending = [at for at in fused if not shuffled.isdisjoint(body[at].registers(3))]
    reached, marked = set(pending), list(body)
    while pending:
        old = body[at := pending.pop()]
        if old.opcode[0] in ("st", "stmatrix") and "shared" in "".join(old.opcode):
            marked[at] = old._replace(opcode=(old.opcode[0], "replicas", *old.opcode[1:]))
        later = {user for target in old.targets() for user in users[target]} - reached
        reached |= later
        pending += later
    return marked


def is_atomic(instruction: Instruction) -> bool:
    name, *modifiers = instruction.opcode
    return name == "atom" or (name in _ACCESSES and not ATOMIC_MODIFIERS.isdisjoint(modifiers))


def _is_fence(instruction: Instruction) -> bool:
    return instruction.opcode[0] in ("membar", "fence") and "proxy" not in instruction.opcode


def _settle_ordering(body: Sequence[Instruction]) -> list[Instruction]:
    """Decide which atomics acquire and release, and drop what has no effect here.

    An atomic whose result is never read cannot acquire. In a kernel with a fence between blocks,
    every atomic acquires and releases. A load that supplies the expected value of a
    compare-and-swap counts as atomic.
    """
    used = {register.name for each in body for register in each.sources()}
    guesses = {
        register for each in body if "cas" in each.opcode for register in each.registers(2, 3)
    }
    fenced = any(_is_fence(each) and "cta" not in each.opcode for each in body)

    def settled(old: Instruction) -> Instruction:
        name, *modifiers = old.opcode
        observes = any(target.name in used for target in old.targets())
        acquires = observes and (fenced or "acquire" in modifiers or "acq_rel" in modifiers)
        releases = name != "ld" and (fenced or "release" in modifiers or "acq_rel" in modifiers)
        ordering = ("relaxed", "acquire", "release", "acq_rel")[acquires + 2 * releases]
        opcode = (name, ordering, *(each for each in modifiers if each not in ATOMIC_MODIFIERS))
        unread = name == "atom" and not observes
        return old._replace(
            opcode=opcode, operands=("_", *old.operands[1:]) if unread else old.operands
        )

    kept = (each for each in body if each.opcode[0] not in _NO_EFFECT and not _is_fence(each))
    return [
        settled(each)
        if is_atomic(each) or (each.opcode[0] == "ld" and guesses.intersection(each.targets()))
        else each
        for each in kept
    ]


def _add_scheduling(body: Sequence[Instruction]) -> Iterator[Instruction]:
    """Gather a warp's lanes before they work together, and let others run while a loop polls."""
    targets = {str(each.operands[0]) for each in body if each.opcode[0] == "bra"}
    labels = {
        str(each.operands[0]): at for at, each in enumerate(body) if each.opcode == ("label",)
    }
    loops = [
        range(labels.get(str(each.operands[0]), at), at)
        for at, each in enumerate(body)
        if each.opcode[0] == "bra"
    ]
    converged = True
    for at, instruction in enumerate(body):
        name = instruction.opcode[0]
        if name == "label" and instruction.operands[0] not in targets:
            continue
        if not converged and (name in _TOGETHER or instruction.opcode[:2] == ("bar", "warp")):
            yield Instruction(("converge",), origin=instruction.origin)
            converged = True
        yield instruction
        if is_atomic(instruction) and instruction.targets() and any(at in loop for loop in loops):
            yield Instruction(("poll",), origin=instruction.origin)
        if name in ("label", "bra"):
            converged = False
