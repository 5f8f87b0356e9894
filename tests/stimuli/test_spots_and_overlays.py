"""Moving spots, rings, apertures and flickering backgrounds, against analytic values."""

import numpy as np
import pytest

import retina_sim as rs
from retina_sim.stimuli import add_flickering_background, apply_aperture, bar, flash, join, moving_spot, rings

Y_PX, X_PX = 31.5 - np.arange(64)[:, np.newaxis], np.arange(64) - 31.5


def compute_moments(coverage):
    """Return the area and the centroid's x and y, in pixels."""
    area = coverage.sum((-2, -1))
    return area, (coverage * X_PX).sum((-2, -1)) / area, (coverage * Y_PX).sum((-2, -1)) / area


@pytest.mark.parametrize("angle", [0, 30, 225])
def test_moving_spot_keeps_its_area_and_follows_its_trajectory(angle):
    spot = moving_spot(angle=angle, speed="700 um/s", diameter="125 um", background=20, contrast=4, steps=40)
    area, x_px, y_px = compute_moments((spot.unrounded().frames[0] - 20) / 80)
    assert area == pytest.approx(np.pi * 6.25**2, rel=1e-5)
    assert x_px + 1j * y_px == pytest.approx(0.7 * np.arange(-20, 21) * np.exp(1j * np.radians(angle)), abs=0.01)


def test_moving_spot_is_timed_and_ordered_like_a_square_bar():
    options = {"angle": [0, 45], "speed": ["1 mm/s", "2 mm/s"], "trials": 2}
    spots, bars = moving_spot(diameter="200 um", **options), bar(width="200 um", length="200 um", **options)
    assert np.array_equal(spots.direction, bars.direction)
    for name in "angle", "speed", "repeat", "crossing":
        assert np.array_equal(spots.coords[name], bars.coords[name])


@pytest.mark.parametrize(("expanding", "sign"), [(True, 1), (False, -1)])
def test_sine_rings_equal_a_radial_wave(expanding, sign):
    stimulus = rings(wavelength="140 um", frequency="2 Hz", contrast=0.9, expanding=expanding, phase=90, onset="0.1 s")
    frames, times_s = stimulus.unrounded().frames[0], stimulus.times[10:, np.newaxis, np.newaxis] - 0.1
    wave = np.cos(2 * np.pi * (np.hypot(X_PX, Y_PX) / 14 - sign * 2 * times_s))
    assert (frames[:10] == 127.5).all() and times_s.max() == pytest.approx(1)
    np.testing.assert_allclose(frames[10:], 127.5 * (1 + 0.9 * wave), atol=1e-3)


def test_square_rings_fill_only_their_annulus():
    stimulus = rings(wavelength="450 um", frequency="2 Hz", profile="square", diameter="400 um", inner_diameter="50 um")
    peaks = stimulus.unrounded().frames[0].max(0) / 127.5 - 1
    assert peaks.sum() == pytest.approx(np.pi * (20**2 - 2.5**2), rel=1e-5)
    assert np.isin(stimulus.frames[0, :, 32, 42], [0, 255]).mean() > 0.9


def test_aperture_has_exact_area_and_keeps_labels():
    steps = flash(contrast=[0.5, -0.5], background=50.25, trials=2)
    annulus = apply_aperture(steps, "305 um", x="40 um", y=-3, inner_diameter=11)
    coverage = (annulus.unrounded().frames[:, 100] / 50.25 - 1) / steps.coords["contrast"][:, np.newaxis, np.newaxis]
    np.testing.assert_allclose(np.transpose(compute_moments(coverage)), [(np.pi * 202.3125, 4, -3)] * 4, atol=0.01)
    assert np.array_equal(annulus.coords["contrast"], steps.coords["contrast"]) and annulus.units == steps.units


def test_aperture_holds_the_first_frame_after_selection_and_joining():
    grating = rs.stimuli.grating(angle=[0, 90], steps=8)
    joined = join([apply_aperture(grating, diameter) for diameter in (8, 16)])
    selection = joined[[3, 0], 4:]
    assert np.array_equal(selection.frames, joined.frames[[3, 0], 4:])
    assert (selection.frames[:, :, :4] == grating.frames[[1, 0], :1, :4]).all()
    assert np.array_equal(selection.frames[:, :, 15:17, 15:17], grating.frames[[1, 0], 4:, 15:17, 15:17])
    assert np.array_equal(joined.direction[2:], grating.direction)


def test_aperture_keeps_colors():
    video = rs.Stimulus(np.random.default_rng(0).integers(0, 256, (3, 8, 8, 3)), "time y x color").in_color()
    frames = apply_aperture(video, 4).frames
    assert np.array_equal(frames[..., 4, 4], video.frames[..., 4, 4])
    assert (frames[..., 0] == video.frames[:, :1, ..., 0]).all()


@pytest.mark.parametrize("contrast", [4, -0.75])
def test_checks_lie_behind_the_bar(contrast):
    options = {"speed": "730 um/s", "width": "200 um", "length": "115 um", "background": 20, "trials": 2}
    bars = bar(contrast=contrast, **options)
    noisy, checks = (
        add_flickering_background(item, "55 um", "15 Hz", 60).unrounded().frames
        for item in (bars, bar(contrast=0, **options))
    )
    coverage = (bars.unrounded().frames / 20 - 1) / contrast
    np.testing.assert_allclose(noisy, coverage * 20 * (1 + contrast) + (1 - coverage) * checks, atol=1e-3)


def test_checks_have_their_size_rate_and_levels():
    gray = flash(contrast=0, background=20, duration="2 s", trials=2)
    stimulus = add_flickering_background(gray, "55 um", "15 Hz", 60)
    frames = stimulus.unrounded().frames
    changes = np.flatnonzero(np.diff(frames[0], axis=0).any((1, 2))) + 1
    assert changes.tolist() == [-(-100 * index // 15) for index in range(1, 31)]
    assert np.unique(frames[:, :, 0, :5]).tolist() == [20, 60] and not np.ptp(frames[:, :, :5, :5], axis=(2, 3)).any()
    assert np.array_equal(frames[..., 5], (frames[..., 4] + frames[..., 6]) / 2)  # a check ends within this column
    assert frames.mean() == pytest.approx(40, abs=1) and not np.array_equal(*frames)
    assert np.array_equal(stimulus[1, 33:90].unrounded().frames, frames[1:, 33:90])
    assert not np.array_equal(add_flickering_background(gray, "55 um", "15 Hz", 60, seed=1).frames, stimulus.frames)


@pytest.mark.parametrize(
    ("build_stimulus", "message"),
    [
        (lambda: apply_aperture(flash(), 10, inner_diameter="200 um"), "inner_diameter='200 um' must be less"),
        (lambda: apply_aperture(flash(), "3 s"), "diameter must be"),
        (lambda: rings(diameter=10, inner_diameter=10), "inner_diameter=10.* must be less"),
        (lambda: rings(frequency="15 Hz", frame_rate=30), "aliases"),
        (lambda: add_flickering_background(rs.stimuli.grating(), 4, 0.5, 60), "must show only the background"),
        (lambda: add_flickering_background(flash(), 4, "200 Hz", 60), "'200 Hz' is 2 cycles a frame"),
        (lambda: add_flickering_background(flash().in_color(), 4, 0.5, 60), "not 'trial time color y x'"),
    ],
)
def test_invalid_arguments_are_named(build_stimulus, message):
    with pytest.raises(rs.InputError, match=message):
        build_stimulus()
