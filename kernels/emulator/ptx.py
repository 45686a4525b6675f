"""Read the text of a PTX module: its functions, their registers and variables, and its tables."""

import itertools
import re
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from sutro_check.kernels.emulator.faults import Unsupported


class Register(NamedTuple):
    name: str
    bits: int
    """A predicate has 1."""
    negated: bool = False


class Address(NamedTuple):
    base: Register | str
    offset: int


Scalar: TypeAlias = Register | str
"""A register, or the text of a literal, a label, a variable or a special register."""
Operand: TypeAlias = Scalar | Address | list[Scalar]
"""A list is `{a, b}`, `a|b` or a call's `(a, b)`."""


class Instruction(NamedTuple):
    opcode: tuple[str, ...]
    """`ld.shared.f32` is `("ld", "shared", "f32")`. A label is `("label",)` with its name."""
    operands: tuple[Operand, ...] = ()
    guard: Register | None = None
    origin: str = ""
    """The instruction's text and its line of Python, for messages."""

    def registers(self, first: int = 0, last: int | None = None) -> list[Register]:
        """The registers in a range of the operands."""
        parts = (part for operand in self.operands[first:last] for part in scalars(operand))
        return [part for part in parts if isinstance(part, Register)]

    def targets(self) -> list[Register]:
        writes = self.operands and not isinstance(self.operands[0], Address)
        return self.registers(0, 1) if writes and self.opcode[0] not in _NO_TARGET else []

    def sources(self) -> list[Register]:
        guard = [self.guard] if self.guard else []
        return self.registers(1 if self.targets() else 0) + guard


class Variable(NamedTuple):
    space: str
    element: str
    """The type of each element, such as `b8`."""
    size_bytes: int
    """0 for the shared array whose size the launch sets."""
    content: bytes = b""


@dataclass
class Function:
    results: list[str]
    parameters: list[str]
    body: list[Instruction] = field(default_factory=list)


@dataclass
class Module:
    entry: str = ""
    functions: dict[str, Function] = field(default_factory=dict)
    variables: dict[str, Variable] = field(default_factory=dict)


def scalars(operand: Operand) -> list[Scalar]:
    if isinstance(operand, Address):
        return [operand.base]
    return operand if isinstance(operand, list) else [operand]


_NO_TARGET = {"bar", "barrier", "nanosleep", "guard"}
_NAME = r"[\w$%]+"
_TOKEN = re.compile(
    rf"""\s*(?: \.loc\b (?P<location>.*)
              | \.(?:version|target|address_size|file)\b.*
              | \.section\b [^}}]* \}}
              | (?P<brace>[{{}}])
              | (?P<label>{_NAME}):(?!:)
              | (?P<header>(?:\.\w+\s+)? \.(?:entry|func)\b [^;{{]*)
              | (?P<statement>[^;]*);
            )""",
    re.VERBOSE,
)
_VARIABLE = re.compile(
    rf"\.(shared|global|const|local|param)\b.*?\.([busf]\d+)\b[^=]*?\s({_NAME})"
    r"\s*(?:\[(\d*)\])?\s*(?:=(.*))?$"
)


def parse(text: str) -> Module:
    """Parses a module. A name declared inside braces gets a suffix that makes it unique."""
    text = re.sub(r"(?s)// begin inline asm.*?// end inline asm", _without_locations, text)
    text = re.sub(r'("[^"\n]*")|//.*', r"\1", text).rstrip()
    lines = _SourceLines(text)
    module, function, source_line = Module(), Function([], []), ""
    scopes, numbers = [_Scope(0)], itertools.count(1)
    statements: list[tuple[Function, str, str, list[_Scope]]] = []
    for token in _TOKEN.finditer(text):
        part = " ".join(token[token.lastgroup].split()) if token.lastgroup else ""
        match token.lastgroup:
            case "location":
                source_line = lines.read(part) or source_line
            case "brace":
                scopes = [*scopes, _Scope(next(numbers))] if part == "{" else scopes[:-1]
            case "header":
                function, source_line = _declare_function(module, part), ""
            case "label":
                scopes[-1].declare(part)
                statements.append((function, f"label {part}", "", scopes))
            case "statement" if part.startswith("."):
                _declare(module, scopes[-1], part)
            case "statement" if part:
                statements.append((function, part, source_line, scopes))
    for function, statement, source_line, scopes in statements:
        function.body.append(_instruction(statement, source_line, scopes))
    if not module.entry:
        raise Unsupported("this is not PTX with a kernel in it: it has no `.entry`")
    return module


def _without_locations(assembly: re.Match[str]) -> str:
    """Drops `.loc`s from inline assembly, where LLVM counts each line as another line of Python."""
    return re.sub(r"\.loc\b.*", "", assembly[0])


class _Scope:
    def __init__(self, number: int) -> None:
        self._suffix = f"#{number}" if number else ""
        self._names: dict[str, Scalar] = {}
        self.numbered_bits: dict[str, int] = {}
        """The width of each family of registers, such as `%r<9>`."""

    def declare(self, name: str, bits: int = 0) -> str:
        unique = name + self._suffix
        self._names[name] = Register(unique, bits) if bits else unique
        return unique

    def find(self, name: str) -> Scalar | None:
        if name not in self._names and (bits := self.numbered_bits.get(name.rstrip("0123456789"))):
            self.declare(name, bits)
        return self._names.get(name)


class _SourceLines:
    """Turns each `.loc` into a line of Python, followed by the lines that it was inlined at."""

    def __init__(self, text: str) -> None:
        self._files = dict(re.findall(r'\.file\s+(\d+)\s+"(?:[^"]*/)?([^"]*)"', text))
        self._latest: dict[tuple[str, ...], str] = {}

    def read(self, location: str) -> str:
        """The source lines of a `.loc`. Line 0 stands for no line, and gives an empty string."""
        place, *callers = re.findall(r"(?:^|inlined_at )(\d+) (\d+) (\d+)", location)
        if place[1] == "0":
            return ""
        chain = [self._latest.get(caller) or self._name(caller) for caller in callers]
        self._latest[place] = ", called from ".join([self._name(place), *chain])
        return self._latest[place]

    def _name(self, place: tuple[str, ...]) -> str:
        return f"{self._files.get(place[0], '?')}:{place[1]}"


def _declare_function(module: Module, header: str) -> Function:
    parts = re.search(rf"\.(entry|func) ?(?:\((.*?)\))? ?({_NAME}) ?(?:\((.*?)\))?", header)
    if not parts:
        raise Unsupported(f"the emulator cannot read `{header[:200]}`")
    kind, results, name, parameters = parts.groups("")
    outside = _Scope(0)

    def declare(text: str) -> list[str]:
        return [
            _declare_variable(module, outside, each) for each in text.split(",") if each.strip()
        ]

    function = module.functions[name] = Function(declare(results), declare(parameters))
    if kind == "entry":
        module.entry = name
    return function


def _declare(module: Module, scope: _Scope, statement: str) -> None:
    if registers := re.fullmatch(r"\.reg ?\.(pred|[a-z]+(\d+)(x2)?) (.*)", statement):
        bits = int(registers[2] or 1) * (2 if registers[3] else 1)
        for name in registers[4].replace(" ", "").split(","):
            if "<" in name:
                scope.numbered_bits[name.partition("<")[0]] = bits
            else:
                scope.declare(name, bits)
    elif not statement.startswith(".pragma"):
        _declare_variable(module, scope, statement)


def _declare_variable(module: Module, scope: _Scope, statement: str) -> str:
    parts = _VARIABLE.search(statement.strip())
    if not parts or not re.fullmatch(r"[-\d\s,{}]*", parts[5] or ""):
        raise Unsupported(f"the emulator does not know the declaration `{statement[:200]}`")
    space, element, name, count, initial = parts.groups()
    element_bytes = int(element[1:]) // 8
    size_bytes = element_bytes * (1 if count is None else int(count or 0))
    numbers = (int(number) % 256**element_bytes for number in re.findall(r"-?\d+", initial or ""))
    content = b"".join(number.to_bytes(element_bytes, "little") for number in numbers)
    name = scope.declare(name)
    module.variables[name] = Variable(space, element, size_bytes, content)
    return name


def _instruction(text: str, source_line: str, scopes: list[_Scope]) -> Instruction:
    def scalar(name: str) -> Scalar:
        for scope in reversed(scopes):
            if found := scope.find(name.lstrip("!")):
                if isinstance(found, Register) and name[0] == "!":
                    return found._replace(negated=True)
                return found
        return name

    def operand(part: str) -> Operand:
        if part[0] == "[":
            base, _, offset = part[1:-1].partition("+")
            return Address(scalar(base), int(offset or "0", 0))
        if part[0] in "{(" or "|" in part:
            return list(map(scalar, re.findall(r"[^,|{}()]+", part)))
        return scalar(part)

    origin = f"`{text}` ({source_line})" if source_line else f"`{text}`"
    parts = re.fullmatch(r"(?:@(\S+) )?([\w.:]+)(.*)", text)
    guard = scalar(parts[1]) if parts and parts[1] else None
    if not parts or isinstance(guard, str):
        raise Unsupported(f"the emulator cannot read {origin}")
    operands = re.findall(r"\{.*?\}|\[.*?\]|\(.*?\)|[^,]+", parts[3].replace(" ", ""))
    try:
        return Instruction(tuple(parts[2].split(".")), tuple(map(operand, operands)), guard, origin)
    except ValueError:
        raise Unsupported(f"the emulator cannot read {origin}") from None
