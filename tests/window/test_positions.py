"""The list of positions and the Experiment form, without a microscope."""

import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication

from acquisition.accessories import Positions
from app.gui.live.positions.table import COLUMNS
from app.gui.live.setup import Setup
from app.gui.widgets import MessageLabel
from app.rigs.files import load_rig
from app.rigs.settings_files import save_settings

LEFT = Qt.MouseButton.LeftButton
RIG = load_rig("sim-cameras").rig


@pytest.fixture
def setup(qtbot):
    made = Setup(MessageLabel())
    made.show_rig(RIG, Positions(focus_um=1, stage_x_um=20, stage_y_um=-3), has_focus=True)
    made.refusals = []
    made.refused.connect(made.refusals.append)
    qtbot.addWidget(made.settings_page)
    qtbot.addWidget(made.experiment_page)
    made.experiment_page.resize(285, 700)
    made.experiment_page.show()
    made.experiment_page.activateWindow()
    qtbot.waitActive(made.experiment_page)
    return made


def listed(setup):
    return [each.model_dump(exclude_none=True) for each in setup.values()["positions"]]


def cell(setup, row, key):
    QApplication.processEvents()
    column = [each.key for each in COLUMNS].index(key)
    return setup.positions.view.visualRect(setup.positions.table.index(row, column)).center()


def type_in(qtbot, setup, row, key, text, *, enter=True):
    screen = setup.positions.view.viewport()
    qtbot.mouseClick(screen, LEFT, pos=cell(setup, row, key))
    qtbot.mouseDClick(screen, LEFT, pos=cell(setup, row, key))
    editor = QApplication.focusWidget()
    editor.selectAll()
    qtbot.keyClicks(editor, text)
    if enter:
        qtbot.keyClick(editor, Qt.Key.Key_Return)
    QApplication.processEvents()


def test_positions_are_added_updated_reordered_visited_and_removed(qtbot, setup, click):
    editor = setup.positions
    click(editor.add_here)
    setup.show_positions(Positions(focus_um=2, stage_x_um=50, stage_y_um=7))
    click(editor.add_here)
    click(editor.up)
    first = {"name": "Pos 0", "stage_x_um": 20, "stage_y_um": -3, "focus_um": 1}
    second = {"name": "Pos 1", "stage_x_um": 50, "stage_y_um": 7, "focus_um": 2}
    assert listed(setup) == [second, first] and editor.selected_rows() == [0]
    setup.show_positions(Positions(focus_um=4, stage_x_um=51, stage_y_um=7))
    click(editor.update_here)
    second |= {"focus_um": 4, "stage_x_um": 51}
    qtbot.mouseClick(editor.view.viewport(), LEFT, pos=cell(setup, 1, "name"))
    assert listed(setup) == [second, first] and setup.asked()["stage_x_um"] is None
    click(editor.go_to)
    assert [setup.asked()[name] for name in ("stage_x_um", "stage_y_um", "focus_um")] == [20, -3, 1]
    editor.view.selectAll()
    click(editor.update_here)
    assert listed(setup) == [second | {"focus_um": 1}, first]
    click(editor.remove)
    assert listed(setup) == [] and not editor.view.isVisible()


def test_cells_take_text_as_the_other_editors_do(qtbot, setup, click):
    click(setup.positions.add_here)
    type_in(qtbot, setup, 0, "stage_x_um", "1,5 mm")
    type_in(qtbot, setup, 0, "tiles", "3 x 2")
    type_in(qtbot, setup, 0, "name", "<b>a; b=1</b>", enter=False)
    assert setup.commit()
    typed = {"name": "<b>a; b=1</b>", "stage_x_um": 1500, "tiles_x": 3, "tiles_y": 2}
    assert listed(setup) == [typed | {"stage_y_um": -3, "focus_um": 1}]
    before = listed(setup)
    for key, text, reason in ("focus_um", "2 mW", "among its units"), ("tiles", "0x2", "tiles_x"):
        type_in(qtbot, setup, 0, key, text)
        assert reason in setup.refusals[-1] and QApplication.focusWidget().text() == text
        assert not setup.commit() and listed(setup) == before
        assert setup.refusals[-1].count(reason) == 1
    qtbot.keyClick(QApplication.focusWidget(), Qt.Key.Key_Escape)
    assert setup.commit() and listed(setup) == before


def test_a_long_list_is_saved_and_loaded_and_comes_with_settings(setup, click, tmp_path):
    editor = setup.positions
    many = [{"name": f"é {n}", "stage_x_um": n / 4, "stage_y_um": -n} for n in range(10_000)]
    setup.change({"positions": many})
    click(editor.add_here)
    assert "at most 10000" in setup.refusals[-1]
    editor.files.save_as(tmp_path / "many.csv")
    save_settings({"positions": many[:2]}, tmp_path / "two.toml")
    save_settings({"time_points": 2}, tmp_path / "none.toml")
    setup.saved.load_from(tmp_path / "two.toml")
    assert listed(setup) == many[:2]
    editor.files.load_from(tmp_path / "many.csv")
    editor.files.load_from(tmp_path / "none.toml")
    assert listed(setup) == many
    editor.files.load_from(tmp_path / "two.toml")
    assert listed(setup) == many[:2]


def test_with_only_a_focus_the_list_has_only_that(setup, click):
    setup.forget_rig()
    setup.show_rig(RIG.model_copy(update={"stage": None}), Positions(focus_um=3), has_focus=True)
    click(setup.positions.add_here)
    assert listed(setup) == [{"name": "Pos 0", "focus_um": 3}]
    view = setup.positions.view
    assert [each.key for n, each in enumerate(COLUMNS) if not view.isColumnHidden(n)] == [
        "name",
        "focus_um",
    ]


def test_the_focus_is_taken_for_a_stacks_ends_and_groups_in_use_unfold(setup, click):
    form = setup.experiment
    setup.change({"z_slices": 3})
    click(form.here_buttons["z_bottom_um"])
    setup.show_positions(Positions(focus_um=3.5))
    click(form.here_buttons["z_top_um"])
    settings = setup.checked()
    assert (settings.z_bottom_um, settings.z_top_um, settings.z_slices) == (1, 3.5, 1)

    assert not any(form.editors[name].isVisible() for name in ("tiles_x", "plate", "hold_focus"))
    click(form.folds["Plate"])
    click(form.here_buttons["a1_x_um"])
    assert (setup.values()["a1_x_um"], setup.values()["a1_y_um"]) == (20, -3)
    setup.change({"tiles_x": 2})
    assert form.editors["tiles_x"].isVisible()
    click(form.folds["Tiles"])
    assert not form.editors["tiles_x"].isVisible() and "in use" in form.folds["Tiles"].text()
