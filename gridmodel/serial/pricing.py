"""A serialized program's exact price, from its loops' bounds and without running it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sutro_check.base.arrays import Array, Ints
from sutro_check.errors import InputError
from sutro_check.gridmodel import machine
from sutro_check.gridmodel.machine import COLUMNS, OPCODES, PITCH
from sutro_check.gridmodel.serial import effort, placement, sweeps
from sutro_check.gridmodel.serial.nodes import Loop
from sutro_check.gridmodel.serial.sweeps import Sweep
from sutro_check.gridmodel.serial.table import DST, ProgramTable

STAGE_D = 32
"""A port's stage is its tile's nearest cell."""
TAPES = "(tapes and stages)"
_RUN_EFFORT = 16
"""Pricing a run of consecutive words takes about as long as listing this many."""
MAX_SWEEP_VISITS = 2**46
"""A distance is under 2**16 hops, so the distances of this many visits add up within int64."""
_INT64_DURATION = 2**43
"""A shorter run's energy fits int64: an instruction has four accesses of under 2**17 fJ."""


class Charges(NamedTuple):
    """Each array has an entry for each operand, which is its total over a whole run."""

    energy_fj: Array
    cycles: Array


def require_tractable(table: ProgramTable) -> None:
    """Raises `InputError` if pricing would take too long, or overflow."""

    def cost(sweep: Sweep, addresses: int) -> int:
        rest, run = _runs(sweep)
        return sweeps.effort(rest, addresses * (_RUN_EFFORT if run else 1))

    for number, sweep in enumerate(table.sweeps):
        if (visits := sweeps.executions(sweep)) > MAX_SWEEP_VISITS:
            row = (table.operands.sweeps == number).argmax()
            raise InputError(
                f"{table.place(table.operands.instructions[row], table.operands.slots[row])}: the "
                f"loops that move an operand make {visits:.1e} passes, and the limit is 2**46"
            )
    effort.require("pricing", effort.MAX_TO_VERIFY, table, effort=cost)


def charges(table: ProgramTable) -> Charges:
    """Each operand's energy and cycles. A very long run's are Python integers, to stay exact."""
    operands = table.operands
    distances = placement.distances(table.words)
    exact = np.int64 if table.duration < _INT64_DURATION else object
    energy_fj, cycles = np.zeros((2, len(operands.slots)), exact)
    for number, rows in operands.by_sweep():
        sweep = table.sweeps[number]
        addresses, same = np.unique(operands.addresses[rows], return_inverse=True)
        hops, links, remote = _sums(distances, sweep, addresses)
        repeats = table.repeats(operands.instructions[rows], number).astype(exact, copy=False)
        # The machine's charges are linear in hops, in links and in being remote, so they apply to
        # the sums as they do to one access.
        reading, writing = sweeps.executions(sweep) + links + np.stack([links, remote])
        energy_fj[rows] = repeats * (2 * hops)[same]
        cycles[rows] = repeats * np.where(operands.slots[rows] == DST, writing[same], reading[same])
    return Charges(energy_fj, cycles)


def _sums(distances: Array, sweep: Sweep, addresses: Ints) -> Ints:
    """The hops, the links and the remote accesses in one sweep from each address."""
    totals = np.zeros((3, addresses.size), np.int64)
    rest, run = _runs(sweep)
    for block in sweeps.blocks(rest, addresses):
        at, visits = block.addresses, block.pattern.visits
        if run:
            ends, firsts = (placement.totals_below(at + edge) for edge in (run.stop, run.start))
            parts = tuple(np.subtract(ends, firsts))
        else:
            hops = distances.take(at)
            links = (hops - 1) // PITCH  # d is from 32 to PITCH
            parts = hops, links, links > 0
        uniform = visits.max() == 1
        for total, values in zip(totals, parts, strict=True):
            by_row = values.sum(axis=1, dtype=np.int64) if uniform else values @ visits
            np.add.at(total, block.owners, by_row * block.rows.visits)
    return totals


def _runs(sweep: Sweep) -> tuple[Sweep, range]:
    """The sweep without its longest loop over consecutive words, and that loop's offsets.

    Such a run is priced from its two ends. The range is empty if none is long enough to gain.
    """
    long = [axis for axis in sweep if abs(axis.stride) == 1 and axis.passes > _RUN_EFFORT]
    if not long:
        return sweep, range(0)
    run = max(long, key=lambda axis: axis.passes)
    first = min(0, run.reach)
    return tuple(axis for axis in sweep if axis != run), range(first, first + run.passes)


def ports(words: int) -> list[tuple[int, int]]:
    """For each port: its links from the issuing processor, and how many tape words use it."""
    rounds, rest = divmod(words, COLUMNS)
    return [
        (abs(port - placement.ISSUER_COLUMN), rounds + (port < rest)) for port in range(COLUMNS)
    ]


def components(table: ProgramTable, charged: Charges) -> dict[str, dict[str, int]]:
    instructions, writes = table.operands.instructions, table.operands.slots == DST
    received, sent = ((table.opcodes == OPCODES[op])[instructions] for op in ("recv", "send"))
    kinds = {
        "reads": ~writes & ~sent,
        "writes": writes & ~received,
        "input_destinations": received,
        "output_sources": sent,
    }
    result = {
        kind: {
            "scratch_accesses": int(table.executions[instructions[chosen]].sum()),
            "energy_fj": int(charged.energy_fj[chosen].sum()),
            "cycles": int(charged.cycles[chosen].sum()),
        }
        for kind, chosen in kinds.items()
    }
    for side, op, stage_cycles in (
        ("input", "recv", machine.read_cycles),
        ("output", "send", machine.write_cycles),
    ):
        words = table.counts[op]
        energy_fj, cycles = (
            words * machine.tape_energy_fj(0, STAGE_D),
            words * machine.tape_cycles(0),
        )
        for links, share in ports(words):
            energy_fj += share * machine.access_energy_fj(links, STAGE_D)
            cycles += share * stage_cycles(links)
        result[f"{side}_stage_and_tape"] = {
            "tape_instructions": words,
            "energy_fj": energy_fj,
            "cycles": cycles,
        }
    return result


def breakdowns(table: ProgramTable, charged: Charges, energy_fj: int) -> dict[str, dict[str, int]]:
    """The energy by region, by source line if the lines are known, and by top-level loop."""
    listing = table.listing
    names = [region.name for region in listing.regions]
    by_instruction = _totals(table.operands.instructions, charged.energy_fj, len(table.opcodes))
    by_region = _totals(table.operands.regions, charged.energy_fj, len(names))
    result = {"region": _by_name(names, by_region)}
    if listing.lines:
        result["source line"] = _by_name(listing.lines, by_instruction)
    result["top-level loop"] = _by_top_level_loop(table, by_instruction)
    tapes_fj = energy_fj - int(by_region.sum())
    for parts in result.values():
        parts[TAPES] = parts.get(TAPES, 0) + tapes_fj
    return result


def _totals(groups: Ints, values: Array, count: int) -> Array:
    totals = np.zeros(count, values.dtype)
    np.add.at(totals, groups, values)
    return totals


def _by_name(names: Sequence[str], values: Array) -> dict[str, int]:
    totals = dict.fromkeys(names, 0)
    for name, value in zip(names, values.tolist(), strict=True):
        totals[name] += value
    return totals


def _by_top_level_loop(table: ProgramTable, by_instruction: Array) -> dict[str, int]:
    """Each top-level loop's energy, named by its first source line or by its place in the file."""
    lines, body = table.listing.lines, table.listing.body
    scopes = [scope for scope in table.outline.scopes if len(scope.variables) == 1]
    loops = [(position, node) for position, node in enumerate(body) if isinstance(node, Loop)]
    names = [
        f"{loop.count:,} passes from {lines[scope.first]}"
        if lines and scope.first < scope.end
        else f"body[{position}], {loop.loop} × {loop.count:,}"
        for scope, (position, loop) in zip(scopes, loops, strict=True)
    ]
    before = np.concatenate([[0], np.cumsum(by_instruction)])
    inside = before[[scope.end for scope in scopes]] - before[[scope.first for scope in scopes]]
    return _by_name(names, inside) | {"(outside loops)": int(before[-1] - inside.sum())}
