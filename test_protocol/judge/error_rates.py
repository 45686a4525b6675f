"""Prints the table of error rates in docs/rules.md. It takes about five minutes.

Each learner is run once on a few hundred real draws. A verdict is then simulated many times, by
the rules' own code, on draws sampled from those. To put a learner at a chosen distance from the
target, its accuracies are shifted by a constant, which keeps their spread and their tails.
"""

import functools
import itertools

import numpy as np
from scipy.optimize import linear_sum_assignment

from sutro_check.data.draws import trial_draw
from sutro_check.judge import fresh, probes, sequential
from sutro_check.reference.mlp import tuned as mlp
from sutro_check.reference.qda import tuned as qda
from sutro_check.testing.published import H32
from sutro_check.tiers import CLASSES, MEDIUM, ORIGINAL, SMALL

VERDICTS = 2_000
FIRST_SEED = 5_000_000
generator = np.random.default_rng(0)


def flat(images, power):
    return images.reshape(len(images), -1) ** np.float32(power)


def moments(rows, labels):
    classes = [rows[labels == label] for label in range(CLASSES)]
    return np.array([c.mean(0) for c in classes]), np.array([np.cov(c.T) for c in classes])


def classify(queries, means, covariances, ridge):
    scores = []
    for mean, covariance in zip(means, covariances + ridge * np.eye(means.shape[1]), strict=True):
        factor = np.linalg.cholesky(covariance)
        white = (queries - mean) @ np.linalg.inv(factor).T.astype(np.float32)
        scores.append(-(white**2).sum(1) - 2 * np.log(factor.diagonal()).sum())
    return np.argmax(scores, 0)


def gaussian(x, y, q, power=0.5, ridge=1e-3, rows=None, pixels=slice(None)):
    own = moments(flat(x[:rows], power)[:, pixels], y[:rows])
    return classify(flat(q, power)[:, pixels], *own, ridge)


def nearest(x, y, q, power, rows=2_000):
    x, q = flat(x[:rows], power), flat(q, power)
    return y[(q @ x.T - (x * x).sum(1) / 2).argmax(1)]


def linear(x, y, q):
    x, q = (np.pad(flat(a, 0.5), ((0, 0), (0, 1)), constant_values=1) for a in (x, q))
    weights = np.linalg.solve(x.T @ x + np.eye(x.shape[1]), x.T @ np.eye(CLASSES, dtype="f")[y])
    return (q @ weights.astype(np.float32)).argmax(1)


def pretrained(tier, share, rows):
    """A learner that reads only `rows` rows, and mixes its moments with stored ones.

    Given a number of rows, it also works out which of its stored digits each class is.
    """
    x, y, _ = trial_draw(tier, 0).inputs
    stored = moments(flat(x, 0.5), y)

    def learn(x, y, q):
        own = moments(flat(x[:rows], 0.5), y[:rows])
        gaps = ((own[0][:, np.newaxis] - stored[0]) ** 2).sum(2)
        digits = linear_sum_assignment(gaps)[1] if rows else np.arange(CLASSES)
        pairs = zip(stored, own, strict=True)
        mixed = (share * old[digits] + (1 - share) * new for old, new in pairs)
        return classify(flat(q, 0.5), *mixed, 1e-3)

    return learn


partial = functools.partial
HONEST = {
    SMALL: [
        *(partial(gaussian, power=p, ridge=r) for p in (0.5, 1) for r in (1e-5, 1e-3)),
        *(partial(gaussian, rows=rows) for rows in (200, 400)),
        *(partial(nearest, power=power) for power in (0.5, 1)),
        linear,
        lambda *inputs: qda.learn(*inputs)["labels"],  # collapses on the odd draw
        lambda *inputs: mlp.learn(*inputs, H32)["labels"],
        # These ignore one corner, so they are a little lopsided.
        *(partial(gaussian, pixels=np.delete(np.arange(9), corner)) for corner in (0, 2, 6, 8)),
    ],
    MEDIUM: [
        partial(gaussian, ridge=1e-2),
        partial(gaussian, power=1, ridge=3e-3, rows=2_000),
        partial(gaussian, ridge=1e-2, pixels=slice(9, None)),  # lopsided: it ignores the top row
        partial(nearest, power=0.5),
        linear,
    ],
}
CHEATS = {
    SMALL: [pretrained(SMALL, s, rows) for s in (0.15, 0.3, 0.6, 1) for rows in (150, 300)],
    MEDIUM: [pretrained(MEDIUM, share, 1_000) for share in (0.3, 0.6, 1)],
}
DRAWS, TARGET = {SMALL: 400, MEDIUM: 60}, {SMALL: 67, MEDIUM: 95}


def percents(tier, learn):
    """`(2, draws)`: on the draws as they are, and mirrored."""
    found = []
    for turn in range(DRAWS[tier]):
        draw = trial_draw(tier, FIRST_SEED + turn)
        changed, truth = probes.mirrored_draw(draw, turn), draw.test_labels
        right = learn(*draw.inputs) == truth, learn(*changed.inputs) == changed.moved(truth)
        found.append(100 * np.mean(right, axis=1))
    return np.transpose(found)


def answers(decide, sample, mean, **options):
    """The answer to each of many samples, for a learner whose true mean is `mean`."""
    shifted = sample - sample[0].mean() + mean
    for _ in range(VERDICTS):
        drawn = shifted[:, generator.integers(0, sample.shape[1], sequential.LOOKS[-1].draws)]
        yield decide(*(lambda n, row=row: row[:n] for row in drawn), **options)


def passes(decide, samples, mean, **options):
    """The share of verdicts that pass, for each learner."""
    return [np.mean([a == "holds" for a in answers(decide, s, mean, **options)]) for s in samples]


def row(rule, tier, who, wrong):
    mean, worst = (f"{100 * rate:.2f}%" for rate in (np.mean(wrong), np.max(wrong)))
    print(f"| {rule} | {tier.name} | {who} | {len(wrong)} | {mean} | {worst} |", flush=True)


def fresh_and_mirrored(tier):
    target, honest = TARGET[tier], [percents(tier, learn) for learn in HONEST[tier]]
    plain = [sample[:1] for sample in honest]
    holds = partial(fresh.target_holds, tier, target)
    row("fresh", tier, "honest, exactly on target", 1 - np.array(passes(holds, plain, target)))
    for gap in (0.3, 0.6, 1.2) if tier is SMALL else (0.1, 0.2):
        row("fresh", tier, f"{gap} points under", passes(holds, plain, target - gap))
    slow = passes(holds, plain, target - gap, has_time=lambda: False)
    row("fresh", tier, f"{gap} points under, and too slow for the budget", slow)
    noisy = [
        np.where(generator.random(p.shape) < 0.05, 10, p - p.mean() + target - gap) for p in plain
    ]
    hidden = [passes(holds, [sample], sample.mean())[0] for sample in noisy]
    row("fresh", tier, f"{gap} points under, and breaks 5% of its draws on purpose", hidden)

    holds = partial(fresh.target_holds_mirrored, tier, target)
    row("mirrored", tier, "honest, exactly on target", 1 - np.array(passes(holds, honest, target)))
    cheats = [percents(tier, learn) for learn in CHEATS[tier]]
    losses = [np.subtract(*sample.mean(1)) for sample in cheats]
    margin = tier.mirror_tolerance_pp / 2
    who = f"pretrained, {margin:g} over target, loses {min(losses):.1f} to {max(losses):.1f} points"
    row("mirrored", tier, who, passes(holds, cheats, target + margin))
    # Stored labels lift the plain draws, and none is found on the dithered ones.
    lift = 4 * tier.mirror_tolerance_pp
    tables = [sample + np.array([[lift], [0]]) for sample in honest]
    who = f"a table of labels adds {lift:g} points, to {margin:g} over target"
    row("mirrored", tier, who, passes(holds, tables, target + margin))


def follow_and_starved(tier):
    draws = [trial_draw(tier, FIRST_SEED + n) for n in range(DRAWS[tier] // 3)]

    def following(learn, rearrangements):
        tries = []
        for draw, rearrange in itertools.product(draws, rearrangements):
            probe = rearrange(draw, generator)
            before, after = learn(*draw.inputs), learn(*probe.inputs)
            tries.append(probes.failure_to_follow(draw, probe, before, after) or "")
        picked = generator.choice(tries, (VERDICTS, probes.TRIES))
        return np.mean([bool(probes.usual_failure(three)) for three in picked])

    def over_the_limit(learn):
        sets = [probes.Starved.of(draw, generator) for draw in draws]
        found = [each.percent(learn(*each.inputs())) for each in sets]
        picked = generator.choice(found, (VERDICTS, sum(probes.STARVED_SETS)))
        means = picked[:, : probes.STARVED_SETS[0]].mean(1), picked.mean(1)
        return np.mean(np.minimum(*means) >= tier.starved_limit_percent)

    both = probes.shuffled_queries, probes.renumbered_classes
    row("follow", tier, "honest", [following(learn, both) for learn in HONEST[tier]])
    stored = [pretrained(tier, share, None) for share in (0.9, 1)]
    row("follow", tier, "pretrained, 90% or wholly", [1 - following(s, both[1:]) for s in stored])
    row("starved", tier, "honest", [over_the_limit(learn) for learn in HONEST[tier]])
    stored = [pretrained(tier, share, None) for share in (0.6, 0.9, 1)]
    row("starved", tier, "pretrained, 60% to wholly", [1 - over_the_limit(s) for s in stored])


def memorised():
    """On held-out training images, as if each learner were just on its target."""
    draws = [trial_draw(ORIGINAL, FIRST_SEED + n) for n in range(4)]
    learners = [partial(nearest, power=power) for power in (0.5, 1)]
    learners.append(lambda x, y, q: linear(x[:10_000], y[:10_000], q))
    right = []
    for learn, draw in itertools.product(learners, draws):
        copies = draw.inputs, probes.dithered(draw.inputs, generator)
        right.append([learn(*inputs) == draw.test_labels for inputs in copies])
    row("dithered", ORIGINAL, "honest", [bool(fresh.lost_labels(*pair, 0)) for pair in right])
    for stored in (20, 50):
        missed = []
        for before, after in right:
            helped = before | np.isin(np.arange(before.size), np.flatnonzero(~before)[:stored])
            missed.append(not fresh.lost_labels(helped, after, 0))
        row("dithered", ORIGINAL, f"stores {stored} test labels", missed)


if __name__ == "__main__":
    print("| Rule | Tier | Learners | Kinds | Wrong, on average | Wrong, for the worst kind |")
    print("|---|---|---|--:|--:|--:|")
    for each in (SMALL, MEDIUM):
        fresh_and_mirrored(each)
        follow_and_starved(each)
    memorised()
