"""Review says what is known of each plane, and opens all that Photonloom writes."""

import numpy as np
import pytest
import tifffile
from PIL import Image
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog

import photonloom
from app.gui.measuring.shapes import Shape, Tool
from app.gui.review.comparison import OTHER, SOURCE
from app.gui.review.page import ReviewPage
from app.gui.viewer.inspector import Inspector
from app.gui.widgets import MessageLabel
from app.jobs.process import JobEnded, Order
from app.viewing.view import Mode
from simulators.light_sheet_damage import thin_shadows
from simulators.stacks import dense_stack
from tests.decays import timing
from tests.long_recordings import write_long
from tests.recordings import RELEASED, Taken
from tests.results import counting, series_from, write_positions
from tests.sdt import block, write_sdt


@pytest.fixture
def review(qapp, qtbot, until):
    message = MessageLabel()
    inspector = Inspector(message)
    page = ReviewPage(message, inspector)
    page.message, page.inspector = message, inspector
    page.timeline, page.panel = page.viewer.timeline, page.viewer.panes[0].panel

    def settle():
        qapp.processEvents()
        until(lambda: page.viewer.is_settled)
        return page.panel

    def show_file(path):
        with qtbot.waitSignal(page.opened, timeout=60_000):
            page.open([path])
        return settle() if page.viewer.isVisible() else None

    page.settle, page.show_file = settle, show_file
    qtbot.addWidget(page)
    qtbot.addWidget(inspector)
    qtbot.addWidget(page.jobs)
    page.resize(900, 600)
    page.show()
    yield page
    inspector.shut_down()
    page.shut_down()


def movie_file(path, values, axes="TYX"):
    tifffile.imwrite(path, values, imagej=True, metadata={"axes": axes})
    return path


def test_each_plane_has_its_depth_time_and_kind(review, tmp_path):
    run = Taken("transim", times=2, slices=3, colours=2, lost=frozenset({9}))
    photonloom.densify(run.write(tmp_path / "a.h5"), tmp_path / "b.h5", factor=2)
    review.show_file(tmp_path / "b.h5")
    warnings, timeline = review.heading.warnings, review.timeline
    assert warnings.isVisible() and "trigger 9 was lost" in warnings.text()
    timeline.time.setValue(1)
    for z, depth, title in (
        (4, "z 4: 2 µm", "z = 2 µm"),
        (5, "z 5: 10 µm", "z = 10 µm, inferred by a network"),
        (2, "z 2: 0 µm", "z = 0 µm, red is missing"),
    ):
        timeline.z.setValue(z)
        assert (timeline.z.label.text(), review.settle().title) == (depth, title)
    assert timeline.time.label.text() == "Time 1: 12.000 s"


def test_a_stack_about_its_focus_is_labelled_so(review, tmp_path):
    stack = series_from(counting((1, 3, 1, 4, 6)), depths_um=(-0.3, 0, 0.3))
    review.show_file(write_positions(tmp_path / "a.ome.tif", [stack]))
    review.timeline.z.setValue(0)
    assert (review.settle().title, review.timeline.z.label.text()) == (
        "z = -0.3 µm",
        "z 0: -0.3 µm",
    )


def test_every_stored_file_opens(review):
    for path in sorted(RELEASED.iterdir()):
        review.show_file(path)
        summary = photonloom.info(path)
        assert str(path) in review.metadata.toPlainText()
        assert review.use_settings.isEnabled() == ("settings" in summary)
        if "frames" in summary:
            assert review.panel.values.shape == review.series.shape.image
        else:
            assert review.pages.currentWidget() is review.metadata
    assert review.message.text() == ""


def test_each_position_is_shown_at_the_same_plane(review, until, tmp_path):
    review.show_file(Taken("transim", times=2, positions=3).write(tmp_path / "a.h5"))
    review.timeline.time.setValue(1)
    review.timeline.position.setValue(2)
    until(lambda: review.panel.values[0, 0] == 6)
    assert review.timeline.position.label.text() == "Position 2"
    assert review.panel.origin.stem == "a_position 2"


def test_a_lone_plane_says_its_depth_and_time(review, tmp_path):
    path = Taken("transim", times=2).write(tmp_path / "a.h5")
    photonloom.export(path, tmp_path / "b.h5", plane=2, times=1)
    assert review.show_file(tmp_path / "b.h5").title == "z = 38 µm, at 1.500 s"
    assert review.timeline.position.isHidden()


def test_a_scan_shows_its_sum_or_one_element(review, tmp_path):
    path = Taken("ism").write(tmp_path / "a.h5")
    with photonloom.open_file(path) as scans:
        elements = scans[0, 0]
    np.testing.assert_array_equal(review.show_file(path).values, elements.sum(axis=0))
    review.timeline.element.setValue(7)
    np.testing.assert_array_equal(review.settle().values, elements[7])


@pytest.mark.parametrize("content", [b"", b"II*\0" + bytes(40), None])
def test_the_old_file_still_works_after_a_refused_one(review, until, tmp_path, content):
    values = counting((5, 4, 6))
    review.show_file(movie_file(tmp_path / "good.tif", values))
    if content is not None:
        (tmp_path / "bad.tif").write_bytes(content)
    review.open([tmp_path / "bad.tif"])
    until(lambda: "bad.tif" in review.message.text())
    review.timeline.time.setValue(3)
    np.testing.assert_array_equal(review.settle().values, values[3])
    assert review.heading.name.text() == "good.tif"


def test_a_result_opens_with_its_report_and_no_other_file_does(review, until, tmp_path):
    source = movie_file(tmp_path / "a.tif", counting((5, 4, 6)))
    photonloom.export(source, tmp_path / "a.h5")
    Image.new("RGB", (9, 5), (10, 20, 30)).save(tmp_path / "a_report.png")
    review.show_file(tmp_path / "a.h5")
    review.pages.setCurrentWidget(review.report)
    report = review.report.pane.panel
    until(lambda: report.still)
    assert [image[0, 0] for image in report.still.images.values()] == [10, 20, 30]
    review.show_file(source)
    assert report.still is None


def test_a_part_shows_beside_the_same_part_of_its_source(review, until, tmp_path):
    values = counting((12, 20, 30))
    source = movie_file(tmp_path / "a.tif", values)
    photonloom.export(source, tmp_path / "b.ome.tif", times="3:", sum_frames=2, crop="5:15,8:30")
    review.show_file(tmp_path / "b.ome.tif")
    review.comparison.choose(SOURCE)
    review.timeline.time.setValue(2)
    raw = review.viewer.panes[1].panel
    until(lambda: raw.still)
    assert review.settle().extent.getRect() == (8, 5, 22, 10)
    np.testing.assert_array_equal(raw.values, values[7])
    assert raw.view.viewRect().center() == review.panel.extent.center()


def test_a_result_is_shown_on_demand_and_nothing_is_written(review, until, tmp_path):
    clean = dense_stack(3, (3, 120, 160))[0]
    striped = (clean * thin_shadows((120, 160), 0, inside=False)).astype(np.float32)
    review.show_file(movie_file(tmp_path / "sheet.tif", striped, "ZYX"))
    review.comparison.textActivated.emit("Destriped beside it")
    result = review.viewer.panes[1].panel
    until(lambda: result.still)
    before, after = (abs(panel.values - clean[1]).mean() for panel in (review.panel, result))
    assert after < before / 2
    assert result.title == "Stripes sought at 0° to light from the left or right, plane 1"
    assert result.layers[0].levels == review.panel.layers[0].levels
    assert review.jobs.job_name == "destripe"
    assert [path.name for path in tmp_path.iterdir()] == ["sheet.tif"]


def test_the_jobs_form_says_how_to_give_views_and_which_option_a_preview_refused(review, tmp_path):
    assert "together" not in review.jobs.summary.text()  # with no file at all
    path = movie_file(tmp_path / "left.tif", np.ones((3, 20, 30), np.uint16), "ZYX")
    review.show_file(path)
    review.jobs.choose("fuse")
    assert "Open its files together" in review.jobs.summary.text()
    said = review.jobs.in_labels("destripe: angles_deg.1 = 90: too large", "destripe", path)
    assert said == "Destripe: “Stripe angles” = 90: too large"


def test_a_figure_is_the_view_alone_and_outlives_its_files_closing(review, until, tmp_path):
    values = np.zeros((3, 2, 30, 50), np.uint16)
    values[0, 0, :10, :20], values[2, 1, 5:15, :8] = 100, 900
    review.show_file(movie_file(tmp_path / "a é.tif", values, "ZCYX"))
    review.viewer.bar.figure.click()
    review.viewer.bar.set_mode(Mode.MAX)  # which the open dialog must follow
    review.settle()
    review.inspector.exporter.dialog.save.click()
    review.show_file(movie_file(tmp_path / "b.tif", values[0]))
    until(lambda: "Saved" in review.message.text())
    with Image.open(tmp_path / "a é_figure.png") as saved:
        picture = np.asarray(saved)
    zoom = len(picture) // 30
    pixels = picture[::zoom, ::zoom]
    assert pixels.shape == (30, 50, 3)
    assert pixels[[0, 7, 12], 3].tolist() == [[0, 255, 0], [255, 255, 255], [255, 0, 255]]


def test_a_job_takes_part_of_a_folder(
    open_window, until, click, run_job, type_into, shoot, tmp_path
):
    stack = np.arange(12 * 30 * 40, dtype=np.uint16).reshape(12, 30, 40)
    (folder := tmp_path / "slices é").mkdir()
    for z, image in enumerate(stack):
        tifffile.imwrite(folder / f"z{z}.tif", image)
    window = open_window("sim-cameras")
    review, jobs = window.review, window.review.jobs
    click(window.controls.files)
    review.open([folder])
    assert jobs.is_batch and review.series is None
    jobs.as_one.click()
    until(lambda: review.viewer.panes[0].panel.still)
    assert review.series.shape == (1, 12, 1, 30, 40)
    typed = {"--axes": "TYX", "--times": "2:10", "--crop": "5:25, 0:30", "--sum-frames": "4"}
    for name, text in typed.items():
        type_into(window, name, text)
    until(lambda: review.series and review.series.shape.t == 12)
    shoot(window, "part")
    assert run_job(window, "export").startswith("Wrote")
    expected = stack[2:10, 5:25, :30].reshape(2, 4, 20, 30).sum(axis=1)
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "slices é_export.ome.tif"), expected)
    review.open([tmp_path / "slices é_export.ome.tif"])
    assert jobs.part.values() == {}


def test_guessed_axes_are_said(review, tmp_path):
    for shape, taken in (((5, 30, 40), "as z"), ((5, 2, 40, 90), "as TZYX")):
        path = tmp_path / f"{shape[-1]}.tif"
        tifffile.imwrite(path, counting(shape))
        assert review.show_file(path).values.shape == shape[-2:]
        warnings = review.heading.warnings
        assert warnings.isVisible() and f"taken {taken}" in warnings.text()
        assert "--" not in warnings.text()


def draw_region(review):
    sketches = (meter.sketch for meter in review.inspector.measure._meters)
    (sketch,) = (each for each in sketches if each.panel is review.panel)
    sketch.put(Shape(1, Tool.RECTANGLE, ((1, 1), (3, 4))))
    return sketch


@pytest.mark.parametrize("meanwhile", ["nothing", "measures", "opens another"])
def test_a_job_ends_on_its_result_unless_the_user_has_gone_on(review, until, tmp_path, meanwhile):
    source = movie_file(tmp_path / "a.tif", counting((5, 4, 6)))
    photonloom.export(source, out := tmp_path / "result.h5")
    review.show_file(source)
    if meanwhile == "measures":
        draw_region(review)
    elif meanwhile == "opens another":
        review.show_file(movie_file(tmp_path / "b.tif", counting((2, 4, 6))))
    job = Order("export", [source], out, {}), JobEnded(True, "Wrote it.")
    review.jobs.ended.emit(*job)
    assert ("Click the job" in review.message.text()) == (meanwhile != "nothing")
    if meanwhile != "nothing":
        review.jobs.result_wanted.emit(*job)
    until(lambda: review.series.path == out)


def test_another_position_keeps_the_shapes_and_gets_its_own_contrast(review, until, tmp_path):
    values = np.zeros((1, 1, 1, 4, 6), np.uint16)
    values[..., :3] = 100
    positions = [series_from(9**n * values, positions=2, position=n) for n in range(2)]
    review.show_file(write_positions(tmp_path / "a.ome.tif", positions))
    sketch = draw_region(review)
    review.timeline.position.setValue(1)
    until(lambda: review.panel.values.max() == 900)
    assert review.panel.layers[0].levels == (0, 900) and list(sketch.shapes) == [1]


def test_files_side_by_side_each_say_their_own_time(review, until, tmp_path, monkeypatch):
    def lapse(name, count, step_s):
        times_s = step_s * np.arange(count, dtype=float).reshape(-1, 1, 1)
        series = series_from(counting((count, 1, 1, 4, 6)), times_s=times_s)
        return write_positions(tmp_path / name, [series])

    other = lapse("b.h5", 3, 20)
    monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: (str(other), ""))
    review.show_file(lapse("a.h5", 9, 5))
    review.comparison.choose(OTHER)
    review.timeline.time.setValue(3)
    beside = review.viewer.panes[1].panel
    until(lambda: beside.title == "b.h5, at 20.000 s")
    assert review.settle().title == "a.h5, at 15.000 s"


def test_the_slider_leads_back_from_a_position_with_no_frame(review, until, tmp_path):
    run = Taken("transim", positions=2, lost=frozenset({1}))
    review.show_file(run.write(tmp_path / "a.h5"))
    review.timeline.position.setValue(1)
    until(lambda: review.panel.overlay.notice.startswith("Nothing was recorded"))
    assert review.timeline.position.isVisible() and review.panel.still is None
    review.timeline.position.setValue(0)
    until(lambda: review.panel.still)


def test_a_refusal_of_the_axes_names_their_label(review, until, tmp_path):
    review.show_file(movie_file(tmp_path / "a--axes.tif", counting((5, 4, 6))))
    review.jobs.axes.setText("ZCYX")
    review.jobs.input_changed.emit()
    until(review.message.text)
    said = review.message.text()
    assert "Axes" in said and said.count("--axes") == 1 and "a--axes.tif" in said


def test_a_recorded_scan_of_decays_gets_its_lifetimes_once_in_view(review, tmp_path, until):
    expected = 300 * timing(2.0, mhz=80, bins=64, width_ns=0.3)[:, 0]
    counts = np.random.default_rng(0).poisson(expected, (1, 12, 20, 64))
    write_sdt(tmp_path / "a.sdt", block(counts))
    review.hide()
    review.offer_recording(tmp_path / "a.sdt")
    until(lambda: review.series)
    assert review.comparison.currentText() == "Nothing beside it"
    review.show()
    inspector = review.inspector
    until(lambda: review.message.text() or (inspector.lifetime_panels and inspector.is_settled))
    whole, _ = inspector.lifetime_panels[review.viewer].analyst.findings.values()
    assert [whole.fit.mean.ns, whole.mean_ns] == pytest.approx([2.0, 2.0], rel=0.05)
    assert whole.picture.title == "Lifetimes, response estimated"


def test_a_position_is_chosen_by_its_name_among_thousands(review, qtbot, until, tmp_path):
    path = write_long(tmp_path / "a.h5", RELEASED / "ism-1.h5", positions=3000)
    review.show_file(path)
    box = review.timeline.position_box
    for typed, number in (("CELL 2345", 2345), ("l 299", 299), ("no such", 299)):
        box.lineEdit().selectAll()
        qtbot.keyClicks(box, typed)
        qtbot.keyClick(box, Qt.Key.Key_Return)
        until(lambda number=number: review.series.provenance.position == number)
        assert box.currentText() == f"cell {number}" and review.timeline.position.value() == number
    review.timeline.position.setValue(7)
    until(lambda: box.currentText() == "cell 7")
    review.show_file(RELEASED / "ism-1.h5")
    assert box.isHidden()
