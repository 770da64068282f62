"""A recording that ended early goes on in a new file."""

import itertools

import pytest

import photonloom
from acquisition.continuing import continuation_of
from acquisition.player import Player
from acquisition.run import Run
from app.kind import geometry_of
from app.rigs.devices import open_microscope
from app.rigs.files import load_rig
from tests.recordings import Taken
from tests.support import call_command, experiment_on, wait_for

SCAN = {"pixels_y": 8, "pixels_x": 12}
POSITIONS = [{"name": "a", "stage_x_um": 5}, {"name": "b", "stage_x_um": -7, "focus_um": 3}]


@pytest.fixture
def stop_before(monkeypatch):
    """The next run is stopped as it comes to the point of that number."""

    def arrange(number):
        play, is_first = Player._play_until_break, itertools.chain([True], itertools.repeat(False))

        def play_or_stop(player, own, point):
            if own == number and next(is_first):
                return player._crew.request_end()
            return play(player, own, point)

        monkeypatch.setattr(Player, "_play_until_break", play_or_stop)

    return arrange


@pytest.mark.parametrize(
    ("stop", "first_point"), [(0, 0), (11, 0), (12, 6), (23, 6), (24, 12), (29, 12), (31, 15)]
)
def test_what_was_cut_short_is_taken_again_whole(tmp_path, stop, first_point):
    run = Taken("transim", times=3, positions=2, slices=3, repeats=2, stop=stop)
    left = continuation_of(run.write(tmp_path / "a.h5"), geometry_of)
    assert (left.first_point, left.frames) == (first_point, 2)


def test_the_rest_keeps_its_numbers_and_what_was_steered(tmp_path, stop_before):
    first, second, third = (tmp_path / f"{number}.h5" for number in range(3))
    lapse = {"time_points": 3, "z_slices": 2, "positions": POSITIONS, "comment": "é"}
    stop_before(7)
    with open_microscope(load_rig("sim-ism")) as microscope:
        run = Run(experiment_on(microscope, SCAN | lapse, 1), first)
        run.steer({"focus_um": 1, "laser_mw": 0.25})
        run.start()
        run.wait(60)
    stop_before(10)
    done = call_command("continue", "sim-ism", first, "-o", second)
    assert done.returncode == 0 and "8 of its 12 points are left" in done.stdout
    assert photonloom.continue_recording("sim-ism", second, third).status == "complete"
    middle = photonloom.open_file(second, position=0)
    assert (middle.shape[:2], middle.depths_um) == ((2, 2), (0.75, 1.25))
    last = photonloom.info(third)
    assert (last["positions"], last["position_name"], last["depths_um"]) == (1, "b", [3.75, 4.25])
    assert (last["laser_mw"], last["comment"], last["continues"]["file"]) == (0.25, "é", "1.h5")
    assert "continues 1.h5 from time point 2" in " ".join(last["warnings"])


def test_a_move_after_a_tile_was_last_taken_reaches_it_too(tmp_path):
    mosaic = SCAN | {"time_points": 2, "interval_s": 900, "tiles_x": 3}
    with photonloom.open_rig("sim-ism") as rig, rig.run(tmp_path / "a.h5", **mosaic) as run:
        wait_for(lambda: run.progress().timeline.next_s)
        run.steer(focus_um=5, stage_x_um=50)
        run.steer(2, focus_um=4)
    photonloom.continue_recording("sim-ism", tmp_path / "a.h5", tmp_path / "b.h5")
    for position, focus_um in enumerate([5, 5, 4]):
        before, after = (
            photonloom.info(tmp_path / name, position=position) for name in ("a.h5", "b.h5")
        )
        assert after["depths_um"] == [focus_um]
        assert after["stage_um"][1] == pytest.approx(before["stage_um"][1] + 50)


@pytest.mark.parametrize(
    ("edit", "said"),
    [
        ({"na = 1.4": "na = 0.8"}, "other optics"),
        ({"x_um_per_volt = ": "x_um_per_volt = 1"}, "other pixels"),
    ],
)
def test_a_rig_that_has_changed_is_refused(edit, said, edited_rig, tmp_path):
    lapse = {"frames": 1, "settings": SCAN | {"time_points": 2}, "should_stop": lambda: True}
    photonloom.record(edited_rig("sim-ism"), tmp_path / "a.h5", **lapse)
    with pytest.raises(photonloom.SettingsError, match=said):
        photonloom.continue_recording(
            edited_rig("sim-ism", edit), tmp_path / "a.h5", tmp_path / "b.h5"
        )


def test_a_movie_gets_the_frames_that_it_lacks(tmp_path):
    left = continuation_of(Taken("ism", repeats=7, stop=3).write(tmp_path / "a.h5"), geometry_of)
    assert (left.first_point, left.frames) == (0, 4)


def test_what_cannot_be_continued_is_refused_by_its_cause(tmp_path):
    whole = tmp_path / "whole.h5"
    photonloom.record("sim-ism", whole, frames=1, settings=SCAN)
    photonloom.export(whole, tmp_path / "result.h5")
    with photonloom.open_rig("sim-ism") as rig, rig.recording(tmp_path / "script.h5") as chosen:
        chosen.take(**SCAN)
    Taken("transim", times=2, stop=1).write(tmp_path / "other.h5")
    causes = {
        "whole": "reached its end",
        "result": "not a Photonloom recording",
        "script": "only a script",
        "other": "was recorded on the rig",
        "missing": "missing.h5",
    }
    for name, said in causes.items():
        with pytest.raises(photonloom.FileError, match=said):
            photonloom.continue_recording("sim-ism", tmp_path / f"{name}.h5", tmp_path / "new.h5")
    assert not (tmp_path / "new.h5").exists()
