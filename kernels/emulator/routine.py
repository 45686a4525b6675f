"""The machine code for one form of instruction, while it is being written.

A form is an opcode with the kinds of its operands, such as `add.rn.f32 r32 r32 i`. A kernel's code
is a list of words: for each instruction, the address of its form's routine and then its operands.
A routine does its work for all 32 lanes of a warp, and jumps to the next instruction's routine.

| In a form   | Means                                    | Its words in the code              |
|-------------|------------------------------------------|------------------------------------|
| `r32`, `r1` | a register of that width; `!r1` negated  | its offset in the warp             |
| `i`         | a number                                 | the number                         |
| `#5`        | a number that is compiled in             | none                               |
| `_`         | a result that is thrown away             | none                               |
| `{r16,r16}` | a list                                   | its parts' words                   |
| `[r64]`     | an address                               | base, offset, the last region hit  |
"""

from collections.abc import Sequence
from typing import NamedTuple

from sutro_check.kernels.emulator import layout
from sutro_check.kernels.emulator.layout import WORD_BYTES, Status
from sutro_check.kernels.emulator.values import Code, Struct, Value, bits_of, where
from sutro_check.kernels.plan import WARP

EVERY_LANE = 2**WARP - 1


class Field(NamedTuple):
    """An operand of a form."""

    form: str
    word: int
    """Where its words start in the instruction."""
    parts: Sequence["Field"] = ()

    def each(self) -> Sequence["Field"]:
        """The parts of a list, or the operand alone."""
        return self.parts or [self]

    def compiled_in(self) -> int:
        return int(self.form.removeprefix("#"))


class Routine:
    """A function of `MEANINGS` calls these methods. It must read all operands before any write."""

    def __init__(self, name: str, form: str) -> None:
        self.code = Code(name, ["u64", "u64", "u64", "u32", "u32"])
        launch, warp, self.here, self.group, self.active = self.code.arguments
        """`group` has a bit for each lane that is here, and `active` for each whose guard holds."""
        self.launch, self.warp = Struct(launch, layout.LAUNCH), Struct(warp, layout.WARP_HEADER)
        opcode, *operands = form.split()
        self.opcode = tuple(opcode.split("."))
        self._words = 1
        self.operands = [self._operand(each) for each in operands]
        self.following = self.here + WORD_BYTES * self._words
        self.lane = self.code.constant(range(WARP), "u32")

    def _operand(self, form: str) -> Field:
        word = self._words
        if form[0] == "{":
            return Field(form, word, [self._operand(each) for each in form[1:-1].split(",")])
        self._words += {"[": 3, "#": 0, "_": 0}.get(form[0], 1)
        return Field(form, word)

    def word(self, index: int) -> Value:
        """The address of one of this instruction's words."""
        return self.here + WORD_BYTES * index

    def read(self, operand: Field, kind: str) -> Value:
        """An operand's value in each lane. A wider register is cut down, and a list is packed."""
        raw = "pred" if kind == "pred" else f"u{bits_of(kind)}"
        if operand.parts:
            bits = bits_of(kind) // len(operand.parts)
            value = self.lane.like(0).to(raw)
            for index, part in enumerate(operand.parts):
                value |= self.read(part, f"u{bits}").to(raw) << bits * index
        elif operand.form[0] == "#":
            value = self.code.constant([operand.compiled_in()] * WARP, raw)
        elif operand.form == "i" and kind == "pred":
            value = (self.word(operand.word).load("u64") != 0).repeat(WARP)
        elif operand.form == "i":
            value = self.word(operand.word).load(raw).repeat(WARP)
        elif operand.form[0] == "[":
            base = self.read(Field(operand.form[1:-1], operand.word), raw)
            value = base + self.word(operand.word + 1).load(raw)
        elif operand.form in ("r1", "!r1"):
            value = self._register(operand).load("u32").each_bit()
            value = ~value if operand.form[0] == "!" else value
        else:
            value = self._register(operand).load(f"u{_width(operand)}", WARP)
        return value.to(raw).view(kind)

    def write(self, operand: Field, value: Value) -> None:
        """Set the active lanes. A wider register is extended, and a list gets a piece each."""
        if len(operand.parts) > 1:
            bits = value.bits // len(operand.parts)
            for index, part in enumerate(operand.parts):
                self.write(part, (value.unsigned() >> bits * index).to(f"u{bits}"))
        else:
            self.write_each(operand, [value])

    def write_each(self, operand: Field, values: Sequence[Value]) -> None:
        """Give each register of a list its own value."""
        stores = []
        for part, value in zip(operand.each(), values, strict=True):
            if part.form == "r1":
                old = self._register(part).load("u32")
                self._register(part).store(old & ~self.active | value.mask() & self.active)
            elif part.form != "_":
                whole = value.unsigned() if value.kind[0] == "f" else value
                stores.append((self._register(part), whole.to(f"u{_width(part)}")))
        with self.code.builder.if_else((self.active == EVERY_LANE).raw, True) as (every, some):
            with every:
                for address, new in stores:
                    address.store(new)
            with some:
                for address, new in stores:
                    address.store(where(self.active.each_bit(), new, address.load(new.kind, WARP)))

    def _register(self, operand: Field) -> Value:
        return self.warp.address + self.word(operand.word).load("u64")

    def go_to(self, instruction: Value, active: Value | None = None) -> None:
        lanes = [self.group, self.group if active is None else active]
        arguments = [self.launch.address, self.warp.address, instruction, *lanes]
        self.code.give(self.code.call_address(instruction.load("u64"), arguments, tail=True))

    def index(self, instruction: Value) -> Value:
        """An instruction's position in the code, in words."""
        return ((instruction - self.launch["code"]) / WORD_BYTES).to("u32")

    def park(self, lanes: Value, place: Value | int) -> None:
        """Stores where some lanes will resume. The routine then returns to the scheduler."""
        places = self.warp.address + layout.PLACES_START
        places.store(where(lanes.each_bit(), place, places.load("u32", WARP)))

    def fail(self, lanes: Value, status: Status, addresses: Value | None = None) -> None:
        """End the launch if the mask has any lane in it."""
        with self.code.when(lanes != 0, likely=False):
            self.launch["fault_word"], self.launch["fault_lanes"] = self.index(self.here), lanes
            self.launch["fault_warp"] = self.warp["number"]
            if addresses is not None:
                lowest = ((lanes & -lanes) - 1).apply("ctpop")
                self.launch["fault_address"] = addresses[lowest]
            self.code.give(status)

    def require(self, members: Value | None = None) -> None:
        """Fail unless all lanes take part, or all of `members` that have not exited."""
        wanted = self.active.like(EVERY_LANE)
        if members is not None:
            named = where(self.active.each_bit(), members, 0).reduce("or")
            wanted = named & self.warp["live"].to("u32")
        self.fail(wanted & ~self.active, Status.MISSING_LANES)

    def trace(self, kind: int, flags: int = 0, amount: int = 0) -> None:
        """Tell the race check of an event that is not an access."""
        with self.code.when(self.launch["trace"] != 0, likely=False):
            self.event(kind, flags, amount, self.active)

    def event(self, kind: int, flags: int, amount: int, lanes: Value) -> Value:
        """Append an event to the trace, and return where its addresses go."""
        event = new_event(self.launch, kind)
        event["flags"], event["amount"], event["lanes"] = flags, amount, lanes
        event["word"], event["warp"] = self.index(self.here), self.warp["number"]
        return event.address + WORD_BYTES * len(layout.EVENT)


def new_event(launch: Struct, kind: int) -> Struct:
    event, block = Struct(launch["trace"], layout.EVENT), Struct(launch["block"], layout.BLOCK)
    event["kind"], event["block"], event["seat"] = kind, block["number"], block["seat"]
    launch["trace"] += WORD_BYTES * layout.EVENT_WORDS
    launch["fuel"] -= 1
    return event


def _width(operand: Field) -> int:
    return {"r8": 8, "r16": 16, "r32": 32, "r64": 64}[operand.form]
