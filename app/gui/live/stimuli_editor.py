"""The editor of the setting `stimuli`, and the tick that lets Live give them."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

from PySide6.QtCore import Qt

from acquisition.errors import SettingsError
from acquisition.rig import Rig
from acquisition.signals.stimuli import Stimulus
from acquisition.signals.tables import Output
from acquisition.signals.timing import timetable_of
from acquisition.validation import validated
from app.gui.live.extra_settings import ExtraSettings
from app.gui.live.train_form import TrainForm
from app.gui.widgets import (
    WARNING_COLOUR,
    button,
    check_box,
    column,
    heading,
    mark_refused,
    plain_label,
    row,
)

NO_STIMULI: Mapping[str, Any] = {"stimuli": ()}


class StimuliEditor(ExtraSettings):
    """A form for each train. It is hidden, and has no value, unless the rig has a timed output.

    It checks the trains itself, since neither a Try nor Live knows how long a recording is.
    """

    names = ("stimuli",)

    def __init__(self) -> None:
        super().__init__()
        self.setObjectName("stimuli")
        self._outputs: Mapping[str, Output] = {}
        self._rate_hz = 0.0
        self._point_s = math.inf
        self.is_offered = False
        self.problem = ""
        self.trains: list[TrainForm] = []
        self.add = button("Add a train", "Pulses on one output. Record gives them.", self._add)
        self.in_live = check_box(
            "Give in Live too", "Live then starts them anew at each change of a setting."
        )
        self.in_live.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # or Space could give a stimulus
        self.in_live.clicked.connect(self._take_edit)
        self.note = plain_label(wrap=True)
        self.note.setStyleSheet(f"color: {WARNING_COLOUR}")
        self._forms = column()
        self.setLayout(
            column(heading("Stimuli"), self._forms, row(self.add, self.in_live), self.note)
        )
        self.show_rig(None)

    def show_rig(self, rig: Rig | None) -> None:
        self.is_offered = rig is not None and "stimuli" not in rig.idle_settings
        self._outputs = rig.outputs if rig else {}
        daq = getattr(rig, "daq", None)
        self._rate_hz = daq.sample_rate_hz if daq else 0.0
        self._point_s = math.inf
        self.show_values(NO_STIMULI)
        self.setHidden(not self.is_offered)

    def values(self) -> dict[str, Any]:
        if not self.is_offered:
            return {}
        return {"stimuli": tuple(train.value() for train in self.trains)}

    def live_values(self) -> dict[str, Any]:
        return self.values() if self.in_live.isChecked() else dict(NO_STIMULI)

    def show_values(self, values: Mapping[str, Any]) -> None:
        """Live does not give trains that arrive this way, until it is told to."""
        if "stimuli" not in values:
            return
        self.in_live.setChecked(False)
        for train in self.trains:
            train.discard()
        self.trains = []
        if self.is_offered:
            for table in values["stimuli"]:
                self._append(dict(table))
        self._check()

    def set_point_duration(self, point_s: float) -> None:
        """That of the next recording. It is infinite for one that lasts until Stop."""
        if point_s != self._point_s:
            self._point_s = point_s
            self._check()

    def _append(self, values: Mapping[str, Any]) -> TrainForm:
        timed = {name: output for name, output in self._outputs.items() if output.counter}
        train = TrainForm(timed, values)
        train.edited.connect(self._take_edit)
        train.refused.connect(self.refused)
        train.remove.clicked.connect(partial(self._remove, train))
        self.trains.append(train)
        self._forms.addWidget(train)
        return train

    def _add(self) -> None:
        self._append({}).numbers["start_s"].setFocus()
        self._take_edit()

    def _remove(self, train: TrainForm) -> None:
        self.trains.remove(train)
        train.discard()
        self._take_edit()

    def _take_edit(self) -> None:
        self._check()
        if self.problem or not self.trains:
            # Or else Live would give a train as soon as it could, before it was all typed.
            self.in_live.setChecked(False)
        self.edited.emit("stimuli")

    def _check(self) -> None:
        self.problem = ""
        warnings: tuple[str, ...] = ()
        try:
            warnings = self._warnings()
        except SettingsError as error:
            self.problem = f"{error}."
        self.note.setText(self.problem or " ".join(warnings))
        self.note.setHidden(not self.note.text())
        self.in_live.setEnabled(bool(self.trains))
        for number, train in enumerate(self.trains, start=1):
            train.title.setText(f"{number}.")
            is_meant = self.problem.startswith((f"stimuli.{number}:", "stimuli:"))
            mark_refused(train, is_meant and not train.missing())

    def _warnings(self) -> tuple[str, ...]:
        """Raises the SettingsError that a recording would."""
        stimuli = []
        for number, train in enumerate(self.trains, start=1):
            origin = f"stimuli.{number}"
            if missing := train.missing():
                raise SettingsError(f"{origin}: give its {' and '.join(missing)}, or remove it")
            stimuli.append(validated(Stimulus, train.value(), origin))
        return timetable_of(stimuli, self._outputs, self._rate_hz, self._point_s).warnings
