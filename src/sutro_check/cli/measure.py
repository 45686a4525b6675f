"""`sutro-check measure`: GPU time and energy."""

import enum
from typing import Annotated, cast

import typer

from sutro_check.base import layout
from sutro_check.cli.options import Folder, MemoryLimit, NoSandbox, TimeLimit


class ScheduleChoice(enum.StrEnum):
    standard = enum.auto()
    report = enum.auto()


def measure(
    folder: Folder,
    schedule: Annotated[
        ScheduleChoice,
        typer.Option(
            "--plan",
            help="Windows of at least 10 s, or the H32 report's 3 × 64 replays (unranked).",
        ),
    ] = ScheduleChoice.standard,
    modal: Annotated[
        bool, typer.Option("--modal", help="Measure on an A100 rented from Modal, at your cost.")
    ] = False,
    time_limit: TimeLimit = None,
    memory_limit: MemoryLimit = None,
    no_sandbox: NoSandbox = False,
) -> None:
    """Measure GPU time and energy, and add the raw readings to the evidence."""
    from sutro_check.cli.progress import running
    from sutro_check.energy import claims, procedure, readings, rented, store
    from sutro_check.evidence import chain
    from sutro_check.submission.folder import load
    from sutro_check.views.terminal import show_measurement

    folder = layout.writable(folder)
    with chain.writing(folder):
        stored = store.read(folder)
        if modal:  # the entry is not even imported here, so this machine needs no torch
            given = {"plan": schedule, "time-limit": time_limit, "memory-limit": memory_limit}
            options = [f"--{name}={value}" for name, value in given.items() if value]
            submission = load(folder)
            step = rented.measure(submission, stored, options)
        else:
            with (
                running(folder, time_limit, memory_limit, sandbox=not no_sandbox) as runner,
                procedure.taking_the_card(runner) as telemetry,
            ):
                taken = procedure.measure(
                    runner, telemetry, cast(readings.Schedule, schedule.value)
                )
            submission, step = runner.submission, store.add(folder, stored, taken)
    own = claims.pooled([step.record])
    [claim] = [c for c in claims.of([*stored, step], submission) if c.card == own.card]
    show_measurement(
        own, None if (claim.energy_mj, claim.reason) == (own.energy_mj, own.reason) else claim
    )
    print(f"Wrote {step.name}")
    raise typer.Exit(1 if own.status == "invalid" else 0)
