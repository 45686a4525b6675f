"""The pieces that straighten and sample images, against their formulas in float64."""

import numpy as np
import pytest

from sutro_check.reference import images

pytestmark = pytest.mark.fast


def random(*shape):
    return np.random.default_rng(1).random(shape, np.float32)


@pytest.mark.parametrize("shape", [(7, 7), (6, 5)])
def test_pose_is_the_centre_and_the_least_squares_line_of_the_ink(shape):
    ink = random(*shape, 1) ** 8
    y, x = (axis.ravel() for axis in np.meshgrid(*map(images.centred, shape), indexing="ij"))
    (xx, xy), (_, yy) = np.cov(x, y, aweights=ink.ravel(), ddof=0)
    wanted = [*np.average([x, y], axis=1, weights=ink.ravel()), xy / yy, xx - xy**2 / yy, yy]
    np.testing.assert_allclose(np.ravel(images.pose(ink)), wanted, rtol=2e-3)


def test_a_blank_image_has_a_pose_and_a_length():
    blank = np.zeros((7, 7, 1), np.float32)
    assert not np.any(images.pose(blank))
    assert not np.any(images.unit_length(blank[0], 3))


@pytest.mark.parametrize("steps", range(9))
def test_slide_moves_by_the_whole_part_of_the_place_as_far_as_its_steps_go(steps):
    pixels, place = random(steps + 3, 1), np.arange(-2, 11, 0.25, dtype=np.float32)
    whole = np.clip(np.floor(place), 0, steps).astype(int)
    found, rest = images.slide(pixels, place, steps)
    assert np.all(found == pixels[whole + np.arange(3)[:, np.newaxis], 0])
    assert np.all(rest == place - whole)


@pytest.mark.parametrize(("length", "pieces"), [(7, 4), (6, 3)])
def test_linear_joins_the_pixels_and_is_blank_beyond_them(length, pieces):
    line, near = random(length, 1), np.arange(-5, 6, dtype=np.float32)
    places = near[:, np.newaxis] + np.linspace(-pieces / 2, pieces / 2, 17, dtype=np.float32)
    wanted = np.interp(places, images.centred(length + 2), np.pad(line[:, 0], 1))
    np.testing.assert_allclose(images.linear(line, places, near, pieces), wanted, atol=1e-6)


def test_linear_extends_its_outermost_pieces():
    line, places = np.float32([[9], [1], [0], [2], [9]]), np.float32([[-3, 3]])
    assert images.linear(line, places, np.float32([0]), 2).tolist() == [[3, 6]]


def test_quadratic_is_the_b_spline_of_the_sharpened_pixels():
    line, near = random(7, 1), np.arange(-3, 4, dtype=np.float32)
    places = near[:, np.newaxis] + np.linspace(-1.5, 1.5, 13, dtype=np.float32)
    d = abs(places[..., np.newaxis] - images.centred(7))
    basis = np.where(d < 0.5, 0.75 - d**2, np.maximum(0, 1.5 - d) ** 2 / 2)
    wanted = basis @ np.convolve(line[:, 0], [-0.2, 1, -0.2], "same")
    np.testing.assert_allclose(images.quadratic(line, places, near, 3, 0.2), wanted, atol=1e-6)


def test_a_lattice_samples_each_row_at_its_own_points():
    lattice = images.Lattice((1, 2, 3), usual_pitch=1)
    rows, offsets = lattice.points
    assert (rows.T.tolist(), offsets.T.tolist()) == (
        [[-1, 0, 0, 1, 1, 1]],
        [[0, -0.5, 0.5, -1, 0, 1]],
    )
    ramps = (10 * images.centred(3)[:, np.newaxis] + images.centred(5))[..., np.newaxis]
    found = lattice.sample(lambda *given: images.linear(*given, pieces=2), ramps, offsets)
    assert np.all(found == 10 * rows + offsets)


def test_unit_length_is_within_a_percent_near_the_usual_length():
    vectors = np.float32([[0.6], [0.8]]) * np.linspace(1.8, 5, 9, dtype=np.float32)
    np.testing.assert_allclose(np.hypot(*images.unit_length(vectors, 3)), 1, rtol=0.01)


def test_per_image_keeps_the_order_of_more_images_than_it_takes_at_once():
    many = random(6000, 1, 9, 9)
    assert np.all(images.per_image(lambda pixels: pixels[2], many) == many[:, 0, 2])
