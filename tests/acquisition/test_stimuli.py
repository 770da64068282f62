"""From the setting `stimuli` and the rig's tables to the samples at which outputs change."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from acquisition.errors import SettingsError
from acquisition.settings import Settings
from acquisition.signals.tables import Output
from acquisition.signals.timing import timetable_of
from acquisition.validation import validated
from app.rigs.files import load_rig, rig_text

RATE_HZ = 200e3
OUTPUTS = {
    "Puff": Output(terminal="PFI12", counter="ctr1"),
    "led": Output(terminal="Dev2/ao0", counter="ctr2", min_v=-1, max_v=4, safe_v=-0.5),
    "valve": Output(terminal="PFI1"),
}


def stimuli(value):
    return validated(Settings, {"stimuli": value}, "settings").stimuli


def timetable(value, point_s=10.0):
    return timetable_of(stimuli(value), OUTPUTS, RATE_HZ, point_s)


@pytest.mark.parametrize(
    "typed",
    [
        "output=Puff start_s=1.5 duration_s=0.25 every_s=2 count=3",
        " Output = Puff, START_S=1,5, duration_s=250 ms,every_s=2s count=3;",
        {"output": "Puff", "start_s": "1,5", "duration_s": 0.25, "every_s": 2, "count": 3},
    ],
)
def test_a_train_is_the_same_however_it_is_typed(typed):
    (train,) = stimuli(typed)
    assert stimuli(str(train)) == (train,)
    changes = timetable(typed).changes["Puff"]
    assert (changes.samples / RATE_HZ).tolist() == [1.5, 1.75, 3.5, 3.75, 5.5, 5.75]
    assert changes.levels.tolist() == [1, 0] * 3


@settings(max_examples=25, deadline=None, derandomize=True)
@given(start_s=st.floats(0, 100), every_s=st.floats(0.05, 7), share=st.floats(0.01, 0.99))
def test_no_edge_of_an_hour_is_over_half_a_sample_from_its_time(start_s, every_s, share):
    train = {"start_s": start_s, "every_s": every_s, "duration_s": share * every_s}
    samples = timetable(train | {"output": "puff"}, 3600).changes["Puff"].samples
    onsets_s = start_s + every_s * np.arange(len(samples) // 2)
    assert onsets_s[-1] < 3600 <= onsets_s[-1] + every_s + 1e-6
    planned_s = np.column_stack([onsets_s, onsets_s + share * every_s]).ravel()
    assert abs(samples - planned_s * RATE_HZ).max() <= 0.5001


def test_pulses_that_touch_make_steps_or_one_pulse():
    steps = (
        "output=led start_s=2 duration_s=1 volts=3000 mV; output=led start_s=1 duration_s=1 volts=1"
    )
    long = "output=puff start_s=1 duration_s=1; output=puff start_s=2 duration_s=1"
    changes = timetable(f"{steps}; {long}").changes
    assert (changes["led"].samples / RATE_HZ).tolist() == [1, 2, 3]
    assert changes["led"].levels.tolist() == [1, 3, -0.5]
    assert (changes["Puff"].samples / RATE_HZ).tolist() == [1, 3]


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("output=puf duration_s=1", "no output 'puf'"),
        ("output=valve duration_s=1", "'valve' has no counter"),
        ("output=puff duration_s=1 volts=3", "digital, so it takes no volts"),
        ("output=led duration_s=1", "analog, so it needs volts"),
        ("output=led duration_s=1 volts=4.1", "-1 to 4 V"),
        ("output=led duration_s=1 volts=-0.5", "makes no pulse"),
        ("output=led duration_s=1 volts=nan", "volts"),
        ("output=puff duration_s=1 count=2", "need every_s"),
        ("output=puff duration_s=1 every_s=1", "shorter than every_s"),
        ("output=puff duration_s=1e-6", "at least 20 µs"),
        ("output=puff duration_s=2; output=puff start_s=1 duration_s=2", "overlap at 1 s"),
        ("output=puff duration_s=2 output=led", "put ; between"),
        ("output=puff duration_s=2e-5 every_s=5e-5", "at most 100000 pulses"),
        ("output=puff duraton_s=1", "did you mean 'duration_s'"),
        ("puff 1 2", "give pairs"),
    ],
)
def test_what_cannot_be_given_is_refused(typed, message):
    with pytest.raises(SettingsError, match=message):
        timetable(typed)


@pytest.mark.parametrize(
    ("typed", "point_s", "warning"),
    [
        ("duration_s=1 every_s=4 count=3", 9, None),
        ("duration_s=1 every_s=4", math.inf, None),
        ("duration_s=1 every_s=4 count=5", 9, "gives 3 of its 5 pulses"),
        ("duration_s=1 start_s=9", 9, "gives 0 of its 1 pulses"),
        ("duration_s=2 every_s=4", 9, "cuts the last pulse"),
    ],
)
def test_a_point_that_is_too_short_is_warned_of(typed, point_s, warning):
    warnings = timetable(f"output=puff {typed}", point_s).warnings
    assert [warning in each for each in warnings] == ([True] if warning else [])


@pytest.mark.parametrize(
    ("rig", "tables", "message"),
    [
        ("sim-transim", '[outputs.a]\nterminal = "pfi12"', "'pfi12' is used twice"),
        ("sim-transim", '[outputs.a]\nterminal = "port0/line2"', "'port0/line2' is used twice"),
        ("sim-transim", '[outputs.a]\nterminal = "PFI2"\ncounter = "Ctr1"', "'ctr1' is used twice"),
        ("sim-transim", '[outputs."a/b"]\nterminal = "PFI2"', "only 64 letters"),
        ("sim-transim", '[outputs.a]\nterminal = "Dev2/ao0"', "needs its min_v and max_v"),
        ("sim-transim", '[outputs.a]\nterminal = "PFI2"\nsafe_v = 5', "takes no voltages"),
        ("sim-transim", '[outputs.a]\nterminal = "ao5"\nmin_v = 0\nmax_v = 1', "another card"),
        ("sim-transim", '[inputs.a]\nchannel = "ai2"\nrate_hz = 500', "the same rate_hz"),
        ("sim-ism", '[inputs.a]\nchannel = "ai2"', r"need a \[daq\]"),
    ],
)
def test_a_rig_that_cannot_be_wired_so_is_refused(tmp_path, rig, tables, message):
    path = tmp_path / "rig.toml"
    path.write_text(f"{rig_text(rig)}\n{tables}\n", encoding="utf-8")
    with pytest.raises(SettingsError, match=message):
        load_rig(str(path))
