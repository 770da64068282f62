"""The Settings and Experiment docks by themselves."""

import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFormLayout, QLineEdit

from acquisition.accessories import Positions
from app.gui.live.setup import Setup
from app.gui.widgets import MessageLabel
from app.kind import KINDS
from app.rigs.files import load_rig


@pytest.fixture
def setup(qtbot):
    made = Setup(MessageLabel())
    made.show_rig(load_rig("sim-ism").rig, Positions(focus_um=2.0), has_focus=True)
    qtbot.addWidget(made.settings_page)
    qtbot.addWidget(made.experiment_page)
    return made


def test_settings_stand_under_their_headings(setup):
    form = setup.settings.layout()
    fields = [form.itemAt(n, QFormLayout.ItemRole.FieldRole) for n in range(form.rowCount())]
    rows = [field.widget().objectName() or field.widget().text() for field in fields]
    assert rows[4:6] == ["Autofocus", "aim"]
    del rows[4:6]
    assert rows[:7] == ["Light", "laser_mw", "Position", "focus_um", "pan_x_um", "pan_y_um", "Scan"]
    assert rows[-2:] == ["Other", "compress"]


def test_the_groups_of_every_kind_name_its_own_settings():
    for kind in KINDS.working().values():
        settings = kind.rig.model_fields["settings"].annotation
        grouped = [name for names in settings.groups.values() for name in names]
        assert len(grouped) == len(set(grouped))
        assert {*grouped, *settings.transient} <= settings.model_fields.keys()


def test_colours_are_taken_in_the_order_of_their_ticking(setup):
    red, green = setup.experiment.editors["colours"].boxes.values()
    green.click()
    red.click()
    assert setup.checked().colours == ("green", "red")
    assert (red.text(), green.text()) == ("2. red, 640 nm", "1. green, 488 nm")
    setup.change({"colours": ("red",)})
    assert (red.isChecked(), green.isChecked(), red.text()) == (True, False, "red, 640 nm")


def test_each_colour_keeps_its_own_power_as_others_are_ticked(setup):
    red, green = setup.experiment.editors["colours"].boxes.values()

    def powers_after(box):
        box.click()
        settings = setup.checked()
        return list(zip(settings.colours, settings.colour_mw, strict=True))

    setup.change({"colours": ("red",), "colour_mw": (0.9,)})
    assert powers_after(green) == [("red", 0.9), ("green", 0.1)]  # the laser power
    assert powers_after(red) == [("green", 0.1)]
    assert powers_after(green) == []
    assert powers_after(red) == [("red", 0.9)]
    setup.settings.editors["laser_mw"].setValue(0.2)
    green.click()
    assert (setup.checked().colour_mw, setup.checked().power_mw) == ((), 0.2)


def test_resetting_moves_nothing(setup):
    setup.change({"pixels_x": 40, "laser_mw": 0.7, "colours": ("green",)})
    setup.reset()
    assert setup.checked() == load_rig("sim-ism").rig.settings
    assert setup.values()["focus_um"] == 2


def test_a_hint_is_slanted_and_a_value_is_not(setup):
    frames = setup.recording.frames
    slants = []
    for value in (None, 5, None):
        frames.replace_value(value)
        frames.grab()
        slants.append(frames.findChild(QLineEdit).font().italic())
    assert slants == [True, False, True]


def test_the_power_field_shows_and_steps_the_powers_in_force(setup, qtbot):
    power = setup.settings.editors["laser_mw"]
    setup.change({"laser_mw": 0.5, "colours": ("red", "green"), "colour_mw": (0.11, 0.88)})
    assert power.text() == "" and power.lineEdit().placeholderText() == "0.11; 0.88 mW by colour"
    qtbot.keyClick(power, Qt.Key.Key_Return)
    qtbot.keyClick(power, Qt.Key.Key_Down)
    assert setup.checked().colour_mw == (0.1, 0.8)
    power.type_text("0")
    assert power.text() == "0 mW" and setup.asked()["laser_mw"] == 0
    power.type_text("0,3")
    assert power.text() == "0.3 mW" and setup.checked().colour_mw == ()


@pytest.mark.parametrize("way", ["untick", "empty", "tick"])
def test_a_power_that_the_colours_have_hidden_never_comes_back_higher(setup, way):
    red, green = setup.experiment.editors["colours"].boxes.values()
    setup.change({"laser_mw": 0.9, "colours": ("red",), "colour_mw": (0.02,)})
    if way == "empty":
        powers = setup.experiment.editors["colour_mw"]
        powers.clear()
        powers.setModified(True)
        powers.editingFinished.emit()
    else:
        (red if way == "untick" else green).click()
    settings = setup.checked()
    assert max(settings.colour_mw or [settings.laser_mw]) == 0.02
