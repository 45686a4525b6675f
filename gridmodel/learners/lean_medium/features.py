"""From an image on the input tape to its 15 samples. No pixel outlives the next image."""

from sutro_check.gridmodel.builder import Builder
from sutro_check.gridmodel.learners.numerics import Numerics
from sutro_check.gridmodel.views import View
from sutro_check.reference.lean_medium import params
from sutro_check.reference.lean_medium.params import REACH, SAMPLES, SIDE, WINDOW


class Features:
    def __init__(self, p: Builder, numerics: Numerics) -> None:
        self.p, self.t, self.flag = p, numerics.t, numerics.flag
        self.a, self.x = p.region("image.a"), p.region("image.x")
        self.segment = p.region("segment", 3)
        self.ink = p.region("ink", WINDOW, WINDOW)
        self.margins = p.region("margins", 3, WINDOW)
        self.moments = p.region("moments", 4)
        self.pose = p.region("pose", 5)

    def receive(self, samples: View) -> None:
        """Take one image from the tape, and write its samples."""
        p, t = self.p, self.t
        self._receive_ink()
        centre_x, centre_y, slant, pitch, axis = self.pose
        self._find_pose(centre_x, centre_y, slant, pitch)
        unwritten = iter(samples)
        for y, offsets in SAMPLES.items():
            p.add(axis, centre_x, p.mul(t, slant, p.sub(t, y, centre_y)))
            for offset in offsets:
                x = p.add(self.x, axis, p.mul(t, offset, pitch))
                self._interpolate(next(unwritten), self.ink[REACH + y], x)

    def _receive_ink(self) -> None:
        p, t = self.p, self.t
        self._skip(SIDE + 1)
        for row in p.loop(WINDOW):
            for ink in p.each(self.ink[row]):
                pixel = p.recv(self.a)
                p.div(t, params.LIFT * params.KNEE, p.add(t, pixel, params.KNEE))
                p.add(ink, pixel, p.sub(t, params.LIFT, t))
            self._skip(SIDE - WINDOW)
        self._skip(SIDE - 1)

    def _skip(self, pixels: int) -> None:
        """The border goes unused, but a program must read its whole tape."""
        for _ in self.p.loop(pixels):
            self.p.recv(self.t)

    def _find_pose(self, x: View, y: View, slant: View, pitch: View) -> None:
        p, t, a = self.p, self.t, self.a
        by_x, by_y, row_moments = self.margins
        mass, xx, yy, xy = self.moments
        for k in p.loop(WINDOW):
            self._total(by_x[k], self.ink[:, k])
            self._total(by_y[k], self.ink[k])
            self._moment(row_moments[k], self.ink[k], 1)
        p.add(mass, self._total(a, by_y), params.FLOOR)
        p.div(x, self._moment(a, by_x, 1), mass)
        p.div(y, self._moment(a, by_y, 1), mass)
        for covariance, margin, order, means in (
            (xx, by_x, 2, (x, x)),
            (yy, by_y, 2, (y, y)),
            (xy, row_moments, 1, (x, y)),
        ):
            p.sub(covariance, p.div(a, self._moment(a, margin, order), mass), p.mul(t, *means))
        p.div(slant, xy, p.add(t, yy, params.FLOOR))
        variance = p.sub(t, xx, p.mul(t, slant, xy))
        p.add(pitch, params.PITCH_BASE, p.mul(t, params.PITCH_GAIN, variance))

    def _total(self, dst: View, terms: View) -> View:
        total = terms[0]
        for term in terms[1:-1]:
            total = self.p.add(self.a, total, term)
        return self.p.add(dst, total, terms[-1])

    def _moment(self, dst: View, v: View, order: int) -> View:
        """The sum of `k**order * v[3 + k]`, with k and -k paired."""
        p, t, a = self.p, self.t, self.a
        pair = p.sub if order == 1 else p.add
        pair(a, v[REACH + 1], v[REACH - 1])
        for k in range(2, REACH + 1):
            p.mul(t, k**order, pair(t, v[REACH + k], v[REACH - k]))
            p.add(dst if k == REACH else a, a, t)
        return dst

    def _interpolate(self, dst: View, row: View, x: View) -> None:
        """No address can depend on data, so `select` finds the two pixels around `x`."""
        p, t = self.p, self.t
        left, right, origin = row[0], row[1], p.constant(-REACH)
        for knot in range(1 - REACH, REACH):
            past = p.cmp(self.flag, x, knot, "ge")
            left = p.select(self.segment[0], past, row[REACH + knot], left)
            right = p.select(self.segment[1], past, row[REACH + knot + 1], right)
            origin = p.select(self.segment[2], past, knot, origin)
        p.add(dst, left, p.mul(t, p.sub(t, x, origin), p.sub(self.a, right, left)))
