"""Read the text of a PTX module that has one kernel."""

import re
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias


class Address(NamedTuple):
    base: str
    offset: int


Operand: TypeAlias = str | Address | list[str]
"""A register, literal or name; `[base+offset]`; or a vector, `{a, b}` or `a|b`."""


@dataclass(frozen=True)
class Instruction:
    text: str
    guard: str | None
    """The predicate, with a leading "!" if it is negated."""
    opcode: tuple[str, ...]
    """`ld.shared.f32` is `("ld", "shared", "f32")`."""
    operands: tuple[Operand, ...]


@dataclass(frozen=True)
class Kernel:
    instructions: list[Instruction]
    labels: dict[str, int]
    parameters: list[str]
    shared_bytes: dict[str, int | None]
    """Each array in shared memory. The launch sets the size of one that has none."""


def parse(text: str) -> Kernel:
    text = re.sub(r"//.*|^\s*\.loc\b.*", "", text, flags=re.MULTILINE)
    arrays = re.findall(r"\.shared\s+\.align\s+\d+\s+\.b8\s+([\w$]+)\[(\d*)\]", text)
    header, body = text[text.index(".entry") :].split("{", 1)
    instructions: list[Instruction] = []
    labels = {}
    for statement in re.split(r"^\s*\.(?:file|section)\b", body, flags=re.MULTILINE)[0].split(";"):
        statement = statement.lstrip("{} \t\n")
        while label := re.match(r"([\w$]+):(?!:)[{}\s]*", statement):
            labels[label[1]] = len(instructions)
            statement = statement[label.end() :]
        if statement and not statement.startswith("."):
            instructions.append(_instruction(" ".join(statement.split())))
    return Kernel(
        instructions,
        labels,
        parameters=re.findall(r"\w+_param_\d+", header),
        shared_bytes={name: int(size) if size else None for name, size in arrays},
    )


def _instruction(text: str) -> Instruction:
    guard, rest = text[1:].split(" ", 1) if text.startswith("@") else (None, text)
    opcode, _, rest = rest.partition(" ")
    operands = re.findall(r"\{.*?\}|\[.*?\]|[^,{\[]+", rest.replace(" ", ""))
    return Instruction(text, guard, tuple(opcode.split(".")), tuple(map(_operand, operands)))


def _operand(text: str) -> Operand:
    if text.startswith("["):
        base, _, offset = text[1:-1].partition("+")
        return Address(base, int(offset or "0", 0))
    if text.startswith("{") or "|" in text:
        return re.split(r"[,|]", text.strip("{}"))
    return text
