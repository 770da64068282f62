"""Numbers as people type them, in any setting or option."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from acquisition.errors import SettingsError
from acquisition.quantities import number_text, parse_number, unit_of
from app.jobs.catalogue import JOBS
from app.rigs.files import load_rig


def setting(**typed):
    return getattr(load_rig("sim-ism").rig.settings_with(typed), next(iter(typed)))


@pytest.mark.parametrize(
    ("name", "text", "meant"),
    [
        ("laser_mw", "0,1", 0.1),
        ("laser_mw", ",125", 0.125),
        ("laser_mw", "0,125 MW", 0.125),
        ("laser_mw", "250 uW", 0.25),
        ("laser_mw", "250\N{GREEK SMALL LETTER MU}W", 0.25),
        ("focus_um", "−1,5 µm", -1.5),
        ("z_step_um", "500 nm", 0.5),
        ("z_step_um", "1.25e-1", 0.125),
        ("stage_x_um", "1,2 mm", 1200),
        ("stage_x_um", "12\N{NARROW NO-BREAK SPACE}000", 12000),
        ("interval_s", "10 min", 600),
        ("interval_s", "1,5 hours", 5400),
        ("interval_s", "200 ms", 0.2),
        ("pixels_x", "1 024", 1024),
        ("laser_sequence", "1,0,0,2", (1, 0, 0, 2)),
        ("colour_mw", "20,5", (20, 5)),
        ("colour_mw", "0.1,0.05", (0.1, 0.05)),
        ("colour_mw", "0,1; 0,05", (0.1, 0.05)),
        ("colour_mw", "0,1, 0,05", (0.1, 0.05)),
        ("colour_mw", "100 µW, 0.05 mW", (0.1, 0.05)),
    ],
)
def test_a_number_means_what_was_typed(name, text, meant):
    assert setting(**{name: text}) == meant


def test_the_comma_in_the_power_of_one_colour_is_a_decimal_one():
    assert setting(colour_mw="0,1", colours="red") == (0.1,)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("stage_x_um", "1,500", "could mean 1500 or 1.5"),
        ("time_points", "1.000", "could mean 1000 or 1"),
        ("pixels_x", "64,5", "not a whole number"),
        ("laser_mw", "5 nm", "not among its units: W, mW"),
        ("interval_s", "10 m", "not among its units"),
        ("z_slices", "5 µm", "takes no unit"),
        ("laser_mw", "1,2,3", "not a number"),
        ("laser_mw", "1 5", "not a number"),
    ],
)
def test_what_is_ambiguous_is_refused_by_name(name, text, cause):
    with pytest.raises(SettingsError, match=f"{name}: .*{cause}"):
        setting(**{name: text})


def test_the_options_of_jobs_are_read_alike():
    typed = {"na": "1,4", "pixel_nm": "0,04 µm", "excitation_nm": "488,640"}
    options, _ = JOBS["reconstruct"].checked(typed)
    assert (options.na, options.pixel_nm, options.excitation_nm) == (1.4, 40, (488, 640))


@given(st.decimals(-(10**5), 10**5, places=5))
def test_what_is_shown_reads_back_the_same(number):
    assert parse_number(f"{number_text(float(number))} µm", unit_of("focus_um")) == float(number)


@given(st.text("0123456789.,-+e µmnsW", max_size=12), st.booleans())
def test_any_text_is_a_number_or_is_refused_with_a_reason(text, whole):
    try:
        assert abs(parse_number(text, unit_of("laser_mw"), whole=whole)) < 1e120
    except ValueError as refusal:
        assert str(refusal).startswith("'" if text.strip() else "a number is needed")


def test_a_list_takes_ranges_and_none():
    (rule,) = setting(rules="cells=7,1-3 above=1 output=feedback duration_s=1")
    assert rule.cells == (7, 1, 2, 3) and setting(colours="None") == ()
