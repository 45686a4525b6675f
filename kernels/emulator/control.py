"""Branches, barriers, and the scheduler that runs a block's warps in turn.

Lanes that diverge at a branch form groups. The group furthest behind in the code runs first, and
stops at each label, so the groups reconverge where their paths meet.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from sutro_check.kernels.emulator import layout
from sutro_check.kernels.emulator.layout import AT_BARRIER, CONVERGING, EXITED, WORD_BYTES, Status
from sutro_check.kernels.emulator.routine import Routine, new_event
from sutro_check.kernels.emulator.values import Cell, Code, Struct, Value, where
from sutro_check.kernels.plan import WARP

POLLS_PER_TURN = 4
"""A warp that has polled this often lets other warps and blocks run."""


def guard(r: Routine) -> None:
    """Run the next instruction only where a predicate holds, or skip it if that is nowhere."""
    predicate, next_bytes = r.operands
    active = r.read(predicate, "pred").mask() & r.group
    with r.code.when(active == 0):
        r.go_to(r.following + r.word(next_bytes.word).load("u64"))
    r.go_to(r.following, active)


def label(r: Routine) -> None:
    r.launch["fuel"] -= 1
    with r.code.when(_has_diverged(r) | _out_of_fuel(r.launch), likely=False):
        r.park(r.group, r.index(r.following))
        r.code.give(Status.PARKED)


def branch(r: Routine) -> None:
    (label,) = r.operands
    target = r.word(label.word).load("u64")
    with r.code.when(r.active == r.group, likely=True):
        r.go_to(r.launch["code"] + target * WORD_BYTES)
    _divide(r, target.to("u32"))


def exit_thread(r: Routine) -> None:
    _divide(r, EXITED)


def barrier(r: Routine) -> None:
    forms = [operand.form for operand in r.operands]
    if r.opcode[1:] == ("warp", "sync"):
        r.require(r.read(r.operands[0], "u32"))
        r.trace(layout.WARP_BARRIER)
    elif set(r.opcode[1:]) - {"cta", "aligned"} == {"sync"} and forms == ["#0"]:
        _divide(r, r.index(r.following) | AT_BARRIER)
    else:
        raise KeyError(r.opcode)


def converge(r: Routine) -> None:
    """Let the warp's other lanes catch up before an instruction that they run together."""
    with r.code.when(_has_diverged(r), likely=False):
        r.park(r.group, r.index(r.following) | CONVERGING)
        r.code.give(Status.PARKED)


def poll(r: Routine) -> None:
    """Lets other warps run now and then. It follows an atomic read in a loop, which may spin."""
    r.warp["polls"] = (r.warp["polls"] + 1) % POLLS_PER_TURN
    with r.code.when(r.warp["polls"] == 0):
        r.park(r.group, r.index(r.following) | CONVERGING)
        r.code.give(Status.WAITING)


def fail(r: Routine) -> None:
    r.fail(r.active, Status[r.opcode[1]])


def _divide(r: Routine, place: Value | int) -> None:
    """The active lanes go to `place`, and the rest of the group to the next instruction."""
    r.park(r.group & ~r.active, r.index(r.following))
    r.park(r.active, place)
    r.code.give(Status.PARKED)


def _has_diverged(r: Routine) -> Value:
    return r.group != r.warp["live"].to("u32")


def _out_of_fuel(launch: Struct) -> Value:
    return launch["fuel"].view("s64") <= 0


def scheduler(name: str) -> Code:
    """`run(launch, block)` runs a block, and then unstarted ones in its seat."""
    code = Code(name, ["u64", "u64"])
    launch, block = map(Struct, code.arguments, (layout.LAUNCH, layout.BLOCK))
    launch["block"] = block.address
    launch["shared"] = _warp(launch, launch["warps"]).address
    with code.loop():
        waiting, lowest = Cell(code.constant(0, "pred")), Cell(code.constant(EXITED, "u32"))
        with _each_warp(code, launch) as (warp, places):
            _run_warp(code, launch, warp, waiting)
            lowest.set(lowest.get().apply("umin", places.load("u32", WARP).reduce("umin")))
        with code.when(waiting.get()):
            code.give(Status.WAITING)
        with code.when(lowest.get() != EXITED):
            _pass_barrier(code, launch, lowest.get())
        with code.when(lowest.get() == EXITED):
            _start_block(code, launch, block)
    code.builder.unreachable()
    return code


def _run_warp(code: Code, launch: Struct, warp: Struct, waiting: Cell) -> None:
    """Run groups of lanes until all are at a barrier or have exited, or one waits in a loop."""
    with code.loop() as leave_if:
        places = (warp.address + layout.PLACES_START).load("u32", WARP)
        lowest = places.reduce("umin")
        leave_if(lowest >= AT_BARRIER)
        with code.when(_out_of_fuel(launch)):
            code.give(Status.OUT_OF_FUEL)
        launch["fuel"] -= 1
        warp["live"], group = (places != EXITED).mask(), (places == lowest).mask()
        instruction = launch["code"] + (lowest % CONVERGING).to("u64") * WORD_BYTES
        arguments = [launch.address, warp.address, instruction, group, group]
        status = code.call_address(instruction.load("u64"), arguments)
        with code.when(status > Status.WAITING):
            code.give(status)
        waiting.set(waiting.get() | (status == Status.WAITING))
        leave_if(status == Status.WAITING)


def _pass_barrier(code: Code, launch: Struct, lowest: Value) -> None:
    with _each_warp(code, launch) as (warp, address):
        places = address.load("u32", WARP)
        elsewhere = ((places != lowest) & (places != EXITED)).mask()
        with code.when(elsewhere != 0):
            launch["fault_word"], launch["fault_lanes"] = lowest % CONVERGING - 1, elsewhere
            launch["fault_warp"] = warp["number"]
            code.give(Status.DIFFERENT_BARRIERS)
        address.store(where(places == EXITED, places, places % CONVERGING))
    with code.when(launch["trace"] != 0):
        new_event(launch, layout.BLOCK_BARRIER)


def _start_block(code: Code, launch: Struct, block: Struct) -> None:
    number = launch["blocks_started"]
    with code.when(number == launch["blocks"]):
        code.give(Status.ENDED)
    block["number"], launch["blocks_started"] = number, number + 1
    lane, row = code.constant(range(WARP), "u32"), number / launch["grid_x"]
    with code.count(launch["warps"]) as index:
        warp = _warp(launch, index)
        warp["number"], warp["polls"] = index, 0
        (warp.address + layout.PLACES_START).store(lane.like(layout.READY))
        specials = {
            "%tid.x": lane + index.to("u32") * WARP,
            "%laneid": lane,
            "%warpid": index,
            "%ctaid.x": number % launch["grid_x"],
            "%ctaid.y": row % launch["grid_y"],
            "%ctaid.z": row / launch["grid_y"],
        }
        for name, offset in layout.SPECIAL_REGISTERS.items():
            (warp.address + offset).store(specials[name].to("u32").repeat(WARP))
    with code.when(launch["trace"] != 0):
        new_event(launch, layout.BLOCK_START)


def _warp(launch: Struct, index: Value) -> Struct:
    address = launch["block"] + layout.BLOCK_HEADER_BYTES + index * launch["warp_bytes"]
    return Struct(address, layout.WARP_HEADER)


@contextmanager
def _each_warp(code: Code, launch: Struct) -> Iterator[tuple[Struct, Value]]:
    """Gives each warp, and the address of its lanes' places."""
    with code.count(launch["warps"]) as index:
        warp = _warp(launch, index)
        yield warp, warp.address + layout.PLACES_START
