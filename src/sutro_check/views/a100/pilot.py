"""An A100-track pilot: the chances of passing, and one version against another."""

from sutro_check.a100 import scoring
from sutro_check.a100.chances import Sample
from sutro_check.tracks.a100 import BANDS_BP
from sutro_check.views import facts, terminal
from sutro_check.views.a100.facts import level
from sutro_check.views.text import Table

_RUNS = {1: "1", 3: "3, to submit", 6: "6, with the reviewer's"}
_WANTED_CHANCE = 0.95


def chances(sample: Sample, difficulty: int) -> Table:
    return ["Runs", "Chance of passing them all", f"Margin for a {_WANTED_CHANCE:.0%} chance"], [
        [
            title,
            facts.chance_in_words(sample.chance(BANDS_BP[difficulty], runs)),
            f"{sample.margin_needed(runs, _WANTED_CHANCE):+,.0f} labels",
        ]
        for runs, title in _RUNS.items()
    ]


def findings(sample: Sample, difficulty: int) -> list[tuple[str, str]]:
    band_bp = BANDS_BP[difficulty]
    margin = f"{sample.margin(band_bp):+,.0f} ± {sample.margin_error:,.0f} labels in a mean run"
    found = [
        ("Accuracy", f"{sample.accuracy.percent_text} on {len(sample.counts):,} splits of MNIST"),
        ("Margin", f"{margin}, and runs vary by {sample.run_deviation:,.0f} around it"),
    ]
    if weak := sample.weak_draws(band_bp):
        least = scoring.least_in_a_draw(band_bp)
        found.append(("Weak draws", f"{weak:,} had under {least:,} correct; one fails its run"))
    return found


def show(name: str, sample: Sample, difficulty: int) -> None:
    out = terminal.console()
    terminal.print_title(out, f"{name}, {level(difficulty)}")
    for label, text in findings(sample, difficulty):
        terminal.print_fact(out, label, text)
    out.print()
    terminal.print_table(out, chances(sample, difficulty))


def show_difference(name: str, sample: Sample, other_name: str, other: Sample) -> None:
    gain, error = sample.gain_over(other)
    doubt = "" if abs(gain) > 2 * error else ", which may be chance"
    text = f"{name} has {gain:+,.0f} ± {error:,.0f} labels in a run over {other_name}{doubt}"
    terminal.print_fact(terminal.console(), "Paired", text)
