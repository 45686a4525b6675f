"""Write LLVM code with Python's operators, as one would write NumPy."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

from llvmlite import ir

from sutro_check.kernels.emulator.layout import WORD_BYTES

Number: TypeAlias = "Value | int | float"


def bits_of(kind: str) -> int:
    return 1 if kind == "pred" else int(kind[1:])


def _type(kind: str, lanes: int = 0) -> Any:
    floats = {"f32": ir.FloatType(), "f64": ir.DoubleType()}
    element = floats[kind] if kind[0] == "f" else ir.IntType(bits_of(kind))
    return ir.VectorType(element, lanes) if lanes else element


def _binary(
    unsigned: str, signed: str = "", floating: str = ""
) -> Callable[["Value", Number], "Value"]:
    def method(self: "Value", other: Number) -> "Value":
        a, b = _alike(self, other)
        name = {"s": signed, "f": floating}.get(a.kind[0]) or unsigned
        return Value(a.code, getattr(a.code.builder, name)(a.raw, b.raw), a.kind)

    return method


def _comparison(symbol: str) -> Callable[["Value", Number], "Value"]:
    def method(self: "Value", other: Number) -> "Value":
        a, b = _alike(self, other)
        floating = "fcmp_unordered" if symbol == "!=" else "fcmp_ordered"
        name = {"s": "icmp_signed", "f": floating}.get(a.kind[0], "icmp_unsigned")
        return Value(a.code, getattr(a.code.builder, name)(symbol, a.raw, b.raw), "pred")

    return method


class Value:
    """A scalar or a vector whose `kind` is `pred`, `f32`, `f64`, or `u` or `s` with any width.

    A scalar or a Python number beside a vector is repeated for each lane. An address is a `u64`.
    """

    def __init__(self, code: "Code", raw: Any, kind: str) -> None:
        self.code, self.raw, self.kind = code, raw, kind
        self.bits = bits_of(kind)
        self.lanes: int = getattr(raw.type, "count", 0)
        """0 for a scalar."""

    __add__ = __radd__ = _binary("add", floating="fadd")
    __sub__ = _binary("sub", floating="fsub")
    __mul__ = __rmul__ = _binary("mul", floating="fmul")
    __truediv__ = _binary("udiv", "sdiv", "fdiv")
    __mod__ = _binary("urem", "srem")
    __and__, __or__, __xor__ = _binary("and_"), _binary("or_"), _binary("xor")
    __lshift__, __rshift__ = _binary("shl"), _binary("lshr", "ashr")
    __lt__, __le__ = _comparison("<"), _comparison("<=")
    __gt__, __ge__ = _comparison(">"), _comparison(">=")
    __eq__ = _comparison("==")  # type: ignore[assignment]
    __ne__ = _comparison("!=")  # type: ignore[assignment]

    def __invert__(self) -> "Value":
        return self ^ -1

    def __neg__(self) -> "Value":
        if self.kind[0] == "f":
            return Value(self.code, self.code.builder.fneg(self.raw), self.kind)
        return self.like(0) - self

    def __abs__(self) -> "Value":
        return self.apply("fabs") if self.kind[0] == "f" else where(self < 0, -self, self)

    def __bool__(self) -> bool:
        raise TypeError("a Value is known only when the code runs; use `where` or `Code.when`")

    def __getitem__(self, lane: "Value | int") -> "Value":
        index = lane if isinstance(lane, Value) else self.code.constant(lane, "u32")
        return Value(self.code, self.code.builder.extract_element(self.raw, index.raw), self.kind)

    def like(self, number: float) -> "Value":
        return self.code.constant([number] * self.lanes if self.lanes else number, self.kind)

    def to(self, kind: str) -> "Value":
        """Convert the number. A float becomes an integer by truncation, and saturates."""
        target, signed = _type(kind, self.lanes), self.kind[0] == "s"
        if self.kind[0] == "f" and kind[0] != "f":
            name = f"llvm.fpto{kind[0]}i.sat.{_suffix(target)}.{_suffix(self.raw.type)}"
            return self.code.call(name, [self], kind, self.lanes)
        if self.kind[0] == "f":
            name = "fpext" if bits_of(kind) > self.bits else "fptrunc"
        elif kind[0] == "f":
            name = "sitofp" if signed else "uitofp"
        else:
            name = "trunc" if bits_of(kind) < self.bits else "sext" if signed else "zext"
        return Value(self.code, getattr(self.code.builder, name)(self.raw, target), kind)

    def view(self, kind: str, lanes: int | None = None) -> "Value":
        """The same bits as another kind. The number of lanes follows, unless it is given."""
        lanes = self.lanes * self.bits // bits_of(kind) if lanes is None else lanes
        return Value(self.code, self.code.builder.bitcast(self.raw, _type(kind, lanes)), kind)

    def unsigned(self) -> "Value":
        return self.view(f"u{self.bits}")

    def mask(self) -> "Value":
        """A vector of predicates as one integer, with a bit for each lane."""
        return self.view(f"u{self.lanes}", 0)

    def each_bit(self) -> "Value":
        """The inverse of `mask`."""
        return self.view("pred", self.bits)

    def pick(self, lanes: Iterable[int], more: "Value | None" = None) -> "Value":
        """A vector of the given lanes. Those of `more` are numbered after this vector's."""
        indices, second = self.code.constant(list(lanes), "u32"), self if more is None else more
        picked = self.code.builder.shuffle_vector(self.raw, second.raw, indices.raw)
        return Value(self.code, picked, self.kind)

    def repeat(self, lanes: int) -> "Value":
        return self if self.lanes or not lanes else join([self]).pick([0] * lanes)

    def apply(self, intrinsic: str, *others: Number) -> "Value":
        """An LLVM intrinsic whose operands and result have one type, such as `sqrt` or `umin`."""
        operands = _alike(self, *others)
        name = f"llvm.{intrinsic}.{_suffix(operands[0].raw.type)}"
        return self.code.call(name, operands, self.kind, operands[0].lanes)

    def reduce(self, how: str) -> "Value":
        name = f"llvm.vector.reduce.{how}.{_suffix(self.raw.type)}"
        return self.code.call(name, [self], self.kind)

    def leading_zeros(self) -> "Value":
        name, defined_for_0 = f"llvm.ctlz.{_suffix(self.raw.type)}", self.code.constant(0, "pred")
        return self.code.call(name, [self, defined_for_0], self.kind, self.lanes)

    def load(self, kind: str, lanes: int = 0) -> "Value":
        """What this address holds."""
        pointer = self.code.builder.inttoptr(self.raw, _type(kind, lanes).as_pointer())
        return Value(self.code, self.code.builder.load(pointer, align=1), kind)

    def store(self, value: "Value") -> None:
        pointer = self.code.builder.inttoptr(self.raw, value.raw.type.as_pointer())
        self.code.builder.store(value.raw, pointer, align=1)


def _suffix(llvm_type: Any) -> str:
    if isinstance(llvm_type, ir.VectorType):
        return f"v{llvm_type.count}{llvm_type.element.intrinsic_name}"
    return str(llvm_type.intrinsic_name)


def _alike(*numbers: Number, lanes: int = 0) -> list[Value]:
    values = [number for number in numbers if isinstance(number, Value)]
    lanes = max(lanes, *(value.lanes for value in values))
    code, kind = values[0].code, values[0].kind
    return [
        each.repeat(lanes)
        if isinstance(each, Value)
        else code.constant([each] * lanes if lanes else each, kind)
        for each in numbers
    ]


def where(condition: Value, if_true: Number, if_false: Number) -> Value:
    a, b = _alike(if_true, if_false, lanes=condition.lanes)
    return Value(a.code, a.code.builder.select(condition.raw, a.raw, b.raw), a.kind)


def join(parts: Sequence[Value]) -> Value:
    """One vector from scalars, or from a power of two of vectors."""
    first = parts[0]
    if not first.lanes:
        raw = _type(first.kind, len(parts))(ir.Undefined)
        for lane, part in enumerate(parts):
            raw = first.code.builder.insert_element(raw, part.raw, ir.IntType(32)(lane))
        return Value(first.code, raw, first.kind)
    if len(parts) == 1:
        return first
    low, high = join(parts[: len(parts) // 2]), join(parts[len(parts) // 2 :])
    return low.pick(range(2 * low.lanes), high)


class Struct:
    """Named words in memory, laid out as in `layout`."""

    def __init__(self, address: Value, fields: Sequence[str]) -> None:
        self.address, self._fields = address, fields

    def __getitem__(self, name: str) -> Value:
        return (self.address + WORD_BYTES * self._fields.index(name)).load("u64")

    def __setitem__(self, name: str, number: Value | int) -> None:
        value = number.to("u64") if isinstance(number, Value) else self.address.like(number)
        (self.address + WORD_BYTES * self._fields.index(name)).store(value)


class Cell:
    """A value that a branch or a loop may change."""

    def __init__(self, start: Value) -> None:
        self._code, self._kind = start.code, start.kind
        with self._code.builder.goto_entry_block():
            self._cell = self._code.builder.alloca(start.raw.type)
        self.set(start)

    def get(self) -> Value:
        return Value(self._code, self._code.builder.load(self._cell), self._kind)

    def set(self, value: Value) -> None:
        self._code.builder.store(value.raw, self._cell)


class Code:
    """A module with one function that is being written. The function returns a `u32`."""

    def __init__(self, name: str, parameters: Sequence[str]) -> None:
        self.module = ir.Module()
        signature = ir.FunctionType(_type("u32"), list(map(_type, parameters)))
        function = ir.Function(self.module, signature, name)
        function.attributes.add("nounwind")
        self.builder = ir.IRBuilder(function.append_basic_block())
        self._go_to(function.append_basic_block())
        self.arguments = [
            Value(self, *each) for each in zip(function.args, parameters, strict=True)
        ]

    def constant(self, numbers: float | Sequence[float], kind: str) -> Value:
        def element(number: float) -> Any:
            return _type(kind)(
                float(number) if kind[0] == "f" else int(number) % 2 ** bits_of(kind)
            )

        if isinstance(numbers, Sequence):
            return Value(self, _type(kind, len(numbers))(list(map(element, numbers))), kind)
        return Value(self, element(numbers), kind)

    def call(self, name: str, operands: Sequence[Value], kind: str, lanes: int = 0) -> Value:
        signature = ir.FunctionType(_type(kind, lanes), [each.raw.type for each in operands])
        function = self.module.globals.get(name) or ir.Function(self.module, signature, name)
        return Value(self, self.builder.call(function, [each.raw for each in operands]), kind)

    def call_address(self, address: Value, operands: Sequence[Value], tail: bool = False) -> Value:
        signature = ir.FunctionType(_type("u32"), [each.raw.type for each in operands])
        function = self.builder.inttoptr(address.raw, signature.as_pointer())
        raws = [each.raw for each in operands]
        return Value(self, self.builder.call(function, raws, tail=tail and "musttail"), "u32")

    def give(self, result: Value | int) -> None:
        """Return from the function."""
        self.builder.ret(
            (result if isinstance(result, Value) else self.constant(result, "u32")).raw
        )

    @contextmanager
    def when(self, condition: Value, likely: bool | None = None) -> Iterator[None]:
        with self.builder.if_then(condition.raw, likely):
            yield

    @contextmanager
    def loop(self) -> Iterator[Callable[[Value], None]]:
        """Repeat the body. It gets a function that leaves the loop if a condition holds."""
        top, end = self.builder.append_basic_block(), self.builder.append_basic_block()

        def leave_if(condition: Value) -> None:
            rest = self.builder.append_basic_block()
            self.builder.cbranch(condition.raw, end, rest)
            self.builder.position_at_end(rest)

        self._go_to(top)
        yield leave_if
        self.builder.branch(top)
        self.builder.position_at_end(end)

    @contextmanager
    def count(self, times: Value) -> Iterator[Value]:
        """Run the body for each index from 0 to `times - 1`."""
        counter = Cell(times.like(0))
        with self.loop() as leave_if:
            index = counter.get()
            leave_if(index >= times)
            counter.set(index + 1)
            yield index

    def _go_to(self, block: Any) -> None:
        self.builder.branch(block)
        self.builder.position_at_end(block)
