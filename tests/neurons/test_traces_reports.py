"""What `traces` says of saturation, rates, offsets and events, and a stated resting period."""

from types import SimpleNamespace

import numpy as np
import pytest
import tifffile
from scipy import sparse

import photonloom
from acquisition.files.neurons.reading import NeuronResult
from acquisition.files.neurons.table import Neurons
from acquisition.files.provenance import Provenance
from app.jobs.neurons.drawn import read_drawn
from app.jobs.neurons.events import events_of
from app.jobs.neurons.options import TraceOptions
from app.jobs.neurons.saturation import Saturation
from reconstruction.neurons.timeline import Timeline
from tests.neurons.movies import SHAPE, bodies, counts, firing, photons, rows_of_cells, saved

QUICK = {"still": True, "diameter_px": 8}
SHORT = counts(photons(firing(40)))


@pytest.fixture(scope="module")
def stepped(tmp_path_factory):
    """Cell 0 steps up by too little to tell from drift, and cell 1 by so much that it clips."""
    folder = tmp_path_factory.mktemp("stepped")
    dff = firing(200)
    dff[:2] = np.outer([0.2, 4], np.arange(200) >= 100)
    dff[0, 150:] += firing(50)[0] / 2
    movie = counts(photons(dff), offset=10).clip(max=255).astype(np.uint8)
    path = saved(folder / "movie.h5", movie, np.arange(200) / 4)
    options = {"rate_hz": 2, "offset": 10, "baseline_s": (5, 45)}
    return photonloom.traces(path, folder / "t.h5", **options, **QUICK)


def test_a_stated_rest_serves_found_and_drawn_cells(stepped):
    result = NeuronResult(stepped.path)
    assert result.source.baseline_frames == (10, 90) and "in 5:45 s" in stepped["remarks"]
    row = rows_of_cells(result.neurons.centre_px)[0]
    others = result.neurons.first(0)
    drawn = read_drawn(result, 0, bodies()[0] > 0.5, neurons=others).traces.dff
    for dff in (result.trace(row), drawn):
        assert dff[10:90].mean() == pytest.approx(0, abs=1e-4)
        assert dff[100:150].mean() == pytest.approx(0.15, abs=0.03)


def test_the_report_names_saturated_neurons_and_a_rate_that_was_replaced(stepped):
    number = rows_of_cells(NeuronResult(stepped.path).neurons.centre_px)[1] + 1
    assert stepped["saturated"] == [number]
    assert f"neuron {number} are saturated at 255" in " ".join(stepped["warnings"])
    assert "--rate-hz 2 was used in place of the file's own 4 Hz" in stepped["remarks"]


def clipped_cells(movie, shift_px=(0, 0), is_good=True):
    saturation = Saturation()
    for time, image in enumerate(movie):
        saturation.on_frame(time, 0, np.roll(image, shift_px, (0, 1)))
    corrected = SimpleNamespace(
        mean=movie[:1],
        good=np.broadcast_to(is_good, len(movie))[:, None],
        shifts_px=np.tile(shift_px, (len(movie), 1, 1)),
    )
    neurons = Neurons.of((1, *SHAPE), 0, sparse.csr_array(bodies().reshape(6, -1)), snr=5)
    return np.flatnonzero(saturation.clipped_neurons(neurons, corrected)).tolist()


@pytest.mark.parametrize(("top", "dtype"), [(255, "u1"), (4094, "i2"), (65535, "u2"), (1, "f4")])
def test_saturation_is_found_at_any_top_and_under_motion(top, dtype):
    movie = SHORT / 500
    movie[20:23] *= 1 + 3 * bodies()[[2, 4]].sum(axis=0)
    movie = (top * movie.clip(max=1)).astype(dtype)
    if dtype == "f4":
        movie[:, 0] = np.nan
    assert clipped_cells(movie) == clipped_cells(movie, (-6, 7)) == [2, 4]
    assert clipped_cells(movie, is_good=np.arange(40) < 20) == []


def test_few_photons_a_hot_pixel_and_a_flash_are_no_saturation():
    hot, flashed = SHORT.copy(), SHORT.copy()
    hot[:, 12, 11] = flashed[7] = 4095
    dim = counts(photons(firing(40)) / 100, offset=0)
    for movie in (SHORT, dim, hot, flashed, 0 * SHORT):
        assert clipped_cells(movie) == []


def test_an_assumed_rate_and_the_offset_of_floats_are_reported():
    result = photonloom.traces(SHORT / 4000, axes="TYX", **QUICK)
    assert "taken as 10 Hz" in result["remarks"] and "counts" not in result["remarks"]
    assert result["offset"] == pytest.approx(0.025, rel=0.1)
    assert f" {result['offset']:.3g}" in result["remarks"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"offset": 5000}, "--offset 5000 leaves no light"),
        ({"ratio_channel": 1, "ratio_offset": 5000}, "--ratio-offset 5000 leaves no light"),
        ({"cells": "movie.tif"}, "movie.tif is no result of `traces`"),
        ({"baseline_s": "60"}, "give A:B in seconds"),
        ({"baseline_s": "2:1"}, "is empty"),
        ({"baseline_s": "1 min:"}, "60: holds none of the frames, which go from 0 to 3.9 s"),
        ({"baseline_s": ":2", "rate_hz": None}, "give --rate-hz"),
    ],
)
def test_what_cannot_be_meant_is_refused(tmp_path, monkeypatch, options, cause):
    monkeypatch.chdir(tmp_path)
    tifffile.imwrite("movie.tif", SHORT)
    movie = np.stack([SHORT, SHORT], axis=1)
    with pytest.raises((photonloom.SettingsError, photonloom.FileError), match=cause):
        photonloom.traces(movie, "t.h5", axes="TCYX", **{"rate_hz": 10} | QUICK | options)
    assert [path.name for path in tmp_path.iterdir()] == ["movie.tif"]


def events_in(folder, text):
    path = folder / "events.csv"
    path.write_text(text.replace("|", "\n"), encoding="utf-8")
    timeline = Timeline([range(100)], np.arange(100) / 10)
    return events_of(TraceOptions(events=path), Provenance(), timeline)


@pytest.mark.parametrize(
    "text",
    [
        "Time (s),Stim|1.5,a|30,b",
        "TIME [ms];Event|1500;a|30000;b",
        "Name,Onset (min)|a,0.025|b,0.5",
        "time in msec,stim type|1500,a|30 s,b",
        "Time (µs),Odour|1.5e6,a|3e7,b",
        "Trial,End time,StimOnsetTime,Stim name|1,9,1.5,a|2,40,30,b",
        "Seconds\tevent\tcondition|1,5\tx\ta|30\tx\tb",
    ],
)
def test_headers_are_read_as_people_type_them(tmp_path, text):
    assert events_in(tmp_path, text) == {"a": [pytest.approx(1.5)], "b": [pytest.approx(30)]}


@pytest.mark.parametrize(
    ("text", "times_s"),
    [
        ("Time (s)|8,1|17,2", [8.1, 17.2]),
        ("onsets_ms|8100|17200", [8.1, 17.2]),
        ("tones|8|17", [8, 17]),
        ("8,1|17", [8.1, 17]),
        ("8,1|17,05", [8.1, 17.05]),
        ("8,0|17,0", [8, 17]),
        ("8,1", [8.1]),
    ],
)
def test_times_alone_may_have_a_unit_or_a_decimal_comma(tmp_path, text, times_s):
    assert events_in(tmp_path, text) == {"event": pytest.approx(times_s)}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("8,1|17,2", "'8,1' could mean 8.1 s, or condition 1 at 8 s"),
        ("8,0|17,90", "'17,90' could mean"),
        ("time,stim|8,5,left", "line 2 has more columns"),
        ("Time (frames),Stim|80,a", "the unit of 'Time .frames.' is not known"),
        ("frame|80", "not known"),
        ("time (10 ms)|80", "not known"),
        ("stim,ISI (s)|a,2", "no column of events"),
        ("stim,duration_s|a,2", "no column of events"),
    ],
)
def test_events_that_could_be_misread_are_refused(tmp_path, text, cause):
    with pytest.raises(photonloom.FileError, match=cause):
        events_in(tmp_path, text)
