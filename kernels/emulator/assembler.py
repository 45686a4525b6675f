"""Assemble a kernel into words of code: give each register a slot and each variable an address."""

import bisect
import re
import struct
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from sutro_check.kernels.emulator import layout
from sutro_check.kernels.emulator.accesses import access_bytes
from sutro_check.kernels.emulator.faults import Unsupported
from sutro_check.kernels.emulator.lowering import lower
from sutro_check.kernels.emulator.ptx import Address, Instruction, Module, Operand, Register, parse
from sutro_check.kernels.plan import WARP

GRID_SIZES = ("%nctaid.x", "%nctaid.y", "%nctaid.z")
BLOCK_SIZE = "%ntid.x"

_FIXED = {"%tid.y": 0, "%tid.z": 0, "%ntid.y": 1, "%ntid.z": 1, "WARP_SZ": WARP}
_COMPILED_IN = {"shfl", "prmt", "lop3", "cp", "bar", "barrier"}
"""Opcodes whose literals select what they do, so that each value gets a routine of its own."""


@dataclass
class Assembly:
    """A kernel as the cache holds it. It depends on neither the launch nor the processor."""

    name: str
    parameters: dict[str, str]
    """The PTX type of each."""
    inexact: list[str]
    words: list[int] = field(default_factory=list)
    forms: dict[str, list[int]] = field(default_factory=dict)
    """For each form of instruction, the words that take its routine's address."""
    symbols: dict[str, list[int]] = field(default_factory=dict)
    """For each parameter, global variable and size of the launch, the words that take its value."""
    starts: list[int] = field(default_factory=list)
    """The first word of each instruction."""
    origins: list[str] = field(default_factory=list)
    global_variables: dict[str, str] = field(default_factory=dict)
    """What each global or constant variable starts with, in hexadecimal."""
    shared_arrays: list[list[int]] = field(default_factory=list)
    """The start and size of each that the kernel declares."""
    dynamic_shared_start: int = 0
    register_bytes: int = 0
    """For each warp, with its header."""
    local_bytes: int = 0
    """For each thread."""
    least_access_bytes: int = 4
    acquires: bool = False
    """Whether any instruction can learn of another block's writes."""

    def origin(self, word: int) -> str:
        """The instruction that a word of code belongs to, and its line of Python."""
        return self.origins[bisect.bisect(self.starts, word) - 1]


def assemble(ptx: str) -> Assembly:
    try:
        module = parse(ptx)
        body = lower(module)
    except (LookupError, ValueError) as error:
        raise Unsupported(f"the emulator cannot read this PTX: {error!r}") from error
    names = module.functions[module.entry].parameters
    parameters = {name: module.variables[name].element for name in names}
    if any(module.variables[name].size_bytes > layout.WORD_BYTES for name in names):
        raise Unsupported(f"{module.entry} has a parameter of more than {layout.WORD_BYTES} bytes")
    assembly = Assembly(module.entry, parameters, _inexact(body))
    assembly.acquires = any("acquire" in each.opcode or "acq_rel" in each.opcode for each in body)
    slots, assembly.register_bytes = _allocate_registers(body)
    assembler = _Assembler(assembly, slots, _place_variables(module, assembly))
    for instruction in body:
        try:
            assembler.add(instruction)
            if instruction.opcode[0] in ("ld", "st", "atom"):
                size_bytes = access_bytes(instruction.opcode)
                assembly.least_access_bytes = min(assembly.least_access_bytes, size_bytes)
        except (KeyError, ValueError, TypeError):
            raise Unsupported(f"the emulator does not know {instruction.origin}") from None
    assembler.link_branches()
    return assembly


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


def _inexact(body: Sequence[Instruction]) -> list[str]:
    """The opcodes whose bits a card may not match."""
    found, products = set(), {}
    for instruction in body:
        opcode = ".".join(instruction.opcode)
        if re.match(r"mma\..*f\d\d$|atom\..*add.*f\d|.*\.(approx|full)\.", opcode):
            found.add(opcode)
        if "replicas" in instruction.opcode:
            found.add("fma in a reduction")
        # With no rounding named, the assembler may fuse a product into the sum that uses it.
        if re.fullmatch(r"mul(\.ftz)?\.b?f.*", opcode):
            products.update(dict.fromkeys(instruction.targets(), opcode))
        elif re.fullmatch(r"(add|sub)(\.ftz)?\.b?f.*", opcode):
            found.update(products[each] for each in instruction.sources() if each in products)
    return sorted(found)


def _place_variables(module: Module, assembly: Assembly) -> dict[str, int]:
    """The address of each shared and local variable. Global ones get theirs when loaded."""
    addresses, shared_end = {}, 0
    for name, variable in sorted(module.variables.items(), key=lambda item: not item[1].size_bytes):
        if variable.space in ("global", "const"):
            assembly.global_variables[name] = variable.content.ljust(
                variable.size_bytes, b"\0"
            ).hex()
        elif variable.space == "shared":
            addresses[name] = _next_shared_address(shared_end)
            if variable.size_bytes:
                assembly.shared_arrays.append([addresses[name], variable.size_bytes])
                shared_end = addresses[name] + variable.size_bytes
        elif name not in assembly.parameters:
            addresses[name] = assembly.local_bytes
            assembly.local_bytes += round_up(variable.size_bytes, layout.MAX_ACCESS_BYTES)
    assembly.dynamic_shared_start = _next_shared_address(shared_end)
    return addresses


def _next_shared_address(end: int) -> int:
    return round_up(end, layout.SHARED_GAP_BYTES) + layout.SHARED_GAP_BYTES


def _allocate_registers(body: Sequence[Instruction]) -> tuple[dict[str, int], int]:
    """Each register's offset in the warp, and the bytes that they take in all.

    Most registers are set and used between two labels. Those share slots, so that a warp's
    registers stay in the processor's nearest cache.
    """
    stretch, stretch_of, last_use = 0, dict[str, int | None](), dict[str, int]()
    for at, instruction in enumerate(body):
        stretch += instruction.opcode == ("label",)
        for register in instruction.sources():
            stretch_of.setdefault(register.name, None)
        for register in instruction.targets():
            stretch_of.setdefault(register.name, None if instruction.guard else stretch)
        for register in instruction.sources() + instruction.targets():
            last_use[register.name] = at
            if stretch_of[register.name] != stretch:
                stretch_of[register.name] = None
    slots, free = dict[str, int](), defaultdict[int, list[int]](list)
    end = layout.REGISTERS_START
    for at, instruction in enumerate(body):
        registers = dict(each[:2] for each in instruction.sources() + instruction.targets())
        for name, bits in registers.items():
            if name in slots:
                continue
            if stretch_of[name] is not None and free[bits]:
                slots[name] = free[bits].pop()
            else:
                slots[name], end = end, end + round_up(bits * WARP // 8, 64)
        for name, bits in registers.items():
            if stretch_of[name] is not None and last_use[name] == at:
                free[bits].append(slots[name])
    return slots, end


class _Assembler:
    """Appends instructions to an assembly, in the encoding that `routine` describes."""

    def __init__(
        self, assembly: Assembly, slots: dict[str, int], addresses: dict[str, int]
    ) -> None:
        self._assembly, self._slots, self._addresses = assembly, slots, addresses | _FIXED
        self._symbols = {*assembly.parameters, *assembly.global_variables, *GRID_SIZES, BLOCK_SIZE}
        self._labels: dict[str, int] = {}
        self._branches: dict[int, str] = {}

    def add(self, instruction: Instruction) -> None:
        words, name = self._assembly.words, instruction.opcode[0]
        if instruction.guard:
            self.add(Instruction(("guard",), (instruction.guard, "0"), None, instruction.origin))
        start, operands = len(words), instruction.operands
        words.append(0)
        if name == "label":
            self._labels[str(operands[0])], operands = start, ()
        elif name == "bra":
            self._branches[start + 1], operands = str(operands[0]), ("0",)
        forms = [self._operand(operand, instruction.opcode) for operand in operands]
        form = " ".join([".".join(instruction.opcode), *forms])
        self._assembly.forms.setdefault(form, []).append(start)
        self._assembly.starts.append(start)
        self._assembly.origins.append(instruction.origin)
        if instruction.guard:
            words[start - 1] = (len(words) - start) * layout.WORD_BYTES

    def link_branches(self) -> None:
        for word, label in self._branches.items():
            if label not in self._labels:
                raise Unsupported(f"the kernel has no label {label}")
            self._assembly.words[word] = self._labels[label]

    def _operand(self, operand: Operand, opcode: Sequence[str]) -> str:
        """Append an operand's words, and return its form."""
        words = self._assembly.words
        if isinstance(operand, Register):
            words.append(self._slots[operand.name])
            return f"{'!' * operand.negated}r{operand.bits}"
        if isinstance(operand, Address):
            base = self._operand(operand.base, ["address"])
            words += [operand.offset % 2**64, 0]
            return f"[{base}]"
        if isinstance(operand, list):
            return "{" + ",".join(self._operand(part, opcode) for part in operand) + "}"
        if operand == "_":
            return "_"
        if operand in layout.SPECIAL_REGISTERS:
            words.append(layout.SPECIAL_REGISTERS[operand])
            return "r32"
        if operand in self._symbols:
            self._assembly.symbols.setdefault(operand, []).append(len(words))
            words.append(0)
            return "i"
        number = self._addresses.get(operand)
        number = _literal(operand, opcode[-1]) if number is None else number
        if opcode[0] in _COMPILED_IN or opcode[:2] == ("wgmma", "wait_group"):
            return f"#{number}"
        words.append(number % 2**64)
        return "i"


def _literal(text: str, kind: str) -> int:
    """A literal's bits. A float in another format is converted to the instruction's type."""
    prefix = text[:2].lower()
    if prefix in ("0f", "0d"):
        bits = int(text[2:], 16)
        if (prefix, kind) not in (("0f", "f64"), ("0d", "f32")):
            return bits
        return float_bits(struct.unpack(">" + prefix[1], bytes.fromhex(text[2:]))[0], kind)
    if "." in text:
        return float_bits(float(text), kind)
    return int(text.rstrip("U"), 8 if re.fullmatch(r"-?0\d+U?", text) else 0)


def float_bits(number: float, kind: str) -> int:
    """The bits of a float of the same width as a PTX type."""
    with np.errstate(over="ignore"):
        rounded = np.array(number, f"float{kind[1:]}")
    return int.from_bytes(rounded.tobytes(), "little")
