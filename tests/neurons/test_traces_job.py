"""What `traces` does besides finding cells: events, ratios, reused and drawn cells, the movie."""

import csv
import shutil

import h5py
import numpy as np
import pytest
import tifffile

import photonloom
from acquisition.files.events import Event
from acquisition.files.neurons.reading import NeuronResult
from acquisition.files.neurons.table import Origin
from acquisition.files.provenance import Provenance
from app.errors import Cancelled
from app.jobs.neurons import figures
from app.jobs.neurons.chart import BLACK, Box, Page
from app.jobs.neurons.corrected import Spoilt
from app.jobs.neurons.curation import Curation
from app.jobs.neurons.drawn import read_drawn
from app.jobs.neurons.events import events_of
from app.jobs.neurons.options import TraceOptions
from app.jobs.neurons.reuse import reused
from app.jobs.neurons.source import SourceNotFound
from reconstruction.neurons.timeline import Timeline
from tests.neurons.movies import (
    CENTRES,
    bodies,
    counts,
    firing,
    photons,
    rows_of_cells,
    saved,
    transients,
)

ONSETS = np.arange(15, 240, 30)
TRUTH = firing(240)
TRUTH[:2] = transients(np.isin(range(240), ONSETS), 4)
TRUTH[5] = 0  # a silent cell, which is not found
TIMELINE = Timeline([range(100)], np.arange(100) / 10)


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """Green in channel 1 and red in 0, with a jump and markers. The first two cells respond."""
    folder = tmp_path_factory.mktemp("Première")
    green, red = photons(TRUTH), 2 * photons(0 * TRUTH)
    movie = np.stack([counts(red, 300, seed=1), counts(green)], axis=1)
    movie[200:] = np.roll(movie[200:], (2, -3), (2, 3))
    markers = [Event(trigger=int(onset), time_s=0, text="$tone_$") for onset in ONSETS]
    markers.append(Event(trigger=3, time_s=0.3, text="a note"))
    facts = {"markers": tuple(markers), "triggers": np.arange(240)}
    path = saved(folder / "movie.h5", movie, np.arange(240) / 10, "TCYX", **facts)
    options = {"channel": 1, "ratio_channel": 0, "offset": 100, "ratio_offset": 300}
    return photonloom.traces(path, folder / "t.h5", corrected=True, after_s=1, **options)


def rows_in(result):
    return rows_of_cells(np.vstack([result.neurons.centre_px, CENTRES[5]]))[:5]


def test_markers_give_trial_averages_and_the_cells_that_respond(first):
    result = NeuronResult(first.path)
    trials, rows = result.trials, rows_in(result)
    assert trials.conditions == ("$tone_$",) and trials.onset.tolist() == ONSETS.tolist()
    assert trials.responsive[rows, 0].tolist() == [True, True, False, False, False]
    expected = 0.75 * np.exp(-trials.lag / 4) * (trials.lag >= 0)
    np.testing.assert_allclose(trials.average[rows[0], 0], expected, atol=0.08)
    assert "8 trials around “$tone_$”: 2 of the neurons respond" in first["remarks"]
    assert "trial averages" in photonloom.info(first.path.with_name("t_trials.csv"))["format"]
    with first.path.with_name("t_trials.csv").open(encoding="utf-8-sig") as text:
        assert len(list(csv.reader(text))) == 1 + len(trials.lag)


def test_nwb_has_markers_and_trials_on_the_clock_of_the_frames(first, tmp_path):
    photonloom.neurons(first.path, tmp_path / "t.nwb")
    with h5py.File(tmp_path / "t.nwb") as nwb:
        np.testing.assert_allclose(nwb["events/markers/timestamp"], [0.3, *ONSETS / 10])
        np.testing.assert_allclose(nwb["intervals/trials/onset_time"], ONSETS / 10)


def test_a_script_gets_the_trials_of_an_array():
    movie = counts(photons(TRUTH[:, :90]))
    result = photonloom.traces(movie, axes="TYX", rate_hz=10, events=[1.5, 4.5, 70], diameter_px=8)
    assert result.datasets["trials/onset"].tolist() == [15, 45]
    assert result.datasets["trials/average"].shape == (result["neurons"], 1, 30)
    assert "it takes 5 to tell" in result["remarks"]
    assert any("1 of the 3 events" in sentence for sentence in result["warnings"])


def test_spikes_and_the_ratio_are_stored(first):
    result = NeuronResult(first.path)
    traces = result.traces(rows_in(result)[0])
    assert np.flatnonzero(traces.spikes > 0.3).tolist() == ONSETS.tolist()
    assert result.neurons.decay_s[rows_in(result)[0]] == pytest.approx(0.4, rel=0.2)
    expected = (1 + 0.75 * TRUTH[0]) / 2
    assert np.nanquantile(abs(traces.ratio - expected), 0.95) < 0.06


def test_the_corrected_movie_stands_still_in_both_channels(first):
    path = first.path.with_name("t_corrected.ome.tif")
    movie = tifffile.imread(path)[..., 4:-4, 4:-4]
    for channel in (0, 1):
        before, after = movie[:200, channel].mean(axis=0), movie[200:, channel].mean(axis=0)
        assert np.corrcoef(before.flat, after.flat)[0, 1] > 0.98
    with photonloom.open_file(path) as images:
        assert "motion undone" in images.series.provenance.steps[-1].remarks


def test_cells_are_reused_under_their_numbers_and_those_outside_are_named(first, tmp_path):
    shift, truth = (-2, 11), firing(60, seed=3)
    truth[3] = 0
    movie = counts(photons(truth, shift=shift))
    found = photonloom.traces(movie, tmp_path / "t.h5", axes="TYX", cells=first, offset=100)
    result, rows = NeuronResult(found.path), rows_in(NeuronResult(first.path))
    assert found["outside"] == [rows[2] + 1] and f"neuron {rows[2] + 1} of" in found["warnings"][0]
    assert result.neurons.accepted[rows].tolist() == [True, True, False, True, True]
    assert set(result.neurons.origin) == {Origin.REUSED} and np.isnan(result.trace(rows[2])).all()
    inside = [0, 1, 3, 4]
    np.testing.assert_allclose(
        result.neurons.centre_px[rows[inside]], CENTRES[inside] + shift, atol=0.7
    )
    np.testing.assert_allclose(result.array("dff")[rows[inside]], 0.75 * truth[inside], atol=0.25)


def test_rejected_cells_are_not_reused(first):
    earlier = NeuronResult(first.path)
    curation = Curation(earlier)
    curation.reject([1])
    earlier.neurons = curation.neurons
    again = reused(earlier, earlier.series, earlier.mean_image)
    assert again.accepted_rows == [0, 2, 3, 4]
    np.testing.assert_allclose(again.centre_px, earlier.neurons.centre_px, atol=0.02)


def test_another_field_is_refused(first, tmp_path):
    rng = np.random.default_rng(0)
    other = 20 + 60 * sum(np.roll(body, rng.integers(48, size=2), (0, 1)) for body in bodies())
    movie = counts(np.tile(other, (30, 1, 1)))
    for given, cause in ((movie, "do not match"), (movie[:, 1:], r"field .* of \(1, 48, 64\)")):
        with pytest.raises(photonloom.FileError, match=cause):
            photonloom.traces(given, tmp_path / "t.h5", axes="TYX", cells=first.path)
    assert not any(tmp_path.iterdir())


def test_a_drawn_cell_gets_the_signals_that_a_found_one_has(first):
    result = NeuronResult(first.path)
    curation, row = Curation(result), rows_in(result)[2]
    curation.reject([row])
    mask, shares = bodies()[2] > 0.5, []
    drawn = read_drawn(first.path, 0, mask, neurons=curation.neurons, on_progress=shares.append)
    for kind in ("dff", "ratio"):
        np.testing.assert_allclose(getattr(drawn.traces, kind), result.trace(row, kind), atol=0.15)
    assert shares == sorted(shares) and shares[-1] == 1
    assert curation.add_drawn(0, mask, *drawn) == 5
    assert curation.neurons.snr[5] == pytest.approx(result.neurons.snr[row], rel=0.3)

    def cancel(share):
        raise Cancelled

    with pytest.raises(Cancelled):
        read_drawn(result, 0, bodies()[5] > 0.5, on_progress=cancel)


@pytest.mark.parametrize("radius_px", [2, 4, 7], ids=["within it", "along it", "around it"])
def test_a_cell_drawn_on_an_accepted_one_is_refused(first, radius_px):
    result = NeuronResult(first.path)
    y, x = np.indices(result.neurons.shape[1:]) - CENTRES[2][:, None, None]
    with pytest.raises(photonloom.SettingsError, match=f"reject {rows_in(result)[2] + 1} first"):
        read_drawn(result, 0, np.hypot(y, x) <= radius_px)


def test_a_movie_that_has_moved_is_found_or_checked(tmp_path):
    movie, mask = counts(photons(firing(40))), bodies()[0] > 0.5
    old = tmp_path / "old"
    old.mkdir()
    tifffile.imwrite(old / "a.tif", movie)
    tifffile.imwrite(tmp_path / "other.tif", movie[::-1])
    photonloom.traces(
        old / "a.tif", old / "t.h5", times="10:", diameter_px=8, still=True, min_snr=1000
    )
    result = old.rename(tmp_path / "new") / "t.h5"
    beside = read_drawn(result, 0, mask).traces.fluorescence
    np.testing.assert_allclose(beside, movie[10:, mask].mean(axis=1), rtol=1e-5)
    moved = shutil.move(result.with_name("a.tif"), tmp_path / "b.tif")
    with pytest.raises(SourceNotFound, match=r"no longer at .*a\.tif"):
        read_drawn(result, 0, mask)
    with pytest.raises(photonloom.FileError, match="its frames differ"):
        read_drawn(result, 0, mask, movie=tmp_path / "other.tif")
    assert (read_drawn(result, 0, mask, movie=moved).traces.fluorescence == beside).all()


def test_the_picture_shades_spoilt_frames_and_draws_no_line_across_a_gap():
    spoilt = np.zeros((20, 2), np.uint8)
    spoilt[3:5, 1] = Spoilt.STRAY_LIGHT
    clock = figures._Clock(Timeline([range(10), range(10, 20)]), spoilt)
    page, box = Page(220, 60), Box(5, 5, 201, 41)
    clock.plot(page, box, (-1, 1)).line(*clock.curve(np.zeros(20)), BLACK)
    picture = page.within(box)
    is_inked = picture[20, :, 0] < 128
    assert is_inked[:90].all() and is_inked[101:190].all() and not is_inked[93:98].any()
    assert np.flatnonzero(picture[0, :, 0] > picture[0, :, 2]).tolist() == list(range(25, 45))


@pytest.mark.parametrize(
    "events", ["1.5,3", "1,5; 3", "1500 ms, 3 s", "1.5 3", [1.5, 3], np.array([1.5, 3])]
)
def test_events_can_be_typed(events):
    assert events_of(TraceOptions(events=events), Provenance(), TIMELINE) == {"event": [1.5, 3]}


@pytest.mark.parametrize(
    ("text", "encoding", "expected"),
    [
        ("# tones\n1.5\n\n3\n", "ascii", {"event": [1.5, 3]}),
        ("1.5 3", "ascii", {"event": [1.5, 3]}),
        ("time_s\r\n1,500\r\n3\r\n", "utf-16", {"event": [1.5, 3]}),
        ("1,5;é\n3;b\n", "cp1252", {"é": [1.5], "b": [3]}),
        ("1.5,é\n3,b\n", "utf-8", {"é": [1.5], "b": [3]}),
        ("Condition,Time\n1,15\n1,30\n", "utf-8-sig", {"1": [15, 30]}),
        ("onset\tduration\n1.5\t9\n", "ascii", {"event": [1.5]}),
    ],
)
def test_events_are_read_from_text_and_csv(tmp_path, text, encoding, expected):
    path = tmp_path / "1 Événements.CSV"
    path.write_bytes(text.encode(encoding))
    assert events_of(TraceOptions(events=path), Provenance(), TIMELINE) == expected


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"events": "1", "rate_hz": None}, "give --rate-hz"),
        ({"events": "500"}, "no event falls within .* 0 to 2.9 s"),
        ({"events": "1; x"}, "--events: 'x' is not a number"),
        ({"events": "none.txt"}, "cannot read the events in none.txt"),
        ({"events": "bad.txt"}, "bad.txt, line 2: 'soon' is not a number"),
        ({"events": "t.csv", "overwrite": True}, "t.csv holds the events"),
        ({"marker": "tone"}, "no marker 'tone'"),
        ({"ratio_channel": 2}, "--ratio-channel 2: .* has 2 channel"),
        ({"ratio_channel": 1, "channel": 1}, "is the channel that is read"),
        ({"ratio_channel": 1, "channel": 2}, "--channel 2: .* has 2 channel"),
        ({"cells": "bad.txt"}, "bad.txt"),
    ],
)
def test_bad_options_are_refused_before_the_work(tmp_path, monkeypatch, options, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bad.txt").write_text("1\nsoon\n")
    (tmp_path / "t.csv").write_text("1\n")
    with pytest.raises((photonloom.SettingsError, photonloom.FileError), match=cause):
        photonloom.traces(np.ones((30, 2, 8, 9)), "t.h5", axes="TCYX", **{"rate_hz": 10} | options)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bad.txt", "t.csv"]
