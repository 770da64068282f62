"""Curation in Review, by mouse and keys, on a result whose every value is known."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PySide6.QtCore import QEvent, QPointF, Qt
from PySide6.QtWidgets import QApplication, QFileDialog, QLineEdit

from acquisition.files.neurons import revising
from acquisition.files.neurons.reading import NeuronResult
from app.gui.review.companions import Companions
from app.gui.review.page import ReviewPage
from app.gui.viewer.inspector import Inspector
from app.gui.widgets import MessageLabel
from app.jobs.neurons import drawn, source
from app.jobs.neurons.curation import Curation
from app.jobs.neurons.saving import save, save_decisions
from app.jobs.process import Order
from app.viewing.view import Mode
from tests.neuron_results import ONSETS, drawn_mask, known_traces, write_known
from tests.window.viewing import LEFT, PLAIN, on_screen

Key, CTRL = Qt.Key, Qt.KeyboardModifier.ControlModifier
Y_UM, X_UM = 0.5, 0.25
RELEASED = Path(__file__).parents[1] / "files" / "released"


class Curator:
    """Someone who has a result open in Review."""

    def __init__(self, qtbot, path):
        self.qtbot, self.path = qtbot, path
        self.message = MessageLabel()
        self.inspector = Inspector(self.message)
        self.page = ReviewPage(self.message, self.inspector)
        self.viewer, self.curating = self.page.viewer, self.page.curating
        self.picture = self.viewer.panes[0].panel
        self.page.resize(900, 700)
        self.page.show()
        self.page.activateWindow()

    def open(self, path):
        with self.qtbot.waitSignal(self.page.opened, timeout=60_000):
            self.page.open([path])
        self.panel = self.curating.panel
        self.settle()

    def settle(self):
        self.qtbot.waitUntil(
            lambda: self.panel.is_settled and self.viewer.is_settled, timeout=60_000
        )

    def press(self, *keys, held=PLAIN):
        self.viewer.setFocus()
        for key in keys:
            self.qtbot.keyClick(self.viewer, key, held)
        self.settle()

    def click(self, y_px, x_px, held=PLAIN):
        self.picture.grab()  # which brings its transforms up to date
        place = on_screen(self.picture, (x_px + 0.5) * X_UM, (y_px + 0.5) * Y_UM)
        self.qtbot.mouseClick(self.picture.canvas.viewport(), LEFT, held, place)
        self.settle()

    def stored(self):
        return NeuronResult(self.path).neurons.accepted.tolist()


@pytest.fixture
def curator(qtbot, tmp_path, monkeypatch):
    monkeypatch.setattr(Companions, "hurry", lambda self: None)  # which starts a process
    user = Curator(qtbot, write_known(tmp_path / "Poisson zèbre.h5"))
    user.open(user.path)
    yield user
    user.settle()
    user.inspector.shut_down()
    user.page.shut_down()
    for widget in (user.page, user.inspector, user.page.jobs):
        widget.deleteLater()  # qtbot would delete them before they have settled
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)


def test_a_click_shows_a_neuron_and_the_raster_chooses_a_neuron_and_a_time(curator, qtbot):
    panel, activity, traces = curator.panel, curator.panel.activity, known_traces()
    curator.click(13, 25)
    assert panel.controls.title.text() == "Neuron 3: accepted"
    assert "SNR 30.0, p = 1e-09\nLumière, 5 s: responds" in panel.controls.facts.text()
    x, y = activity.traces.curves[0].getData()
    assert np.allclose(x, np.arange(200) / 10)
    assert np.array_equal(y, traces[2].dff, equal_nan=True)
    x, spikes = activity.traces.spikes.getData()
    assert np.allclose(x[spikes > np.nanmin(spikes)], ONSETS / 10)
    assert np.allclose(activity.traces.spoilt["dark"], [(0.7, 1)])
    assert activity.trials.averages[0].mean.max() == pytest.approx(0.8, abs=0.03)

    activity.kind.setCurrentText("Inferred spikes")
    curator.click(3, 4, CTRL)
    assert panel.selected == [2, 0] and not len(activity.traces.spikes.getData()[0])
    assert [np.nanmax(each.values) for each in activity.traces.traces] == pytest.approx([0.8, 1])

    raster = activity.raster
    place = raster.mapFromScene(raster.view.mapViewToScene(QPointF(9.7, 3.5)))
    qtbot.mouseClick(raster.viewport(), LEFT, pos=place)
    curator.settle()
    timeline = curator.viewer.timeline
    assert (panel.selected, timeline.time.value(), timeline.z.value()) == ([3], 97, 1)
    assert activity.traces.now.value() == pytest.approx(9.7)
    at_that_time = raster.picture.image[:, int(9.75 / 20 * raster.picture.image.shape[1])]
    assert (at_that_time > 200).tolist() == [False, False, False, True, True]

    for mode, outlined in ((Mode.MAX, [[0, 1, 2, 3, 4]]), (Mode.PLANES, [[0, 1, 2], [3, 4]])):
        curator.viewer.bar.set_mode(mode)
        curator.settle()
        panels = curator.viewer.panes[0].panels
        assert [list(panel.pictures.items[each].polygons) for each in panels] == outlined


def test_decisions_are_painted_and_saved_on_leaving(curator, tmp_path):
    curator.viewer.timeline.time.setValue(ONSETS[0])
    curator.press(Key.Key_N, Key.Key_N)
    assert curator.picture.still.images["ΔF/F"][13, 25] == pytest.approx(0.8, abs=0.06)
    curator.press(Key.Key_R, Key.Key_R)
    assert curator.panel.selected == [4]
    curator.press(Key.Key_Z, Key.Key_Z, Key.Key_Z, held=CTRL)
    curator.press(Key.Key_Y, held=CTRL)
    assert curator.panel.controls.title.text() == "Neuron 3: rejected"
    assert curator.picture.still.images["ΔF/F"][13, 25] == 0

    curator.click(3, 4)
    curator.click(3, 7, CTRL)
    curator.press(Key.Key_M)
    assert "Merged from 1, 2" in curator.panel.controls.facts.text()
    painted = curator.picture.still.images["ΔF/F"]
    assert painted[3, 4] == painted[3, 7] > 0.5
    curator.click(3, 7)
    assert curator.panel.controls.title.text() == "Neuron 2: part of 6"

    curator.open(write_known(tmp_path / "other.h5", timed=False))
    assert curator.stored() == [False, False, False, True, True, True]
    assert curator.curating.companions.outdated == [curator.path.resolve()]


def test_distant_neurons_are_merged_only_by_a_second_press_on_the_same_selection(curator):
    for _ in range(2):
        curator.panel.select([0, 2])
        curator.press(Key.Key_M)
        assert "1 and 3 are more than a cell apart" in curator.message.text()
        assert curator.panel.selected == [0, 2]
    curator.press(Key.Key_M)
    assert "Merged from 1, 3" in curator.panel.controls.facts.text()
    assert not curator.message.text()


def test_tables_that_a_crash_left_behind_are_named_on_opening(curator, tmp_path, monkeypatch):
    monkeypatch.setattr("app.jobs.neurons.companions._overview", lambda result: b"picture")
    crashed, whole = (
        Curation(NeuronResult(write_known(tmp_path / name))) for name in ("a.h5", "b.h5")
    )
    for curation in (crashed, whole):
        curation.reject([0])
        save(curation)
    (tmp_path / "b.csv").write_text("animal_1,weight_g\n7,23\n")
    curator.open(whole.result.path)
    assert not curator.message.text()
    crashed.reject([1])
    save_decisions(crashed)
    curator.open(crashed.result.path)
    assert "not those in a.csv, a_neurons.csv, a_trials.csv." in curator.message.text()


def test_the_forms_offer_only_the_parts_that_their_jobs_take(curator):
    jobs = curator.page.jobs
    for job, parts in (("neurons", set()), ("denoised", {"times", "crop"})):
        jobs.choose(job)
        assert {name for name, own in jobs.part.editors.items() if not own.isHidden()} == parts
    jobs.choose("traces")
    assert jobs.part.editors["channel"].findChild(QLineEdit).placeholderText() == "the most active"


def test_events_are_typed_or_chosen_as_a_file(curator, monkeypatch, tmp_path):
    form, path = curator.page.jobs.forms["traces"], str(tmp_path / "événements 1.csv")
    monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: (path, ""))
    form.editors["events"].setText("10; 20,5; 31.")
    assert form.values()["events"] == "10; 20,5; 31."
    (browse,) = form.editors["events"].actions()
    browse.trigger()
    assert form.values()["events"] == path


def test_a_result_without_neurons_takes_every_key_and_can_be_drawn_in(curator, tmp_path, qtbot):
    curator.path = write_known(tmp_path / "none.h5", count=0)
    curator.open(curator.path)
    panel, controls = curator.panel, curator.panel.controls

    def shown():
        return controls.title.text(), controls.export.isEnabled(), panel.activity.isVisible()

    curator.click(3, 4)
    curator.press(Key.Key_N, Key.Key_P, Key.Key_A, Key.Key_R, Key.Key_M, Key.Key_Z, Key.Key_O)
    assert shown() == ("No neurons were found", False, False) and not curator.message.text()
    panel.session.decide(lambda it: it.add_drawn(1, drawn_mask(), known_traces()[4], snr=7))
    curator.settle()
    curator.press(Key.Key_Z, held=CTRL)
    assert shown() == ("No neurons were found", False, False)
    curator.press(Key.Key_Y, held=CTRL)
    assert shown() == ("Neuron 1: accepted", True, True)
    with qtbot.waitCallback(timeout=60_000) as saved:
        curator.curating.when_saved(saved)
    assert curator.stored() == [True]


def test_a_marker_under_the_name_of_another_kind_has_its_own_name_below(curator, monkeypatch):
    plot, tops_px = curator.panel.activity.traces, {}

    def write(painter, corner, text):
        tops_px.setdefault(text, []).append(corner.y())
        return corner.x() + 60

    monkeypatch.setattr("app.gui.neurons.time_plot.write", write)
    plot.set_axis(plot.axis, {20: "left", 21: "left", 22: "right", 120: "left", 122: "right"})
    plot.grab()
    assert len(tops_px["left"]) == len(tops_px["right"]) == 2
    assert max(tops_px["left"]) < min(tops_px["right"])


def test_an_export_begins_only_once_the_file_has_the_decisions(curator, monkeypatch, until):
    out, seen = curator.path.with_name("cells"), []
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(out), ""))
    jobs, exports = curator.page.jobs, curator.panel.controls.exports
    curator.curating.export_wanted.disconnect()
    curator.curating.export_wanted.connect(jobs.starting)
    monkeypatch.setattr(jobs, "begin", lambda order: seen.append((order, curator.stored())))
    exports.aboutToShow.emit()
    curator.curating.keys.reject.trigger()
    next(each for each in exports.actions() if "Fiji" in each.text()).trigger()
    until(lambda: seen)
    ((order, accepted),) = seen
    assert (order.job, order.out.name, order.options["content"]) == ("neurons", "cells.zip", "rois")
    assert accepted == [False, True, True, True, True]


def test_decisions_that_cannot_be_saved_are_kept_and_go_into_a_copy(
    curator, monkeypatch, tmp_path, qtbot
):
    def refuse(path):
        raise revising.CannotSaveHere(f"{path} is read-only")

    monkeypatch.setattr(revising, "_transaction", refuse)
    monkeypatch.setattr("app.jobs.neurons.saving.update_companions", lambda *_: [])
    curator.press(Key.Key_R)
    curator.open(write_known(tmp_path / "other.h5"))
    assert "read-only" in curator.message.text() and all(curator.stored())
    assert "Poisson zèbre.h5 are not saved" in curator.curating.losses()
    other, out = tmp_path / "other.h5", tmp_path / "out"
    for order, unsaved in (
        (Order("neurons", [curator.path], out, {}), curator.path),
        (Order("traces", [other], curator.path, {}), curator.path),
        (Order("traces", [other], out, {"cells": str(curator.path)}), curator.path),
        (Order("neurons", [tmp_path], out, {}, is_batch=True), curator.path),
        (Order("neurons", [other], out, {"subject": "\0", "age": "x" * 5000, "crop": 3}), None),
    ):
        assert curator.curating.unsaved_in(order) == unsaved

    curator.open(curator.path)
    assert curator.panel.controls.title.text() == "Neuron 1: rejected"
    curator.path = tmp_path / "copy.h5"
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(curator.path), ""))
    with qtbot.waitSignal(curator.page.opened, timeout=60_000):
        qtbot.mouseClick(curator.panel.controls.save_copy, LEFT)
    curator.settle()
    assert curator.stored() == [False, True, True, True, True] and not curator.curating.losses()


def test_a_drawn_neuron_is_read_from_a_movie_that_has_moved(curator, monkeypatch, qtbot):
    asked = []

    def read_drawn(result, plane, mask, *, movie, **_):
        asked.append((plane, np.argwhere(mask)[[0, -1]].tolist(), movie and movie.name))
        if movie is None:
            raise source.SourceNotFound("it has moved")
        return drawn.Drawn(known_traces()[4], 7.0, 0.4, False)

    monkeypatch.setattr(drawn, "read_drawn", read_drawn)
    monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: ("moved.tif", ""))
    curator.press(Key.Key_D)
    curator.picture.grab()
    corners_px = (10, 8), (16, 8), (16, 11), (10, 11)
    first, *others = (on_screen(curator.picture, x * X_UM, y * Y_UM) for x, y in corners_px)
    screen = curator.picture.canvas.viewport()
    qtbot.mousePress(screen, LEFT, pos=first)
    for place in others:
        qtbot.wait(20)  # pyqtgraph passes over a move that comes sooner
        qtbot.mouseMove(screen, place)
    qtbot.mouseRelease(screen, LEFT, pos=others[-1])
    curator.settle()
    assert asked == [(0, [[8, 10], [10, 15]], name) for name in (None, "moved.tif")]
    assert curator.panel.selected == [5] and "SNR 7.0" in curator.panel.controls.facts.text()


@pytest.mark.parametrize("name", ["traces-1.h5", "traces-1-with-steps.h5"])
def test_a_released_result_is_curated_but_not_drawn_in(curator, tmp_path, qtbot, name):
    curator.path = Path(shutil.copyfile(RELEASED / name, tmp_path / name))
    curator.open(curator.path)
    (trace,) = curator.panel.activity.traces.traces
    assert np.array_equal(trace.values, NeuronResult(curator.path).trace(0))
    curator.press(Key.Key_R, Key.Key_D)
    assert "too old to draw in" in curator.message.text()
    with qtbot.waitCallback(timeout=60_000) as saved:
        curator.curating.when_saved(saved)
    assert curator.stored()[:2] == [False, True]


def test_events_that_were_given_to_the_job_are_markers_of_the_viewer(curator, tmp_path):
    curator.open(write_known(tmp_path / "other.h5", markers=()))
    curator.viewer.timeline.go_to_marker(1)
    assert curator.viewer.timeline.time.value() == ONSETS[0]


def test_closing_saves_the_decisions_and_stays_to_name_a_table_left_behind(
    open_window, tmp_path, until
):
    path = write_known(tmp_path / "fish.h5")
    notes = tmp_path / "fish.csv"
    notes.write_text("my own notes")
    window = open_window(None)
    curating = window.review.curating
    window.open_files([path])
    until(lambda: curating.panel and curating.panel.selected)
    curating.keys.reject.trigger()
    assert not window.close()
    until(lambda: "fish.csv was not brought up to date" in window.message.text())
    QApplication.processEvents()
    assert window.isVisible() and notes.read_text() == "my own notes"
    assert NeuronResult(path).neurons.accepted_rows == [1, 2, 3, 4]
    assert len((tmp_path / "fish_neurons.csv").read_text("utf-8").splitlines()) == 1 + 4
    assert window.close()
