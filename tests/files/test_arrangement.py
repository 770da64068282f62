"""Every stored frame is reached at its own place and time, whatever was lost around it."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import photonloom
from acquisition.accounting import Status
from acquisition.errors import FileError
from acquisition.files.arrangement import Arrangement
from acquisition.files.caveats import blank_warning
from acquisition.files.point_table import read_points
from acquisition.files.provenance import Provenance
from acquisition.files.series import Series, Shape
from app.opening import open_series
from tests.recordings import COLOURS, PLANE_DEPTHS_UM, Taken


@st.composite
def runs(draw):
    few = st.integers(1, 3)
    two = st.integers(1, 2)
    kind = draw(st.sampled_from(["ism", "transim"]))
    run = Taken(kind, draw(few), draw(two), draw(few), draw(two), draw(two))
    stop = draw(st.none() | st.integers(0, len(run.places)))
    ending = draw(st.sampled_from([Status.STOPPED, Status.FAILED, Status.INTERRUPTED]))
    run = replace(run, stop=stop, ending=ending)
    frames = len(run.places)
    lost = draw(st.frozensets(st.integers(0, frames - 1), max_size=6)) if frames else frozenset()
    return replace(run, lost=lost)


@given(runs())
def test_every_whole_frame_is_at_its_place_and_time(tmp_path_factory, run):
    path = run.write(tmp_path_factory.mktemp("run") / "a.h5")
    stored = {n: place for n, place in enumerate(run.places) if n not in run.lost}
    planes = len(PLANE_DEPTHS_UM[run.kind])
    bins = getattr(run.plan().geometry, "time_bins", 1)
    reached = len({place[1] for place in run.places} | {0})
    for position in range(reached):
        own = {n: place for n, place in stored.items() if place[1] == position}
        moments = sorted({(time, repeat) for time, _, _, _, repeat in own.values()})
        with open_series(path, position=position) as series:
            facts, shape = series.provenance, series.shape
            assert (shape.t, facts.positions) == (len(moments), reached)
            each = shape.channel // run.colours
            expected = np.zeros(shape.planes)
            times_s = np.full(shape.planes, np.nan)
            for frame, (time, _, z, colour, repeat) in own.items():
                assert z < shape.z // planes
                place = np.s_[
                    moments.index((time, repeat)),
                    z * planes : (z + 1) * planes,
                    colour * each : (colour + 1) * each,
                ]
                expected[place], times_s[place] = (frame + 1) * bins, run.time_s(frame)
            for time, z in np.ndindex(shape.t, shape.z):
                assert (series.read(time, z) == expected[time, z, :, None, None]).all()
        np.testing.assert_allclose(facts.times_s, times_s)
        np.testing.assert_array_equal(series.blank, expected == 0)
        focus_um = [run.z_um(position, z) for z in range(shape.z // planes)]
        depths_um = np.add.outer(focus_um, PLANE_DEPTHS_UM[run.kind]).ravel()
        np.testing.assert_allclose(facts.depths_um, depths_um)
        assert facts.stage_um == (100 * position + 3, -5)
        assert facts.colour_of(shape.channel - 1).name == COLOURS[run.colours - 1][0]
        said = " ".join(facts.warnings)
        assert ("are blank" in said) == (expected == 0).any()
        assert ("stack was stopped" in said) == (shape.t > 0 and shape.z < run.slices * planes)
        assert bool(said) == (facts.status is not Status.COMPLETE)
    within = {frame for frame in run.lost if frame < max(stored, default=0)}
    assert within <= set(facts.lost) <= run.lost


def test_a_gap_is_named_and_a_lost_last_slice_is_kept(tmp_path):
    run = Taken("transim", times=2, slices=3, colours=2, lost=frozenset({0, 1, 5, 11}))
    summary = photonloom.info(run.write(tmp_path / "a.h5"))
    assert summary["shape"]["z"] == 18
    assert summary["warnings"] == [
        "a.h5: The recording is incomplete.",
        "a.h5: 4 frames were lost, at triggers 0, 1, 5, 11.",
        "a.h5: Where frames are missing, the planes are blank: time point 0 slice 0 in green; "
        "time point 0 slice 0 in red; time point 0 slice 2 in red; time point 1 slice 2 in red.",
    ]


@pytest.mark.parametrize(
    ("run", "said"),
    [
        (Taken("ism", account=(("saturated_bins", 7),)), "7 time bins were saturated"),
        (Taken("transim", repeats=3, account=(("uncertain_from", 1),)), "uncertain from trigger 1"),
        (Taken("ism", times=3, interval_s=0.5), "started late, by up to 2 s"),
        (Taken("transim", times=3, repeats=2, interval_s=1, lost=frozenset({4})), "up to 1 s"),
        (Taken("ism", repeats=3, stop=2, ending=Status.FAILED), "failed before its end"),
        (Taken("ism", repeats=3, stop=2, ending=Status.INTERRUPTED), "was interrupted"),
    ],
)
def test_whatever_went_wrong_in_a_run_is_a_warning(tmp_path, run, said):
    assert said in " ".join(photonloom.info(run.write(tmp_path / "a.h5"))["warnings"])


def test_a_position_that_is_not_there_is_refused(tmp_path):
    path = Taken("ism", positions=2).write(tmp_path / "a.h5")
    with pytest.raises(FileError, match="no position 2"), open_series(path, position=2):
        pass


def test_channels_keep_times_and_gaps_of_their_own(tmp_path):
    """As those of cameras that run freely do."""
    shape = Shape(t=4, z=1, channel=2, y=3, x=5)
    times_s = np.arange(8.0).reshape(shape.planes)
    flat = Series(
        path=tmp_path,
        format="",
        shape=shape,
        dtype=np.dtype(np.uint16),
        read=lambda frame, z: np.full((2, 3, 5), frame),
        channel_names=("left", "right"),
        provenance=Provenance(triggers=np.arange(4), times_s=times_s, blank=times_s == 5),
    )
    run = Taken("ism", slices=2, colours=2)
    points = read_points({}, [segment.model_dump() for segment in run.segments()])
    series = Arrangement(flat, run.plan(), points, begun=4).at(0)
    np.testing.assert_array_equal(series.provenance.times_s, [[[0, 1, 2, 3], [4, np.nan, 6, 7]]])
    assert series.provenance.colour_of_channel == (0, 0, 1, 1)
    assert blank_warning(series, 1, 2).endswith("time point 0 slice 1 in green, right.")
