"""Stimuli and outputs in the window. None may be given that was not asked for."""

import tomllib

import h5py
import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog, QWidget

import photonloom
from app.gui.controller import Mode
from app.gui.memory import Memory
from app.live import messages
from app.rigs.files import load_rig
from app.rigs.settings_files import save_settings
from tests.support import call_command

pytestmark = pytest.mark.usefixtures("pytorch_on_demand")

PULSES = {"output": "stimulus", "start_s": 0.05, "duration_s": 0.02, "every_s": 0.1, "count": 3}
RULE = "input=tail above=9.5 output=LED volts=1.25 duration_s=0.1"
RULES = f"{RULE}; cells=1,2 below=0 output=feedback duration_s=1"
LED = '[outputs.led]\nterminal = "Dev2/ao0"\ncounter = "ctr2"\nmin_v = 0\nmax_v = 5\n'
CHANGES = {
    "[inputs.tail]": f"{LED}\n[inputs.tail]",
    "columns = 1200": "columns = 720",
    "rows = 512": "rows = 256",
    "rate_hz = 50": "rate_hz = 10",
}


@pytest.fixture
def rig(edited_rig):
    return edited_rig("sim-transim", CHANGES)


@pytest.fixture
def setup(make_setup, rig):
    return make_setup(rig)


def test_a_rig_without_a_timed_output_is_offered_none(make_setup):
    setup = make_setup("sim-ism")
    assert setup.experiment_page.findChild(QWidget, "stimuli").isHidden()
    assert "stimuli" not in setup.asked()


def test_a_train_starts_nothing_until_it_is_filled_and_live_is_told_again(setup):
    editor = setup.stimuli
    setup.change({"stimuli": [PULSES]})
    assert setup.asked_of_live()["stimuli"] == ()
    editor.in_live.click()
    assert setup.asked_of_live()["stimuli"] == (PULSES,)

    editor.add.click()
    train = editor.trains[1]
    editor.in_live.click()
    assert not setup.commit() and "give its Output and Duration" in setup.problem()
    assert setup.asked_of_live()["stimuli"] == () and train.numbers["volts"].isHidden()
    train.output.setCurrentText("led")
    train.numbers["duration_s"].type_text("0,5 ms")
    assert "give its Volts" in setup.problem()
    train.numbers["volts"].type_text("7")
    assert "outside the limits" in setup.problem() and train.styleSheet()
    train.numbers["volts"].type_text("2,5")
    assert setup.commit() and setup.asked_of_live()["stimuli"] == ()
    added = {"output": "led", "start_s": 0, "duration_s": 0.0005, "volts": 2.5}
    assert setup.asked()["stimuli"] == (PULSES, added)

    train.output.setCurrentText("stimulus")
    train.numbers["duration_s"].type_text("1")
    assert "overlap" in setup.problem()
    train.numbers["count"].type_text("many")
    train.remove.click()
    assert setup.commit() and setup.asked()["stimuli"] == (PULSES,)


def test_no_output_stands_in_for_one_that_the_rig_lacks(make_setup):
    setup = make_setup("sim-transim")
    setup.change({"stimuli": [PULSES | {"output": "puff"}]})
    assert not setup.commit() and "no output 'puff'" in setup.problem()


def test_a_settings_file_keeps_stimuli_and_the_memory_does_not(setup, rig, tmp_path, monkeypatch):
    path = tmp_path / "settings.toml"
    trains = (PULSES, {"output": "led", "start_s": 0.0, "duration_s": 0.1, "volts": 2.0})
    setup.change({"stimuli": trains, "laser_mw": 3})
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(path), ""))
    setup.saved.ask_save()
    assert "[[settings.stimuli]]" in path.read_text()
    assert tomllib.loads(path.read_text())["settings"]["stimuli"] == list(trains)

    memory = Memory(None)
    memory.keep_settings(rig, setup.rig, setup.rig.settings_with(setup.asked()))
    assert "stimuli" not in memory.settings_for(rig, setup.rig)
    setup.reset()
    assert setup.asked()["stimuli"] == ()
    setup.saved.load_from(path)
    assert setup.asked()["stimuli"] == trains

    arguments = ("-o", "again.h5", "--frames", "3", "--settings-from", path)
    assert call_command("record", rig, *arguments, cwd=tmp_path).returncode == 0
    assert photonloom.load_settings(tmp_path / "again.h5")["stimuli"][1]["volts"] == 2


def test_other_lists_of_tables_pass_through_the_form_and_a_file(setup, tmp_path):
    def asked():
        return setup.rig.settings_with(setup.asked())

    setup.change({"rules": RULES})
    rules = setup.rig.settings_with({"rules": RULES.replace("LED", "led")}).rules
    assert asked().rules == rules
    save_settings(asked().model_dump(mode="json"), tmp_path / "rules.toml")
    setup.reset()
    assert asked().rules == ()
    setup.saved.load_from(tmp_path / "rules.toml")
    assert asked().rules == rules
    assert not setup.asked_of_live()["rules"]


def test_settings_and_check_name_the_outputs_and_inputs(rig, tmp_path, monkeypatch):
    listing = " ".join(call_command("settings", rig).stdout.split())
    assert "feedback digital on pfi1; on demand only" in listing and "tail analog on ai1" in listing
    typed = listing.partition('--set "stimuli=')[2].removesuffix('"')
    (train,) = load_rig(rig).rig.settings_with({"stimuli": typed}).stimuli
    assert (train.output, train.duration_s, train.count) == ("stimulus", 0.5, 3)
    assert "stimuli" not in call_command("settings", "sim-ism").stdout
    monkeypatch.setattr("app.instrument.check._DISK_TEST_S", 0.01)
    found = {finding.part: finding.text for finding in photonloom.check(rig, tmp_path)}
    assert "0 to 5 V" in found["output led"] and "ai0" in found["input loopback"]


def test_each_run_gives_only_what_was_asked_for(
    open_window, rig, until, click, record, qtbot, type_into, shoot, tmp_path
):
    window = open_window(rig)
    window.resize(1366, 728)
    window.docks["Experiment"].raise_()
    setup, editor = window.setup, window.setup.stimuli
    feedback, led, timed = map(window.outputs.controls.get, ("feedback", "led", "stimulus"))

    def starts_timed(act):
        window.forget()
        act()
        until(lambda: window.seen(messages.Started))
        return window.seen(messages.Started)[-1].plan.signals.outputs["stimulus"].is_timed

    def host_has(levels):
        window.forget()
        until(lambda: levels in [told.levels for told in window.seen(messages.OutputLevels)])

    setup.change({"stimuli": [PULSES]})
    assert not feedback.isEnabled()
    assert not starts_timed(window.controls.live.click)
    assert starts_timed(editor.in_live.click) and not timed.isEnabled()
    until(lambda: window.controller.status.text().startswith("Live"))
    click(feedback)
    type_into(window, "outputs.led", "1,5")
    for key in (Qt.Key.Key_Up, Qt.Key.Key_PageUp, Qt.Key.Key_Space):
        qtbot.keyClick(led, key)
    assert led.text() == "1.5 V"
    host_has({"feedback": 1, "led": 1.5})
    assert feedback.focusPolicy() == editor.in_live.focusPolicy() == Qt.FocusPolicy.NoFocus
    shoot(window, "stimuli_live")
    assert editor.visibleRegion().boundingRect().size() == editor.size()

    assert not starts_timed(lambda: setup.change({"rate_hz": 5000}))  # which is refused
    until(lambda: not editor.in_live.isChecked())
    assert not feedback.isChecked() and led.value() == 0
    assert starts_timed(editor.in_live.click)
    assert not starts_timed(window.controls.snap.click) and not feedback.isEnabled()
    until(lambda: window.controller.mode is Mode.IDLE)
    assert not starts_timed(lambda: window.controller.record("beads", {}))
    until(lambda: window.controller.mode is Mode.IDLE)

    setup.recording.frames.setValue(2)
    assert "gives 2 of its 3 pulses" in editor.note.text()
    assert "gives 2 of its 3 pulses" in record(window)
    shoot(window, "stimuli_recorded")
    setup.change({"stimuli": ()})
    window.review.settings_wanted.emit(tmp_path / "sample_001.h5")
    assert setup.asked()["stimuli"] == (PULSES,) and not editor.in_live.isChecked()
    assert "Record will give its stimuli" in window.message.text()

    setup.change({"stimuli": (), "time_points": 2, "rules": RULE})
    setup.recording.frames.setValue(10)
    click(window.controls.record)
    until(lambda: window.controller.status.text().startswith("Recording sample_002"))
    assert not led.isEnabled()
    click(feedback)
    host_has({"feedback": 1})
    until(lambda: not feedback.isChecked())
    assert window.controller.mode is Mode.RECORDING  # only the point has ended
    click(window.controls.stop)
    until(lambda: window.controller.mode is Mode.IDLE)
    with h5py.File(tmp_path / "sample_002.h5") as file:
        assert list(file["outputs/feedback"]["level"]) == [1, 0]
