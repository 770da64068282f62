"""Choosing a job that fits the file, and its options, and running it beside the live view."""

import itertools
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from PySide6.QtCore import QSignalBlocker, Signal
from PySide6.QtWidgets import QComboBox, QFormLayout, QLineEdit, QWidget

from acquisition.errors import AcquisitionError
from acquisition.files.hdf5 import file_on_disk
from acquisition.files.series import Series
from app.formats import is_pattern
from app.gui.review.input_form import InputForm
from app.gui.review.job_queue import Entry, JobQueue
from app.gui.review.options_form import OptionsForm, PartForm
from app.gui.review.queue_view import QueueView
from app.gui.settings_form import ChoiceEditor
from app.gui.widgets import (
    MessageLabel,
    button,
    check_box,
    column,
    heading,
    plain_label,
    row,
    scrolling,
    typed_path,
    with_tip,
)
from app.jobs.catalogue import JOBS
from app.jobs.choice import jobs_for, part_offer
from app.jobs.job import Job
from app.jobs.labels import in_labels, refusal_in_labels
from app.jobs.offers import is_ours
from app.jobs.process import RECOVER, JobEnded, Order


class JobPanel(QWidget):
    """The Jobs dock: the files, a job that fits them with its options, and the queue."""

    changed = Signal()  # the job, or its options
    input_changed = Signal()  # the user chose other files here, or another way to read them
    starting = Signal(object)  # Order; whoever hears it lets go of its files, and calls `begin`
    ended = Signal(object, object)  # Order, JobEnded
    result_wanted = Signal(object, object)  # the same, of a job that succeeded earlier

    def __init__(self, message: MessageLabel) -> None:
        super().__init__()
        self._message = message
        self._jobs = JOBS.working()
        self._titles = {name: job.label for name, job in self._jobs.items()} | {RECOVER: "Recover"}
        self._series: Series | None = None
        self._fitting: list[str] = []
        self._chosen = ""  # by the user, and not for them
        self._is_insisted_on = False  # for this input, even if it does not seem to fit
        self._usual_out = ""
        self.input = InputForm()
        self.file, self.as_one, self.axes = self.input.file, self.input.as_one, self.input.axes
        self.job = with_tip(ChoiceEditor([]), "What to do. The likeliest job comes first.")
        self.job.setSizeAdjustPolicy(
            QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        )
        self.job.setMaxVisibleItems(len(self._titles))
        self.all_jobs = check_box("All jobs", "Also list those that do not seem to fit the file.")
        self.summary = plain_label(wrap=True)
        self.forms = {name: OptionsForm(job.fields) for name, job in self._jobs.items()}
        self.forms[RECOVER] = OptionsForm({})
        self.part = PartForm()
        self._part_heading = heading("Part of the file")
        self.out = with_tip(QLineEdit(), "The result, or the folder for a batch's results.")
        self.overwrite = check_box("Replace", "Replace the result if it exists.")
        self.start = button(
            "Start", "It waits for the jobs before it. The microscope keeps running.", self._start
        )
        self.queue = JobQueue(self, self._reworded)
        self.queue_view = QueueView(self.queue, self._titles, self.start)
        self._lay_out()
        self._join_up()
        self._offer_jobs()

    @property
    def job_name(self) -> str:
        return self.job.currentData()

    @property
    def options(self) -> OptionsForm:
        return self.forms[self.job_name]

    @property
    def busy(self) -> bool:
        """Whether any job is running or waiting."""
        return bool(self.queue.unfinished)

    @property
    def files(self) -> list[Path]:
        return self.input.files

    @property
    def is_batch(self) -> bool:
        return self.input.is_batch

    def show_files(self, paths: list[Path], *, as_one: bool = False) -> None:
        """The part that was chosen of another file is forgotten."""
        self.input.show_files(paths, as_one=as_one)

    def show_input(self, series: Series | None) -> None:
        """The first of `files` has opened. None if it holds no images, or is not known."""
        self._series = None if self.is_batch else series
        self._offer_jobs()

    def choose(self, job_name: str) -> None:
        """As the user would, even if that takes listing all jobs."""
        self._chosen = job_name
        self._is_insisted_on = True
        if job_name not in self._fitting:
            self.all_jobs.setChecked(True)
        self._offer_jobs()

    def options_of(self, job_name: str) -> dict[str, Any]:
        """Those that apply, as they are now typed."""
        return self.forms[job_name].values()

    def in_labels(self, problem: str, job_name: str, file: Path) -> str:
        """That job's refusal of a file or an option, with the form's labels in place of flags."""
        if problem.startswith(f"{job_name}: "):
            return refusal_in_labels(problem, self._jobs[job_name], self._labels_of(job_name))
        return in_labels(problem, [file], self._labels_of(job_name))

    def run(self, order: Order) -> None:
        """Once it is its turn its process starts, and gets to work when `begin` is called."""
        what = f"“{self._titles[order.job]}” on {order.files[0].name}"
        self._message.say(f"{what} waits for its turn." if self.busy else f"Running {what}…")
        self.queue.add(order)

    def begin(self, order: Order) -> None:
        self.queue.begin(order)

    def shut_down(self) -> None:
        self.queue.shut_down()

    def _lay_out(self) -> None:
        choice = row(self.job, self.all_jobs)
        choice.setStretchFactor(self.job, 1)
        forms = (*self.forms.values(), self._part_heading, self.part)
        options = scrolling(column(self.input, choice, self.summary, *forms, None))
        result = QFormLayout()
        result.addRow("Result", row(self.out, self.overwrite))
        below = column(result, self.queue_view)
        below.setContentsMargins(6, 0, 6, 4)
        layout = column(options, below)
        layout.setStretchFactor(options, 1)
        self.setLayout(layout)

    def _join_up(self) -> None:
        self.input.changed.connect(self._forget_input)
        self.input.chosen.connect(self.input_changed)
        self.job.currentIndexChanged.connect(self._take_choice)
        self.job.activated.connect(self._take_choice)
        self.all_jobs.toggled.connect(self._offer_jobs)
        for form in (self.part, *self.forms.values()):
            form.changed.connect(self.changed)
            form.refused.connect(lambda reason: self._message.say(reason, warn=True))
        for name, job in self._jobs.items():
            if job.ending_for:
                self.forms[name].changed.connect(self._follow_ending)
        self.queue.starting.connect(self.starting)
        self.queue.ended.connect(self._say_ending)
        self.queue.ended.connect(self.ended)
        self.queue_view.chosen.connect(self._show_again)

    def _forget_input(self) -> None:
        self._is_insisted_on = False
        self.overwrite.setChecked(False)
        self.part.clear()
        self.show_input(None)

    def _take_choice(self) -> None:
        self.choose(self.job_name)

    def _offer_jobs(self) -> None:
        series, count = self._series, len(self.files)
        self._fitting = jobs_for(self._jobs, series, count, is_batch=self.is_batch)
        names = self._fitting
        if self.all_jobs.isChecked() or not names:
            names = list(dict.fromkeys([*names, *self._titles]))
        wanted = ""
        if self._chosen in self._fitting or self._is_insisted_on:
            wanted = self._chosen
        elif series is None:  # it holds still while a file opens
            wanted = self.job_name
        with QSignalBlocker(self.job):
            self.job.clear()
            for name in names:
                self.job.addItem(self._titles[name], name)
            self.job.setCurrentIndex(names.index(wanted) if wanted in names else 0)
        self._show_job()

    def _show_job(self) -> None:
        job = self._jobs.get(self.job_name)
        summary = job.summary if job else "Make an interrupted recording whole."
        if job and 0 < len(self.files) < min(job.inputs):
            summary += " Open its files together, or put | between their names under File."
        elif self.job_name not in self._fitting:
            summary += " It does not seem to fit this input."
        self.summary.setText(summary)
        for name, each in self._jobs.items():
            self.forms[name].follow(each.offering(self._series_for(name), len(self.files)))
        for form in self.forms.values():
            form.setVisible(form is self.options)
        for widget in (self.out, self.overwrite):
            widget.setEnabled(job is not None)
        for each_widget in (self._part_heading, self.part):
            each_widget.setVisible(job is not None)
        self.input.offer_axes(job is not None and not (self._series and is_ours(self._series)))
        if job:
            # Other files may have more than the first one has.
            series = self._series_for(job.name) if job.positions != "together" else None
            offer = part_offer(job, series, self.options.offer)
            self.part.follow(lambda _: offer)
            has_parts = bool(self.part.editors.keys() - offer.idle)
            self._part_heading.setVisible(has_parts)
            self._suggest_result(job)
        self.start.setEnabled(bool(self.files))
        self.changed.emit()

    def _series_for(self, job_name: str) -> Series | None:
        """The file says nothing of a job that does not fit it, which then shows all its options."""
        return self._series if job_name in self._fitting else None

    def _follow_ending(self) -> None:
        if job := self._jobs.get(self.job_name):
            self._suggest_result(job)

    def _suggest_result(self, job: Job) -> None:
        """A name that was typed stays until the file or the job changes."""
        if not self.files:
            return
        first = self.files[0]
        # Beside a pattern's folder, and not among its slices.
        beside = first.parent if is_pattern(first) else file_on_disk(first)
        name = job.result_name(first, values=self.options.values())
        usual = first / job.name if self.is_batch else beside.parent / name
        if str(usual) != self._usual_out:
            self._usual_out = str(usual)
            self.out.setText(self._usual_out)

    def _start(self) -> None:
        job = self._jobs.get(self.job_name)
        if job is None:
            self.run(Order(RECOVER, self.files, self.files[0], {}))
            return
        if not (self.options.commit() and self.part.commit()):
            return
        values = self.part.values() | self.options.values()
        try:
            job.checked(values)  # now, and not when its turn has come
        except AcquisitionError as error:
            said = refusal_in_labels(str(error), job, self._labels_of(job.name))
            self._message.say(said, warn=True)
            return
        options = {**self.input.values(), "overwrite": self.overwrite.isChecked(), **values}
        order = Order(job.name, self.files, typed_path(self.out.text()), options, self.is_batch)
        is_in_the_way = order.out.suffix and not order.is_batch and _exists(order.out)
        if self.queue.is_taken(order):
            self._offer_another_name(job, order, "is the result of a job in the queue")
        elif is_in_the_way and not self.overwrite.isChecked():
            self._offer_another_name(job, order, "already exists, and Replace is not ticked")
        else:
            self.run(order)
            self.overwrite.setChecked(False)  # it is asked for each time

    def _offer_another_name(self, job: Job, order: Order, reason: str) -> None:
        name = order.out.name
        ending_length = max(len(each) for each in ("", *job.endings) if name.lower().endswith(each))
        stem = name[: len(name) - ending_length]
        unnumbered = re.sub(r"_[1-9]\d?$", "", stem)
        for number in itertools.count(2):
            free = order.out.parent / f"{unnumbered}_{number}{name[len(stem) :]}"
            if not (_exists(free) or self.queue.is_taken(replace(order, out=free))):
                break
        self.out.setText(str(free))
        self._message.say(f"{name} {reason}. Press Start again to write {free.name}.", warn=True)

    def _labels_of(self, job_name: str) -> dict[str, str]:
        return self.part.titles | self.forms[job_name].titles

    def _reworded(self, order: Order, ended: JobEnded) -> JobEnded:
        named = [value for value in order.options.values() if isinstance(value, str | Path)]
        paths = [*order.files, order.out, *map(Path, [*named, *ended.sources])]
        return replace(ended, message=in_labels(ended.message, paths, self._labels_of(order.job)))

    def _say_ending(self, order: Order, ended: JobEnded) -> None:
        self._message.say(ended.message, warn=not ended.succeeded)

    def _show_again(self, entry: Entry) -> None:
        assert entry.ended
        self._say_ending(entry.order, entry.ended)
        if entry.ended.succeeded:
            self.result_wanted.emit(entry.order, entry.ended)


def _exists(path: Path) -> bool:
    return os.path.exists(path)  # noqa: PTH110 (unlike Path's, it takes any text)
