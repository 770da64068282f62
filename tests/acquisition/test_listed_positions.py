"""Positions as they are typed, scripted, saved and read from files."""

import json

import pytest
import useq
from hypothesis import given, settings
from hypothesis import strategies as st

import photonloom
from acquisition.errors import AcquisitionError
from acquisition.files.position_csv import write_positions
from acquisition.listed_positions import ListedPosition
from app.rigs.files import load_rig
from app.rigs.settings_files import save_settings

RIG = load_rig("sim-ism").rig
CELL = ListedPosition(name="Zelle ä", stage_x_um=1200.5, stage_y_um=-350.125, focus_um=2)


def read(positions, rig=RIG):
    return rig.settings_with({"positions": positions}).positions


def written(path, text):
    path.write_text(text, encoding="utf-8")
    return path


@pytest.mark.parametrize(
    "given",
    [
        "name=Zelle ä x=1200,5 y=-350.125 z=2",
        " Y_um = −350.125, X = 1.2005 mm, focus_um=2000 nm, name='Zelle ä' ;",
        {"name": "Zelle ä", "stage_x_um": "1200,5 µm", "y": -350.125, "z_um": 2},
        [useq.Position(name="Zelle ä", x=1200.5, y=-350.125, z=2)],
        useq.Position(name="Zelle ä", x=1200.5, y=-350.125, z=2),
        (each for each in [CELL]),
    ],
)
def test_every_way_to_give_a_position_means_the_same(given):
    assert read(given) == (CELL,)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([(1, 2), (3, 4)], "which number is x"),
        ([1, 2], "which number is x"),
        ("1,2; 3,4", "give each number with its key"),
        ("x=1 y=2 x=3 y=4", "stage_x_um is given twice"),
        ({"x": 1, "x_um": 2}, "given twice"),
        ("name=a;b x=1", "in quotes"),
        ("x=1 nme=a", "did you mean 'name'"),
        ({"name": "a\0"}, "one line of text"),
        (useq.GridRowsColumns(rows=1, columns=2), "absolute positions"),
        ([{}] * 10_001, "at most 10000"),
        ("nowhere.csv", "there is no file of positions"),
    ],
)
def test_what_is_unclear_is_refused(given, message):
    with pytest.raises(AcquisitionError, match=message):
        read(given)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    names=st.lists(
        st.text("a é=;,\"'#@-1", max_size=8).map(str.strip) | st.sampled_from(["none", "007"]),
        min_size=1,
        max_size=3,
    ),
    x_um=st.integers(-(10**7), 10**7).map(lambda nm: nm / 1000),
)
def test_positions_come_back_from_text_settings_and_csv(tmp_path_factory, names, x_um):
    listed = tuple(ListedPosition(name=name, stage_x_um=x_um, tiles_y=2) for name in names)
    folder = tmp_path_factory.mktemp("positions")
    assert read("; ".join(map(str, listed))) == listed
    save_settings(RIG.settings_with({"positions": listed}).model_dump(), folder / "saved.toml")
    assert RIG.settings_with(photonloom.load_settings(folder / "saved.toml")).positions == listed
    write_positions(folder / "list.csv", listed)
    assert read(folder / "list.csv") == listed


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffMy slide\n\nLabel;Y [µm];X [µm];Z;notes\nZelle ä;-350,125;1200,5;2;good\n;;;;\n",
        "Position\tStage X (mm)\tStage Y (mm)\tfocus_um\nZelle ä\t1.2005\t-0.350125\t2\n",
    ],
)
def test_tables_are_read_as_spreadsheets_save_them(tmp_path, text):
    assert read(str(written(tmp_path / "list.CSV", text))) == (CELL,)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2\n3,4\n", "needs a row of headings"),
        ("x;y\n1,500;2\n", "line 2: stage_x_um: '1,500' could mean"),
        ("x,y\n1,5,2,5\n", "line 2 has more cells"),
        ("x (px),y (px)\n1,2\n", "'px' is not among its units"),
        ("name,x,y\na,1,2\nTotal: 2 cells,,\n", "line 3 seems to be no position"),
        ("name,x,y,tiles\na,1,2,2 x 2\n", "give two, tiles_x and tiles_y"),
        ("name,x,y\na,1,2\nTotal,1,2\n", "line 3 seems to be no position"),
    ],
)
def test_an_unclear_table_is_refused_with_its_line(tmp_path, text, message):
    with pytest.raises(AcquisitionError, match=message):
        read(written(tmp_path / "list.csv", text))


def micro_manager_list(version):
    places_um = {"PFS": [90], "Z": [5002], "XY": [350.125, 1200.5]}
    if version == 1:
        devices = [
            {"DEVICE": name, "AXES": len(at), "X": at[0], "Y": at[-1], "Z": 0}
            for name, at in places_um.items()
        ]
        return {"POSITIONS": [{"LABEL": "Zelle ä", "DEFAULT_Z_STAGE": "Z", "DEVICES": devices}]}
    devices = [
        {"Device": {"scalar": name}, "Position_um": {"array": at}} for name, at in places_um.items()
    ]
    entry = {
        "Label": {"scalar": "Zelle ä"},
        "DefaultZStage": {"scalar": "Z"},
        "DevicePositions": {"array": devices},
    }
    return {"map": {"StagePositions": {"array": [entry]}}}


@pytest.mark.parametrize("version", [1, 2])
def test_micro_manager_s_list_is_converted_for_the_rig(edited_rig, tmp_path, version):
    path = written(tmp_path / "list.pos", json.dumps(micro_manager_list(version)))
    keys = {
        "[stage]": "[stage]\nswap_xy = true\nreverse_y = true",
        "[focus]": '[focus]\nzero_um = "5 mm"',
        "[settings]": '[settings]\npositions = "list.pos"',
    }
    assert load_rig(edited_rig("sim-ism", keys)).rig.settings.positions == (CELL,)
    other_drive = load_rig(edited_rig("sim-ism", {"[focus]": '[focus]\nlabel = "Piezo"'})).rig
    with pytest.raises(AcquisitionError, match=r"focus of PFS, Z, but .* is Piezo"):
        read(path, other_drive)


def test_a_recording_archives_the_list_that_a_settings_file_names(tmp_path):
    write_positions(tmp_path / "list.csv", [CELL])
    text = '[settings]\npositions = "list.csv"\npixels_y = 12\npixels_x = 16'
    loaded = photonloom.load_settings(written(tmp_path / "saved.toml", text))
    photonloom.record("sim-ism", tmp_path / "cell.h5", frames=1, settings=loaded)
    (tmp_path / "list.csv").unlink()
    assert read(photonloom.load_settings(tmp_path / "cell.h5")["positions"]) == (CELL,)
