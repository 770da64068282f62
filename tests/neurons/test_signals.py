"""Baselines, ΔF/F, spikes, ratios, trials and groups, against known answers."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage, optimize, signal, stats

from reconstruction.neurons import spikes as deconvolution
from reconstruction.neurons.baseline import baselines
from reconstruction.neurons.change import ratio_of, relative_change
from reconstruction.neurons.groups import correlated_groups
from reconstruction.neurons.spikes import infer_spikes
from reconstruction.neurons.timeline import Timeline
from reconstruction.neurons.trials import TrialFrames, adjusted


def timeline(frames, rate_hz=10.0, trials=1):
    """With a minute between trials."""
    stretches = [range(trial * frames, (trial + 1) * frames) for trial in range(trials)]
    times_s = np.arange(frames) / rate_hz + (60 + frames / rate_hz) * np.arange(trials)[:, None]
    return Timeline(stretches, times_s.ravel())


def calcium(spikes, decay_frames=7.0):
    return signal.lfilter([1.0], [1, -np.exp(-1 / decay_frames)], spikes)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(("chance", "noise", "within"), [(0, 20, 0.005), (0.04, 3, 0.015)])
def test_a_baseline_follows_bleaching_whatever_the_noise_and_activity(rng, chance, noise, within):
    times = timeline(1500)
    resting = 60 + 40 * np.exp(-times.times_s / 70)
    light = resting * (1 + calcium(rng.random((20, 1500)) < chance))
    light += rng.normal(0, noise, light.shape)
    light[:, 400:520] = np.nan
    errors = baselines(light, times) / resting - 1
    assert abs(errors.mean()) < within and errors.std() < 0.04


def test_a_cell_that_responds_through_most_of_each_trial_keeps_its_size(rng):
    times = timeline(75, 50, trials=10)
    resting = np.repeat(np.linspace(100, 80, 10), 75)
    response = np.tile(np.arange(75) >= 15, 10)
    light = 30 + resting * (1 + 1.5 * response) + rng.normal(0, 4, (3, 750))
    assert relative_change(light, times, 30).dff[:, response].mean() == pytest.approx(1.5, abs=0.03)
    assert not np.ptp(baselines(light, times).reshape(3, 10, 75), axis=-1).any()


def test_brief_dips_do_not_pull_a_baseline_down(rng):
    light = 100 + rng.normal(0, 1, (1, 1200)) - 60 * (np.arange(1200) % 200 // 4 == 25)
    np.testing.assert_allclose(baselines(light, timeline(1200)), 100, atol=0.5)


def test_long_stretches_have_baselines_of_their_own(rng):
    resting = np.tile(np.linspace(100, 70, 400), 3)  # it recovers in the dark
    found = baselines(resting + rng.normal(0, 2, (1, 1200)), timeline(400, trials=3))
    np.testing.assert_allclose(found[0], resting, atol=1.5)


def test_a_cell_that_rests_at_the_offset_is_marked_and_not_huge(rng):
    activity = calcium(np.arange(600) % 100 == 50)
    light = 100 + np.array([[0.2], [50]]) + 200 * activity + rng.normal(0, 2, (2, 600))
    change = relative_change(light, timeline(600), 100)
    assert change.is_dark.tolist() == [True, False]
    assert change.dff[0].max() < 7 and change.dff[1].max() == pytest.approx(4, rel=0.05)
    assert relative_change(light, timeline(600), 100, offset_error=30).is_dark.all()


def test_the_snr_is_the_tallest_transients_over_the_noise_in_a_fifth_of_a_second(rng):
    light = 100 + rng.normal(0, 4, (1, 8000))
    light[0, 800:840] += 50
    snr = relative_change(light, timeline(8000, 80), 0).snr
    assert snr[0] == pytest.approx(50 / (4 / 16**0.5), rel=0.2)


def test_a_cell_that_is_never_still_has_the_snr_of_its_noise(rng):
    light = 100 + 50 * calcium(np.arange(750) % 75 == 10, 30) + rng.normal(0, 1, (1, 750))
    assert relative_change(light, timeline(75, 50, trials=10), 0).snr[0] > 50


def test_a_ratio_cancels_what_both_colours_share_and_needs_a_lit_reference(rng):
    focus, activity = 1 + 0.3 * np.sin(np.arange(300) / 9), calcium(rng.random(300) < 0.02)
    green, red = 100 + 40 * focus * (1 + activity), 30 + 80 * focus
    np.testing.assert_allclose(ratio_of(green, 100, red, 30), (1 + activity) / 2, rtol=1e-5)
    assert np.isnan(ratio_of(green, 100, rng.normal(31, 2, 300), 30)).all()


@pytest.mark.parametrize("decay_frames", [3, 7, 20])
def test_spikes_have_their_times_sizes_and_decay(rng, decay_frames):
    spikes = (rng.random(3000) < 0.01) * rng.uniform(0.7, 2, 3000)
    truth = calcium(spikes, decay_frames)
    found = infer_spikes(truth + rng.normal(0, 0.1, 3000), timeline(3000))
    assert found.decay_frames == pytest.approx(decay_frames, rel=0.15)
    assert found.spikes.min() == 0 and np.corrcoef(found.spikes, spikes)[0, 1] > 0.98
    assert found.spikes.sum() == pytest.approx(spikes.sum(), rel=0.1)
    assert np.std(found.denoised - truth) < 0.035


def test_noise_has_next_to_no_spikes(rng):
    found = [infer_spikes(row, timeline(2000)).spikes for row in rng.normal(size=(10, 2000))]
    assert np.count_nonzero(found) < 0.002 * np.size(found)


def test_each_stretch_starts_afresh(rng):
    spikes = np.zeros((4, 50))
    spikes[:, 46], spikes[2, 0] = 1, 2
    trace = calcium(spikes).ravel() + rng.normal(0, 0.01, 200)
    trace[20:23] = np.nan
    found = infer_spikes(trace, timeline(50, trials=4))
    assert np.flatnonzero(found.spikes > 0.1).tolist() == [46, 96, 146, 196]
    np.testing.assert_allclose(found.denoised, trace, atol=0.08)


def test_the_isotonic_fit_in_pieces_is_the_non_negative_least_squares_one(rng, monkeypatch):
    monkeypatch.setattr(deconvolution, "_PENALTY_SIGMAS", 0)
    monkeypatch.setattr(deconvolution, "_PIECE_AGE", 11)
    values = calcium(rng.random(150) < 0.1, 3) + rng.normal(0, 0.3, 150)
    kernels = calcium(np.eye(150), 3).T
    found = deconvolution._penalised_fit(values, np.arange(150) / 3, 3)
    np.testing.assert_allclose(found, kernels @ optimize.nnls(kernels, values)[0], atol=1e-5)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from([0.0, 1.0, 5.0, 6e4, np.nan]), min_size=24, max_size=24),
    st.sampled_from([1, 2, 12]),
    st.sampled_from([0.01, 3.0, 1000.0]),
)
def test_any_trace_gives_values_just_where_it_has_them(values, trials, rate_hz):
    times, light = timeline(24 // trials, rate_hz, trials), np.array([values], np.float32)
    change = relative_change(light, times, 0)
    found = infer_spikes(change.dff[0], times)
    assert np.isfinite(change.snr).all() and not (found.spikes < 0).any()
    for row in (change.dff[0], found.spikes, found.denoised):
        assert (np.isfinite(row) == np.isfinite(values)).all()


def test_an_average_has_the_mean_and_error_of_its_trials_and_crosses_no_gap(rng):
    times, trace = timeline(30, trials=6), rng.normal(size=180)
    trials = TrialFrames([*times.times_s[4::30], 30.0, 1e4], times, 1.0, 5.0)
    assert trials.onsets.tolist() == list(range(4, 180, 30))
    assert trials.lags[trials.is_seen].tolist() == list(range(-4, 26))
    average, by_trial = trials.average(trace), trace.reshape(6, 30)
    np.testing.assert_allclose(average.mean[trials.is_seen], by_trial.mean(axis=0), rtol=1e-5)
    np.testing.assert_allclose(average.standard_error[trials.is_seen], stats.sem(by_trial), 1e-5)
    assert average.response == pytest.approx(by_trial[:, 4:].mean() - by_trial[:, :4].mean())


@pytest.mark.parametrize("events", [np.arange(50, 950, 60), np.arange(400, 640, 20)])
def test_slow_activity_is_no_response_and_a_response_is_found(rng, events):
    trials = TrialFrames(events / 10, timeline(1000), 0.5, 1.0)
    slow = ndimage.gaussian_filter1d(rng.normal(size=(100, 1000)), 80)
    sparse = calcium(rng.random((100, 1000)) < 0.01, 15) + rng.normal(0, 0.1, (100, 1000))
    for traces in (slow, sparse):
        p_values = np.array([trials.average(trace).p_value for trace in traces])
        assert np.mean(p_values < 0.05) <= 0.08 and adjusted(p_values).min() > 0.05
    assert trials.average(sparse[0] + 2 * calcium(np.isin(range(1000), events))).p_value < 1e-4


@pytest.mark.parametrize("onsets", [range(10, 120, 30), range(0, 300, 30)])
def test_few_trials_or_no_time_before_them_give_no_verdict(onsets):
    times = timeline(30, trials=10)
    trials = TrialFrames(times.times_s[onsets], times, 1.0, 1.0)
    average = trials.average(calcium(np.isin(range(300), onsets)))
    assert np.isnan(average.p_value) and np.nanmax(average.mean) > 0.99


def test_p_values_are_adjusted_as_scipy_does(rng):
    p_values = rng.random((7, 3)) ** 3
    p_values[2] = np.nan
    tested = np.isfinite(p_values)
    found = adjusted(p_values)
    np.testing.assert_allclose(found[tested], stats.false_discovery_control(p_values[tested]))
    assert np.isnan(found[2]).all()


@pytest.mark.parametrize("is_measured", [True, False])
def test_what_all_cells_share_through_an_artefact_makes_no_group(rng, is_measured):
    spikes = rng.random((12, 800)) < 0.02
    spikes[1:4] = spikes[0]
    artefact = rng.normal(size=(1, 800))
    traces = calcium(spikes, 3) + 0.5 * artefact + rng.normal(0, 0.05, (12, 800))
    correlation, groups = correlated_groups(traces, artefact if is_measured else None)
    np.testing.assert_allclose(correlation, np.corrcoef(traces), atol=1e-5)
    assert groups.tolist() == [1] * 4 + [0] * 8


def test_cells_that_all_fire_together_are_a_group(rng):
    traces = calcium(rng.random(800) < 0.02, 3) + rng.normal(0, 0.05, (12, 800))
    assert correlated_groups(traces)[1].tolist() == [1] * 12
