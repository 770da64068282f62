import re

import pytest

from acquisition.errors import AcquisitionError
from app.rigs.devices import open_microscope
from app.rigs.files import built_in_rigs, load_rig, rig_text, write_rig


@pytest.mark.parametrize("name", built_in_rigs())
@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),  # Windows Notepad
        lambda text: re.sub(r"(?m)^[\[\w.]+", lambda key: key[0].upper(), text).encode(),
        lambda text: (
            text.replace('"simulated"', '"Simulated "').replace("na =", "\tNA\t=").encode()
        ),
    ],
)
def test_a_rig_file_loads_as_people_save_it(tmp_path, name, save):
    path = tmp_path / f"{name}.toml"
    write_rig(name, path)
    path.write_bytes(save(rig_text(name)))
    assert load_rig(str(path)).rig == load_rig(name).rig


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        (
            {"max_power_mw": "max_powr_mw"},
            "'laser.max_power_mw' is missing; is 'max_powr_mw' a mistake",
        ),
        (
            {"sample_rate_hz": "sample_rate"},
            r"\[daq\]: unknown key 'sample_rate'; did you mean 'sample_rate_hz'",
        ),
        ({"um_per_volt = -125": "um_per_vol = 1"}, "'cameras.2.rescan_galvo.um_per_vol'; did you"),
        ({"na = 0.8": "na = nan"}, "optics.na = nan"),
        ({"na = 0.8": "na = 0,8"}, "not valid TOML.*line 8"),
        ({"na = 0.8": "na = 0.8\nNA = 1"}, "'na' is given twice"),
        ({"na = 0.8": ""}, "'optics.na' is missing"),
        ({"format_version = 1": "format_version = 2"}, "format_version = 2"),
        ({'"transim"': '"sted"'}, "microscope = 'sted'"),
        ({'microscope = "transim"': ""}, "'microscope' is missing"),
        ({'"ao2"': '"AO1"'}, "channel 'ao1' is used twice"),
        ({"[1, 3, 5]": "[1, 3, 4]"}, "planes must be 0 to 5"),
        ({'"camera2"': '"a/b"'}, "cameras.2.name"),
        ({'driver = "simulated"\nsample': 'driver = "other"\nsample'}, "no daq driver 'other'"),
    ],
)
def test_a_mistake_is_named_with_its_file(edited_rig, edits, message):
    with (
        pytest.raises(AcquisitionError, match=f"rig é.toml.*{message}"),
        open_microscope(load_rig(edited_rig("sim-transim", edits))),
    ):
        pass


def test_init_never_overwrites(tmp_path):
    write_rig("sim-ism", tmp_path / "mine.toml")
    with pytest.raises(AcquisitionError, match="already exists"):
        write_rig("sim-transim", tmp_path / "mine.toml")
    assert load_rig(str(tmp_path / "mine.toml")).rig.scanner.detector == "spad5x5"
