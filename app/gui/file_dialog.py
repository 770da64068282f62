"""Reconstructing, exporting or recovering a file, beside the live view."""

from typing import Any, cast

import pyqtgraph as pg
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QDialog,
    QDoubleSpinBox,
    QFileDialog,
    QFormLayout,
    QGroupBox,
    QHBoxLayout,
    QLineEdit,
    QProgressBar,
    QPushButton,
    QSpinBox,
    QVBoxLayout,
    QWidget,
)

from app.gui.widgets import ImagePanel, MessageLabel, path_field, typed_path
from app.jobs.reconstruct import METHODS, MOST_ITERATIONS
from app.live.job_process import Action, JobEnded, JobProcess
from reconstruction.ism.detectors import DETECTORS

_FROM_FILE = "from the file"
_NUMBERS = {
    "excitation_nm": ("Excitation", " nm", 2000, 0),
    "emission_nm": ("Emission", " nm", 2000, 0),
    "na": ("NA", "", 1.7, 2),
    "refractive_index": ("Immersion index", "", 2, 3),
    "pixel_nm": ("Pixel size", " nm", 1e5, 2),
}


class IsmOptions(QGroupBox):
    def __init__(self) -> None:
        super().__init__("For ISM scans")
        form = QFormLayout(self)
        self.method = QComboBox()
        self.method.addItems(METHODS)
        self.iterations = QSpinBox(minimum=1, maximum=MOST_ITERATIONS, value=20)
        self.detector = QComboBox()
        self.detector.addItems([_FROM_FILE, *DETECTORS])
        form.addRow("Method", self.method)
        form.addRow("Iterations", self.iterations)
        form.addRow("Detector", self.detector)
        self.numbers = {}
        for name, (label, unit, highest, decimals) in _NUMBERS.items():
            self.numbers[name] = QDoubleSpinBox(suffix=unit, maximum=highest, decimals=decimals)
            self.numbers[name].setSpecialValueText(_FROM_FILE)
            form.addRow(label, self.numbers[name])

    def values(self) -> dict[str, Any]:
        """Only what was changed, as on a command line."""
        options: dict[str, Any] = {name: box.value() or None for name, box in self.numbers.items()}
        for name, box in (("method", self.method), ("detector", self.detector)):
            options[name] = box.currentText() if box.currentIndex() else None
        return {**options, "iterations": self.iterations.value()}


class FileDialog(QDialog):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Process a file")
        self.resize(960, 620)
        self._job: JobProcess | None = None
        self._timer = QTimer(self, interval=50)
        self._timer.timeout.connect(self._poll)

        self.action = QComboBox()
        self.action.addItems(["Reconstruct", "Export", "Recover"])
        self.file, self.out = path_field("", self._browse), QLineEdit()
        self.axes = QLineEdit(placeholderText="from the file, or such as ZCYX")
        self.overwrite = QCheckBox("Replace the result if it exists")
        self.options = IsmOptions()
        self.start_button, self.cancel_button = QPushButton("Start"), QPushButton("Cancel")
        self.progress = QProgressBar(maximum=1000)
        self.message = MessageLabel()
        canvas = pg.GraphicsLayoutWidget()
        self.picture = ImagePanel(canvas.ci, 0, 0, "First frame of the result", None)
        self._lay_out(canvas)

        self.action.currentIndexChanged.connect(self._follow_choice)
        self.file.textChanged.connect(self._follow_choice)
        self.start_button.clicked.connect(self._start)
        self.cancel_button.clicked.connect(self._cancel)
        self._follow_choice()

    def shut_down(self) -> None:
        self._timer.stop()
        if self._job:
            self._job.close(wait=True)

    def _lay_out(self, canvas: QWidget) -> None:
        form = QFormLayout()
        form.addRow("Action", self.action)
        form.addRow("File", self.file)
        form.addRow("TIFF axes", self.axes)
        form.addRow("Result", self.out)
        form.addRow("", self.overwrite)
        buttons = QHBoxLayout()
        buttons.addWidget(self.start_button)
        buttons.addWidget(self.cancel_button)
        left = QVBoxLayout()
        left.addLayout(form)
        left.addWidget(self.options)
        left.addLayout(buttons)
        left.addWidget(self.progress)
        left.addWidget(self.message)
        left.addStretch()
        layout = QHBoxLayout(self)
        layout.addLayout(left, stretch=2)
        layout.addWidget(canvas, stretch=3)

    def _chosen_action(self) -> Action:
        return cast(Action, self.action.currentText().lower())

    def _browse(self) -> None:
        kinds = "Recordings and images (*.h5 *.hdf5 *.tif *.tiff);;All files (*)"
        if name := QFileDialog.getOpenFileName(self, "Open", self.file.text(), kinds)[0]:
            self.file.setText(name)

    def _follow_choice(self) -> None:
        action, source = self._chosen_action(), typed_path(self.file)
        if source.name:
            stem = source.stem.removesuffix(".ome")
            self.out.setText(str(source.parent / f"{stem}_{action}ed.ome.tif"))
        self.options.setEnabled(action == "reconstruct")
        for widget in (self.out, self.overwrite, self.axes):
            widget.setEnabled(action != "recover")
        self._enable_buttons()

    def _enable_buttons(self) -> None:
        self.start_button.setEnabled(self._job is None and bool(self.file.text().strip()))
        self.cancel_button.setEnabled(self._job is not None)

    def _start(self) -> None:
        action = self._chosen_action()
        options = {
            "axes": self.axes.text().strip() or None,
            "overwrite": self.overwrite.isChecked(),
        }
        if action == "reconstruct":
            options |= self.options.values()
        self._job = JobProcess(action, typed_path(self.file), typed_path(self.out), options)
        self.progress.setValue(0)
        self.picture.clear()
        self.message.say("Working…")
        self._enable_buttons()
        self._timer.start()

    def _cancel(self) -> None:
        if self._job:
            self._job.cancel()
            self.message.say("Cancelling…")

    def _poll(self) -> None:
        assert self._job
        news = self._job.poll()
        if isinstance(news, JobEnded):
            self._timer.stop()
            self._job.close(wait=False)
            self._job = None
            self.progress.setValue(1000 * news.succeeded)
            self.message.say(news.message, warn=not news.succeeded)
            if news.picture is not None:
                self.picture.show(news.picture, (1, 1), (0, 255))
            self._enable_buttons()
        elif news is not None:
            self.progress.setValue(int(1000 * news))
