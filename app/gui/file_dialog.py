"""Reconstructing, exporting or recovering a file, beside the live view."""

from typing import cast

import pyqtgraph as pg
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QDialog,
    QFileDialog,
    QFormLayout,
    QHBoxLayout,
    QLineEdit,
    QProgressBar,
    QPushButton,
    QVBoxLayout,
    QWidget,
)

from app.gui.options_form import OptionsForm
from app.gui.widgets import ImagePanel, MessageLabel, path_field, typed_path
from app.live.job_process import Action, JobEnded, JobProcess


class FileDialog(QDialog):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Process a file")
        self.resize(1040, 660)
        self._job: JobProcess | None = None
        self._timer = QTimer(self, interval=50)
        self._timer.timeout.connect(self._poll)

        self.action = QComboBox()
        self.action.addItems(["Reconstruct", "Export", "Recover"])
        self.file, self.out = path_field("", self._browse), QLineEdit()
        self.axes = QLineEdit(placeholderText="from the file, or such as ZCYX")
        self.overwrite = QCheckBox("Replace the result if it exists")
        self.options = OptionsForm()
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
        left.addWidget(self.options, stretch=1)
        left.addLayout(buttons)
        left.addWidget(self.progress)
        left.addWidget(self.message)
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
