"""Which jobs and options are offered for a file, and messages in the window's words."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from acquisition.accounting import Status
from acquisition.errors import SettingsError
from acquisition.files.provenance import Colour, Step
from acquisition.optics import KnownOptics
from app.jobs.catalogue import JOBS
from app.jobs.choice import jobs_for, part_offer
from app.jobs.job import Job
from app.jobs.labels import in_labels, refusal_in_labels
from app.jobs.neurons.handing.options import ENDING_OF
from app.jobs.offers import settled
from app.opening import open_series
from tests.described import OPTICS, described, flim_scan, ism_scan, transim_recording

# The jobs whose fit is tested. Others, such as those of other packages, suit any images.
SELECTIVE = {name: job for name, job in JOBS.working().items() if name != "figure"}


def offer_of(name, series, files=1, **typed):
    job = JOBS[name]
    defaults = {name: field.default for name, field in job.fields.items()}
    return settled(job.offering(series, files), defaults, typed)


@pytest.mark.parametrize(
    ("series", "expected"),
    [
        (ism_scan(), "reconstruct export"),
        (flim_scan(), "lifetime reconstruct export response"),
        (transim_recording(t=30), "reconstruct densify traces export align beads destripe"),
        (transim_recording(slices=7), "reconstruct align densify export beads train destripe"),
        (described(1, 1, 1), "export destripe"),
        (described(30, 1, 2, triggers=np.arange(30)), "export traces destripe"),
        (described(1, 25, 1), "reconstruct export beads densify train traces destripe"),
        (
            described(1, 25, 1, depths_um=tuple(range(25))),
            "export beads densify train destripe reconstruct traces",
        ),
        (ism_scan(status=Status.INTERRUPTED), "reconstruct export recover"),
        (ism_scan(t=0, status=Status.INTERRUPTED), "recover"),
        (
            described(1, 1, 1, status=Status.FAILED, steps=(Step(job="reconstruct", source="a"),)),
            "export destripe",
        ),
    ],
)
def test_the_jobs_of_a_file_come_with_the_likeliest_first(series, expected):
    assert jobs_for(SELECTIVE, series, 1) == expected.split()


@pytest.mark.parametrize("name", ["lifetime, ns", "ΔF/F"])
def test_what_is_no_light_is_neither_reconstructed_nor_destriped(name):
    result = replace(transim_recording(t=30), channel_names=(name,))
    assert not {"reconstruct", "destripe"} & set(jobs_for(SELECTIVE, result, 1))


def test_the_number_of_files_decides_too_and_another_packages_job_is_always_offered():
    stack = described(1, 9, 1)
    assert jobs_for(SELECTIVE, stack, 2) == ["fuse", "train"]
    assert jobs_for(SELECTIVE, stack, 3) == ["train"]
    assert jobs_for(SELECTIVE, None, 0) == [*SELECTIVE, "recover"]
    assert "fuse" not in jobs_for(SELECTIVE, None, 1, is_batch=True)
    outside = {"flat_field": Job("flat_field", "Evens the light out.", print)}
    assert jobs_for(outside, ism_scan(), 1) == ["flat_field"]
    assert outside["flat_field"].label == "Flat field"


@pytest.mark.parametrize("shape", [(25, 20, 30), (20, 30, 25)])
def test_a_plain_tiff_may_be_a_scan_with_its_elements_first_or_last(shape, tmp_path):
    tifffile.imwrite(tmp_path / "plain.tif", np.zeros(shape, np.uint8), photometric="minisblack")
    with open_series(tmp_path / "plain.tif") as series:
        assert jobs_for(SELECTIVE, series, 1)[0] == "reconstruct"
        needed = offer_of("reconstruct", series).needed
    assert needed == {"excitation_nm", "emission_nm", "na", "pixel_nm"}


def test_what_a_scan_supplies_is_not_needed():
    green = Colour(name="green", optics=KnownOptics(excitation_nm=488, emission_nm=520))
    colours = (green, Colour(name="red", optics=OPTICS))
    series = ism_scan(channels=50, colours=colours, colour_of_channel=(0,) * 25 + (1,) * 25)
    offer = offer_of("reconstruct", series)
    assert not offer.needed and "alignment" in offer.idle
    assert offer.supplied == {
        "excitation_nm": "488, 640 nm",
        "emission_nm": "520, 660 nm",
        "na": "1.4",
        "pixel_nm": "40 x 50 nm",
        "detector": "spad5x5",
    }
    bare = ism_scan(optics=KnownOptics(na=1.2))
    assert offer_of("reconstruct", bare).needed == {"excitation_nm", "emission_nm"}
    for typed in ({"method": "apr"}, {"rig": "sim-ism"}, {"psf_stack": "bead.h5"}):
        assert not offer_of("reconstruct", bare, **typed).needed


def test_what_the_other_jobs_take_from_a_file():
    movie = transim_recording(t=30, times_s=np.arange(30).repeat(3).reshape(30, 3, 1) / 8)
    assert offer_of("traces", movie).supplied == {"rate_hz": "8 Hz", "offset": "100"}
    assert offer_of("traces", movie.with_facts(dark_counts=((97,),) * 3)).supplied["offset"] == "97"
    assert set(JOBS["reconstruct"].fields) - offer_of("reconstruct", movie).idle == {"alignment"}
    beads = offer_of("beads", transim_recording(slices=7))
    assert beads.supplied == {"z_step_um": "2 µm"} and beads.needed == {"pixel_um"}
    assert offer_of("lifetime", flim_scan()).needed == set()
    two_lasers = flim_scan(laser_mhz=None, sequence=(1, 0, 2, 0))
    assert offer_of("lifetime", two_lasers).needed == {"laser_mhz"}
    assert "flip" in offer_of("fuse", None, files=2).idle
    assert offer_of("fuse", None, files=4).idle == {"along", "angles_deg", "offset"}


def test_the_part_offers_what_the_file_has():
    def idle(name, series):
        return part_offer(JOBS[name], series, offer_of(name, series)).idle

    assert idle("reconstruct", ism_scan()) == {"position", "channel", "times", "sum_frames"}
    assert idle("reconstruct", ism_scan(t=2, channels=50, positions=3)) == set()
    stack = described(1, 40, 1)
    assert "times" in idle("export", stack) and "times" not in idle("traces", stack)
    assert part_offer(JOBS["response"], flim_scan(positions=2)).needed == {"position"}


def test_no_export_of_neurons_is_offered_the_name_of_another_or_of_the_results_own_table():
    job = JOBS["neurons"]
    names = [job.result_name(Path("a.h5"), values={"content": each}) for each in ENDING_OF]
    assert len({*names, "a_neurons.csv"}) == len(ENDING_OF) + 1
    assert [Path(name).suffix for name in names] == list(ENDING_OF.values())


SHARED = {"exact": True, "planes": 1, "psf_stack": "b.h5", "aberrations": "spherical=0.1"}
SHARED |= {"element_shape": "round", "iterations": "7", "rig": "sim-ism"}
TYPED = {
    "reconstruct": {
        **dict.fromkeys(("background", "uncertainty", "upsample", "save_calibration"), True),
        **{"regulariser": "tv", "strength": 2, "keep": "3", "ideal_detector": True},
        **{"dark_scan": "d.h5", "dark_counts": "1", "dead_time_ns": 30, "dwell_us": 5},
    },
    "lifetime": {
        **{"irf": "gold.h5", "irf_lifetime_ns": 1, "threshold": 0.2, "smooth_px": 1},
        **{"lifetimes_ns": "1 3", "pulses_ns": "0 12", "cross_talk": "1 0 0 1"},
        **{"dyes": 2, "exponentials": 2},
    },
}
METHODS = {
    "reconstruct": ("s2ism", "mid", "focus", "apr", "confocal", "sum"),
    "lifetime": ("s2flism", "harmonic", "apr", "confocal", "sum"),
}


@pytest.mark.parametrize("name", TYPED)
@given(data=st.data())
def test_the_options_that_apply_always_fit_together_and_all_have_an_effect(name, data):
    everything = SHARED | TYPED[name]
    typed = {key: everything[key] for key in data.draw(st.sets(st.sampled_from([*everything])))}
    typed["method"] = data.draw(st.sampled_from(METHODS[name]))
    idle = offer_of(name, flim_scan(), **typed).idle
    options, _ = JOBS[name].checked({key: typed[key] for key in typed.keys() - idle})
    assert not options.idle_remark


def test_messages_name_labels_and_leave_the_names_of_files_alone():
    files = [Path("day --crop 2", "cell --na .h5")]
    said = f"{files[0]} lacks them: give --na, --pixel-nm. cell --na .h5: see --axes TYX (--crop)"
    assert in_labels(said, files) == (
        f"{files[0]} lacks them: give “NA”, “Pixel size”. cell --na .h5: see “Axes” TYX (“Crop”)"
    )
    untouched = "a--na b/--na --na.tif --na/c --nan --na_2 --unknown `photonloom init`"
    assert in_labels(untouched) == untouched
    assert in_labels("or add --overwrite") == "or tick “Replace”"
    assert in_labels("`traces` has --offset", labels={"offset": "Dark"}) == (
        "“Traces of neurons” has “Dark”"
    )


@pytest.mark.parametrize(
    ("typed", "start"),
    [
        ({"iterations": "many"}, "Reconstruct: “Iterations”: give 1 to"),
        ({"keep": "0"}, "Reconstruct: “Also keep” = 0: should be"),
        ({"strength": 1}, "Reconstruct: “Strength” needs “Regulariser”"),
    ],
)
def test_refused_options_are_named_by_their_labels(typed, start):
    job = JOBS["reconstruct"]
    labels = {name: field.title for name, field in job.fields.items()}
    with pytest.raises(SettingsError) as refusal:
        job.checked(typed)
    assert refusal_in_labels(str(refusal.value), job, labels).startswith(start)
