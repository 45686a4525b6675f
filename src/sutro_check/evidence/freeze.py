"""Writes the evidence steps in order, going on from wherever the last run stopped."""

from collections.abc import Callable

from sutro_check.errors import InputError
from sutro_check.evidence import chain, steps
from sutro_check.evidence.chain import STEPS, Attempt
from sutro_check.evidence.records import DrawOutputs, Draws, Outcome, Predictions, Protocol
from sutro_check.run.runner import Runner
from sutro_check.submission import source
from sutro_check.submission.folder import Submission


def freeze(
    runner: Runner,
    until: str = "accuracy",
    again: bool = False,
    wrote: Callable[[str], None] = lambda _: None,
) -> Attempt:
    """Bring the evidence as far as the step `until`. `wrote` is told each new file's name."""
    submission = runner.submission
    draws = submission.draws
    wanted = list(STEPS)[: list(STEPS).index(until) + 1]

    def predictions() -> Predictions:
        return Predictions(runner.first, list(map(DrawOutputs.of, runner.declared(runner.first))))

    makers: dict[str, Callable[[], object]] = {
        "protocol": lambda: Protocol.of(submission),
        "draws": lambda: Draws.of(draws),
        "predictions": predictions,
        "accuracy": lambda: Outcome.of(submission, attempt.record("predictions")),
    }
    with chain.writing(submission.folder):
        attempts = chain.read(submission.folder)
        chain.check(attempts)
        last = [*attempts[-1].steps.values()][-1] if attempts else None
        attempt = _attempt_to_continue(attempts, submission, again)
        missing = [step for step in wanted if step not in attempt.steps]
        if "predictions" in missing:
            runner.pilot(runner.first)  # a learner that can't run leaves no trace
        for step in missing:
            last = steps.write(submission.folder, attempt.file(step), makers[step](), last)
            attempt.steps[step] = last
            wrote(last.name)
    return attempt


def require_unchanged(attempt: Attempt, submission: Submission) -> None:
    if changes := source_changes(attempt.record("protocol"), submission):
        raise InputError(
            f"since the freeze, {changes}: undo that, or run `sutro-check freeze --again`"
        )


def is_frozen(submission: Submission) -> bool:
    """Whether this source has an attempt on record.

    No command shows its accuracy on the declared draws before then, or it could be tuned to them.
    """
    try:
        require_unchanged(chain.whole(submission.folder)[-1], submission)
    except InputError:
        return False
    return True


def source_changes(protocol: Protocol, submission: Submission) -> str:
    """The files that are not as the protocol recorded them, in words; empty if there are none."""
    then, now = protocol.source_sha256, submission.file_hashes
    # A protocol may list a file that is not source, such as an editor's backup.
    gone = {name for name in then.keys() - now if source.is_source(submission.folder, name)}
    changed = [name for name in sorted({*now, *gone}) if then.get(name) != now.get(name)]
    return ", ".join(
        f"{name} {'is new' if name not in then else 'has changed' if name in now else 'is gone'}"
        for name in changed[:10]
    )


def _attempt_to_continue(attempts: list[Attempt], submission: Submission, again: bool) -> Attempt:
    if not attempts:
        return Attempt(1)
    latest = attempts[-1]
    changes = source_changes(latest.record("protocol"), submission)
    if not changes and not (again and "predictions" in latest.steps):
        return latest
    if not again and "predictions" in latest.steps:
        raise InputError(
            f"the evidence is for other source ({changes}). `sutro-check freeze --again` starts "
            "a new attempt and keeps this one"
        )
    return Attempt(latest.number + 1)
