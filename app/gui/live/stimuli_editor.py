"""The editor of the settings `stimuli` and `rules`, and the tick that lets Live give them."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

from PySide6.QtCore import Qt

from acquisition.errors import SettingsError
from acquisition.rig import Rig
from acquisition.signals.loop import Loop
from acquisition.signals.rules import Rule
from acquisition.signals.stimuli import Stimulus
from acquisition.signals.tables import Output, name_of_output
from acquisition.signals.timing import timetable_of
from acquisition.signals.typed import as_tables
from acquisition.validation import validated
from app.gui.live.extra_settings import ExtraSettings
from app.gui.live.rule_form import RuleForm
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

NO_STIMULI: Mapping[str, Any] = {"stimuli": (), "rules": ()}


class StimuliEditor(ExtraSettings):
    """A form for each train and rule. Trains need a timed output, and rules any output.

    It checks the trains itself, since neither a Try nor Live knows how long a recording is.
    """

    names = ("stimuli", "rules")

    def __init__(self) -> None:
        super().__init__()
        self.setObjectName("stimuli")
        self._outputs: Mapping[str, Output] = {}
        self._rig: Rig | None = None
        self._rate_hz = 0.0
        self._point_s = math.inf
        self.is_offered = False  # the trains
        self.offers_rules = False
        self.problem = ""
        self.trains: list[TrainForm] = []
        self.rules: list[RuleForm] = []
        self.add = button("Add a train", "Pulses on one output. Record gives them.", self._add)
        self.add_rule = button(
            "Add a rule", "A pulse whenever cells or an input pass a level.", self._add_rule
        )
        self.in_live = check_box(
            "Give in Live too",
            "Trains and rules. Live starts them anew at each change of a setting.",
        )
        self.in_live.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # or Space could give a stimulus
        self.in_live.clicked.connect(self._take_edit)
        self.note = plain_label(wrap=True)
        self.note.setStyleSheet(f"color: {WARNING_COLOUR}")
        self._forms = column()
        self._rule_forms = column()
        forms = (self._forms, self._rule_forms)
        buttons = row(self.add, self.add_rule)
        self.setLayout(column(heading("Stimuli"), *forms, buttons, self.in_live, self.note))
        self.show_rig(None)

    def show_rig(self, rig: Rig | None) -> None:
        self.is_offered = rig is not None and "stimuli" not in rig.idle_settings
        self.offers_rules = rig is not None and "rules" not in rig.idle_settings
        self._rig = rig
        self._outputs = rig.outputs if rig else {}
        daq = getattr(rig, "daq", None)
        self._rate_hz = daq.sample_rate_hz if daq else 0.0
        self._point_s = math.inf
        self.show_values(NO_STIMULI)
        self.add.setVisible(self.is_offered)
        self.setHidden(not (self.is_offered or self.offers_rules))

    def values(self) -> dict[str, Any]:
        values = {}
        if self.is_offered:
            values["stimuli"] = tuple(train.value() for train in self.trains)
        if self.offers_rules:
            values["rules"] = tuple(rule.value() for rule in self.rules)
        return values

    def live_values(self) -> dict[str, Any]:
        return self.values() if self.in_live.isChecked() else dict(NO_STIMULI)

    def show_values(self, values: Mapping[str, Any]) -> None:
        """Live does not give trains or rules that arrive this way, until it is told to."""
        if not values.keys() & self.names:
            return
        self.in_live.setChecked(False)
        if "stimuli" in values:
            while self.trains:
                self.trains.pop().discard()
            for table in values["stimuli"] if self.is_offered else ():
                self._append(dict(table))
        if "rules" in values:
            while self.rules:
                self.rules.pop().discard()
            for table in as_tables(values["rules"]) if self.offers_rules else ():
                self._append_rule(validated(Rule, dict(table), "rules").model_dump())
        self._check()

    def commit(self) -> None:
        for rule in self.rules:
            rule.commit()

    def take_renumbering(self) -> None:
        """Live must not go on acting on whichever cells now have a rule's numbers."""
        if any(rule.watches_cells for rule in self.rules):
            self.in_live.setChecked(False)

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

    def _append_rule(self, values: Mapping[str, Any]) -> RuleForm:
        assert self._rig
        rule = RuleForm(self._rig, values)
        rule.edited.connect(self._take_edit)
        rule.refused.connect(self.refused)
        rule.remove.clicked.connect(partial(self._remove_rule, rule))
        self.rules.append(rule)
        self._rule_forms.addWidget(rule)
        return rule

    def _add_rule(self) -> None:
        self._append_rule({}).cells.setFocus()
        self._take_edit()

    def _remove_rule(self, rule: RuleForm) -> None:
        self.rules.remove(rule)
        rule.discard()
        self._take_edit()

    def _take_edit(self) -> None:
        self._check()
        if self.problem or not (self.trains or self.rules):
            # Or else Live would give a train as soon as it could, before it was all typed.
            self.in_live.setChecked(False)
        self.edited.emit("stimuli")

    def _check(self) -> None:
        self.problem = ""
        warnings: tuple[str, ...] = ()
        try:
            warnings = self._warnings()
            self._check_rules()
        except SettingsError as error:
            self.problem = f"{error}."
        self.note.setText(self.problem or " ".join(warnings))
        self.note.setHidden(not self.note.text())
        self.in_live.setEnabled(bool(self.trains or self.rules))
        for number, train in enumerate(self.trains, start=1):
            train.title.setText(f"{number}.")
            is_meant = self.problem.startswith((f"stimuli.{number}:", "stimuli:"))
            mark_refused(train, is_meant and not train.missing())
        for number, rule in enumerate(self.rules, start=1):
            rule.title.setText(f"Rule {number}:")
            mark_refused(rule, self.problem.startswith(f"rules.{number}:") and not rule.missing())

    def _check_rules(self) -> None:
        """Raises the SettingsError that a run would, once the trains are in order."""
        rules = []
        for number, rule in enumerate(self.rules, start=1):
            origin = f"rules.{number}"
            if missing := rule.missing():
                raise SettingsError(f"{origin}: give its {' and '.join(missing)}, or remove it")
            rules.append(validated(Rule, rule.value(), origin))
        if self._rig:
            timed = {name_of_output(train.output.value(), self._outputs) for train in self.trains}
            Loop(rules, self._rig, timed, lambda *_: False)

    def _warnings(self) -> tuple[str, ...]:
        """Raises the SettingsError that a recording would."""
        stimuli = []
        for number, train in enumerate(self.trains, start=1):
            origin = f"stimuli.{number}"
            if missing := train.missing():
                raise SettingsError(f"{origin}: give its {' and '.join(missing)}, or remove it")
            stimuli.append(validated(Stimulus, train.value(), origin))
        return timetable_of(stimuli, self._outputs, self._rate_hz, self._point_s).warnings
