"""The MLP as a serialized program, with the H32 report's regions and order of instructions."""

from dataclasses import asdict

from sutro_check.gridmodel.builder import Builder
from sutro_check.gridmodel.indexing import View
from sutro_check.gridmodel.instructions import Raw, Value
from sutro_check.gridmodel.serial.program import SerialProgram
from sutro_check.reference.mlp.params import Mlp, Weights
from sutro_check.tiers import CLASSES, Tier


def program(tier: Tier, mlp: Mlp, start: Weights | None = None) -> SerialProgram:
    """Train and predict. `start` replaces the seeded start weights."""
    batches = mlp.batches(tier.train_rows)
    p = Builder()
    network = _Network(p, tier, mlp)
    network.initialise(mlp, start or mlp.start_weights(tier.pixels))
    network.receive_training_set()
    for _epoch, batch in p.loops(mlp.epochs, batches):
        rows = slice(batch * mlp.batch, (batch + 1) * mlp.batch)
        network.descend(network.x[rows], network.targets[rows])
    for _query in p.loop(tier.test_rows):
        network.predict()
    return p.build(learner="mlp", tier=tier.name, **asdict(mlp))


class _Network:
    def __init__(self, p: Builder, tier: Tier, mlp: Mlp) -> None:
        self.p = p
        self.regions: list[View] = []

        def region(name: str, *shape: int) -> View:
            self.regions.append(p.region(name, *shape))
            return self.regions[-1]

        self.t, self.a, self.flag, self.best, self.label = region("scalars", 5)
        # Not pooled: the published price has these fifteen words, even where two are equal.
        self.constants = region("constants", 5 + CLASSES)
        self.zero, self.one, self.four, self.half, self.step = self.constants[:5]
        self.classes = self.constants[5:]
        self.query = region("query", tier.pixels)
        self.w1, self.b1 = region("w1", tier.pixels, mlp.width), region("b1", mlp.width)
        self.w2, self.b2 = region("w2", mlp.width, CLASSES), region("b2", CLASSES)
        self.h = region("h", mlp.batch, mlp.width)
        self.d1 = region("d1", mlp.batch, mlp.width)
        self.d2 = region("d2", mlp.batch, CLASSES)
        self.x = region("x", tier.train_rows, tier.pixels)
        self.train_labels = region("train_labels", tier.train_rows)
        self.targets = region("targets", tier.train_rows, CLASSES)

    def initialise(self, mlp: Mlp, start: Weights) -> None:
        p = self.p
        for region in self.regions:
            p.fill(region, 0.0)
        values: tuple[Value, ...] = (0.0, 1.0, 4.0, 0.5, mlp.step, *map(Raw, range(CLASSES)))
        for word, value in zip(self.constants, values, strict=True):
            p.set(word, value)
        p.fill(self.w1, start.w1)
        p.fill(self.w2, start.w2)
        for bias, array in ((self.b1, start.b1), (self.b2, start.b2)):
            if any(array.tobytes()):  # +0.0 is there already
                p.fill(bias, array)

    def receive_training_set(self) -> None:
        p = self.p
        self.receive_pixels(self.x)
        for label in p.each(self.train_labels):
            p.recv(label)
        for c, row in p.loops(CLASSES, len(self.x)):
            p.cmp(self.flag, self.train_labels[row], self.classes[c], "eq")
            p.select(self.targets[row, c], self.flag, self.one, self.zero)

    def receive_pixels(self, pixels: View) -> None:
        p = self.p
        for pixel in p.each(pixels):
            p.recv(pixel)
        for pixel in p.each(pixels):
            p.sub(pixel, p.mul(pixel, pixel, self.four), self.half)

    def descend(self, x: View, targets: View) -> None:
        """One step on one batch."""
        p, h, d1, d2 = self.p, self.h, self.d1, self.d2
        for row in p.loop(len(x)):
            self.hidden(h[row], x[row])
        for row, c in p.loops(*d2.shape):
            p.sub(d2[row, c], self.affine(h[row], self.w2[:, c], self.b2[c]), targets[row, c])
        for row, unit in p.loops(*d1.shape):
            self.where_positive(d1[row, unit], h[row, unit], self.dot(d2[row], self.w2[unit]))
        for weights, bias, inputs, deltas in ((self.w1, self.b1, x, d1), (self.w2, self.b2, h, d2)):
            for i, j in p.loops(*weights.shape):
                self.update(weights[i, j], self.dot(inputs[:, i], deltas[:, j]))
            for j in p.loop(len(bias)):
                self.update(bias[j], self.total(deltas[:, j]))

    def predict(self) -> None:
        """Receive one query, and send its label."""
        p, h = self.p, self.h[0]
        self.receive_pixels(self.query)
        self.hidden(h, self.query)
        p.copy(self.best, self.affine(h, self.w2[:, 0], self.b2[0]))
        p.copy(self.label, self.classes[0])
        for c in p.loop(CLASSES - 1):
            score = self.affine(h, self.w2[:, c + 1], self.b2[c + 1])
            better = p.cmp(self.flag, self.best, score)
            p.select(self.best, better, score, self.best)
            p.select(self.label, better, self.classes[c + 1], self.label)
        p.send(self.label)

    def hidden(self, h: View, x: View) -> None:
        for unit in self.p.loop(len(h)):
            z = self.affine(x, self.w1[:, unit], self.b1[unit])
            self.where_positive(h[unit], z, z)

    def where_positive(self, dst: View, condition: View, value: View) -> None:
        self.p.select(dst, self.p.cmp(self.flag, self.zero, condition), value, self.zero)

    def update(self, weight: View, gradient: View) -> None:
        self.p.sub(weight, weight, self.p.mul(self.t, self.step, gradient))

    def affine(self, inputs: View, weights: View, bias: View) -> View:
        return self.p.add(self.a, self.dot(inputs, weights), bias)

    def dot(self, left: View, right: View) -> View:
        p = self.p
        p.set(self.a, 0.0)
        for k in p.loop(len(left)):
            p.add(self.a, self.a, p.mul(self.t, left[k], right[k]))
        return self.a

    def total(self, terms: View) -> View:
        self.p.set(self.a, 0.0)
        for term in self.p.each(terms):
            self.p.add(self.a, self.a, term)
        return self.a
