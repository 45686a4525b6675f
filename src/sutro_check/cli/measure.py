"""`sutro-check measure`: GPU time and energy."""

import enum
from typing import Annotated, cast

import typer

from sutro_check.base import layout
from sutro_check.cli.options import Folder, MemoryLimit, TimeLimit


class Plan(enum.StrEnum):
    standard = enum.auto()
    report = enum.auto()


def measure(
    folder: Folder,
    plan: Annotated[
        Plan,
        typer.Option(help="Windows of at least 10 s, or the H32 report's 3 × 64 replays."),
    ] = Plan.standard,
    time_limit: TimeLimit = None,
    memory_limit: MemoryLimit = None,
) -> None:
    """Measure GPU time and energy, and add the raw readings to the evidence."""
    from sutro_check.cli.progress import running
    from sutro_check.energy import claims, procedure, readings, store
    from sutro_check.evidence import chain
    from sutro_check.views.terminal import show_measurement

    folder = layout.writable(folder)
    with chain.writing(folder), running(folder, time_limit, memory_limit) as runner:
        stored = store.read(folder)
        with procedure.taking_the_board(runner) as board:
            measurement = procedure.measure(runner, board, cast(readings.Plan, plan.value))
        stored.append(store.add(folder, stored, measurement))
    own = claims.pooled([measurement])
    [claim] = [c for c in claims.of(stored, runner.submission) if c.card == own.card]
    show_measurement(
        own, None if (claim.energy_mj, claim.reason) == (own.energy_mj, own.reason) else claim
    )
    print(f"Wrote {stored[-1].name}")
    raise typer.Exit(0 if own.status == "valid" else 1)
