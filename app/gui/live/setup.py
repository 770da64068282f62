"""Everything that the next run is told: its settings, its experiment, and where it is saved."""

import math
import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import Any

from pydantic.fields import FieldInfo
from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtWidgets import QLayout, QWidget

from acquisition.accessories import SHIFTED, Positions
from acquisition.errors import AcquisitionError, SettingsError
from acquisition.files.disk import size_text
from acquisition.plan import Plan
from acquisition.rig import Rig
from acquisition.settings import ExperimentSettings, Settings
from app.gui.live.aim_box import AimBox
from app.gui.live.cells.editor import CellsEditor
from app.gui.live.colour_powers import ColourPowers
from app.gui.live.extra_settings import ExtraSettings
from app.gui.live.grouped_form import GroupedForm
from app.gui.live.laser_power import LaserPower
from app.gui.live.moves import MOVABLE, Moves
from app.gui.live.positions.editor import PositionsEditor
from app.gui.live.recording_form import RecordingForm
from app.gui.live.saved_settings import SavedSettings
from app.gui.live.stimuli_editor import NO_STIMULI, StimuliEditor
from app.gui.number_editor import NumberEditor
from app.gui.settings_form import Editor
from app.gui.widgets import (
    MessageLabel,
    button,
    column,
    mark_refused,
    plain_label,
    row,
    scrolling,
    steady,
)
from app.rigs.settings_files import for_live_view, without_idle_zero
from app.wording import describe_plan, describe_powers, duration_text


def _page(forms: QLayout, footer: QLayout) -> QWidget:
    """The forms scroll, and the footer stays in view below them."""
    footer.setContentsMargins(6, 0, 6, 2)
    page = QWidget()
    page.setLayout(column(scrolling(forms), footer))
    return page


class Setup(QObject):
    """The forms of the Settings and Experiment docks, and what they add up to."""

    changed = Signal()
    edited = Signal(str)  # the name of a setting that was typed, after `changed`
    refused = Signal(str)  # why what was typed cannot be used

    def __init__(self, message: MessageLabel) -> None:
        super().__init__()
        self._message = message
        self.rig: Rig | None = None
        self._plan: Plan | None = None
        self._last_edited = ""
        self._marked: set[str] = set()  # the settings that the microscope refused
        self.moves = Moves()
        self.settings = GroupedForm()
        self.has_focus = False
        self.is_locked = False
        self.autofocus = button("Autofocus", "Sweeps the focus, and stays where it is sharp. (F9)")
        self.autofocus.setObjectName("Autofocus")
        self.autofocus.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # or Space could light the laser
        self.aim = AimBox()
        self.settings.attach(self.aim, below=SHIFTED)
        self.settings.attach(self.autofocus, below=("focus_um",))
        self.experiment = GroupedForm()
        self._powers = ColourPowers(self.experiment)
        self._power = LaserPower(self.settings, self._powers)
        self._no_extra = ExtraSettings()
        self._extra = self._no_extra
        self.stimuli = StimuliEditor()
        self.cells = CellsEditor(message)
        self.positions = PositionsEditor(self, message)
        self.recording = RecordingForm()
        self.accepted = plain_label(wrap=True)
        self.estimate = plain_label(wrap=True)
        self.saved = SavedSettings(self, message)
        self.settings_page = _page(
            column(self.settings, None),
            column(steady(self.accepted, lines=4), row(self.saved.save, self.saved.load)),
        )
        self.experiment_page = _page(
            column(self.recording, self.stimuli, self.cells, self.positions, self.experiment, None),
            column(steady(self.estimate, lines=2)),
        )
        for form in (self.settings, self.experiment, self.stimuli, self.cells, self.positions):
            form.edited.connect(self._take_edit)
            form.refused.connect(self.refused)
        self.recording.frames.refused.connect(self.refused)
        self.cells.renumbered.connect(self.stimuli.take_renumbering)
        self.changed.connect(self._show_estimate)
        self.changed.connect(self._power.show_in_force)
        self.recording.frames.edited.connect(self._show_estimate)

    def use_extra(self, extra: ExtraSettings | None) -> None:
        """The editor that goes with the rig that is shown next."""
        extra = extra or self._no_extra
        if extra is self._extra:
            return
        if self._extra is not self._no_extra:
            self._extra.edited.disconnect(self._take_edit)
            self._extra.refused.disconnect(self.refused)
        self._extra = extra
        if extra is not self._no_extra:
            extra.edited.connect(self._take_edit)
            extra.refused.connect(self.refused)

    def forget_rig(self) -> None:
        self.rig = None
        self.moves = Moves()
        self._power.was_typed = False
        self.use_extra(None)
        self._load_forms({}, {})

    def has_rig_like(self, rig: Rig) -> bool:
        return type(rig) is type(self.rig)

    def show_rig(self, rig: Rig, positions: Positions, *, has_focus: bool) -> None:
        """A rig that only reconnects, and was not forgotten, keeps the settings as they are."""
        kept = self.values() if self.has_rig_like(rig) else {}
        if not kept:
            self.moves = Moves()
            self._power.was_typed = False
        self.rig = rig
        values = rig.settings.model_dump() | kept
        values = {name: value for name, value in values.items() if name not in MOVABLE}
        values |= self.moves.begin(rig, positions, kept, has_focus)

        fields = type(rig.settings).model_fields
        edited_elsewhere = {*self._extra.names, *self._of_own_editors()}
        wanted = values.keys() - rig.idle_settings - edited_elsewhere
        if not has_focus:
            wanted -= {"z_slices", "z_step_um"}
        self._load_forms({name: fields[name] for name in fields if name in wanted}, values)
        self._extra.show_rig(rig)
        self._extra.show_values(values)

    def _load_forms(self, fields: Mapping[str, FieldInfo], values: Mapping[str, Any]) -> None:
        of_settings = {}
        of_experiment = {}
        for name, field in fields.items():
            if name in ExperimentSettings.model_fields:
                of_experiment[name] = field
            else:
                of_settings[name] = field
        self.settings.load_for(self.rig, of_settings, values)
        self.has_focus = "focus_um" in self.settings.editors
        self.autofocus.setVisible(self.has_focus)
        self.experiment.load_for(self.rig, of_experiment, values)
        self.stimuli.show_rig(self.rig)
        self.stimuli.show_values(values)
        self.cells.show_rig(self.rig)
        self.cells.show_values(values)
        self.positions.show_rig(self.rig)
        self.positions.show_values(values)
        self._powers.begin_anew()
        if isinstance(power := self.settings.editors.get("laser_mw"), NumberEditor):
            power.stepped_instead.connect(self._step_powers)
        self._power.show_in_force()
        self._plan = None
        self.accepted.clear()
        self.estimate.clear()

    def values(self) -> dict[str, Any]:
        """The settings as they are shown."""
        values = self.settings.values() | self.experiment.values() | self._extra.values()
        values |= self.stimuli.values() | self.cells.values() | self.positions.values()
        if "colour_mw" in values:
            with suppress(SettingsError):  # left as text, which the microscope then refuses
                values["colour_mw"] = self._powers.values_mw()
        return values

    def asked(self) -> dict[str, Any]:
        """For the microscope. Only typed positions move, and only a typed 0 darkens colours."""
        values = self.values() | self.moves.as_settings()
        return values if self._power.was_typed else without_idle_zero(values)

    def asked_of_live(self) -> dict[str, Any]:
        """Live restarts at each change, so it gives the stimuli only if it is told to."""
        return for_live_view(self.asked()) | self.stimuli.live_values() | self.cells.values()

    def asked_without_stimuli(self) -> dict[str, Any]:
        """For checking the rest, since their editor checks them."""
        return {**self.asked(), **NO_STIMULI}

    def commit(self) -> bool:
        """Take what is still being typed. Returns whether all can be used, or else says why."""
        for editor in self._numbers():
            editor.commit()
        self.stimuli.commit()
        self.positions.commit()
        if problem := self.problem():
            self.refused.emit(f"Not started. {problem}")
        return not problem

    def problem(self) -> str:
        """Why some of what is typed cannot be used, or nothing."""
        problems = [editor.problem for editor in self._numbers()]
        problems += [self._powers.problem(), self.stimuli.problem, self.positions.problem]
        return " ".join(filter(None, problems))

    def show_values(self, values: Mapping[str, Any]) -> None:
        for form in (
            self.settings,
            self.experiment,
            self.stimuli,
            self.cells,
            self.positions,
            self._extra,
        ):
            form.show_values(values)
        if values.keys() & {"laser_mw", "colours", "colour_mw"}:
            self._powers.begin_anew()
            self._power.show_in_force()

    def change(self, values: Mapping[str, Any]) -> None:
        """As if they were typed. Powers for the colours that come with them stay in force."""
        self.show_values(values)
        for name in self.settings.editors.keys() & values.keys() & set(MOVABLE):
            self.moves.ask(name, values[name])
        if "laser_mw" in values:
            self._power.was_typed = "colour_mw" not in values
        self._mark(set())
        self.changed.emit()

    def show_positions(self, positions: Positions) -> None:
        self.settings.show_values(self.moves.follow(positions), keep_typing=True)

    def come_back_from(self, names: Iterable[str]) -> None:
        """Something else is moving these, so the next run returns them to here."""
        shown = self.values()
        for name in set(names) & set(MOVABLE) & shown.keys():
            self.moves.ask(name, shown[name])

    def put_back(self, running: Mapping[str, Any], asked: Mapping[str, Any]) -> None:
        """Show the settings that the live view went on with, where they differ from those asked."""
        running = {"laser_mw": 0.0, **running}
        differing = {name: value for name, value in running.items() if value != asked.get(name)}
        self.settings.show_values(differing, keep_typing=True)
        self._extra.show_values(differing)
        self.cells.show_values(differing)
        if differing.keys() & self.stimuli.names:  # it goes on without any
            self.stimuli.in_live.setChecked(False)

    def mark_refused(self, reason: str) -> None:
        """The setting that the reason begins with, or else the one last changed."""
        first_word = re.match(r"(?:settings: )?(\w+)", reason)
        named = first_word[1] if first_word else ""
        is_setting = named in self._editors() or named in self._of_own_editors()
        self._mark({named if is_setting else self._last_edited})

    def _of_own_editors(self) -> set[str]:
        return {*self.stimuli.names, *self.cells.names, *self.positions.names}

    def _numbers(self) -> list[NumberEditor]:
        pages = (self.settings_page, self.experiment_page, self._extra)
        return [editor for page in pages for editor in page.findChildren(NumberEditor)]

    def _editors(self) -> dict[str, Editor]:
        return self.settings.editors | self.experiment.editors

    def _mark(self, names: set[str]) -> None:
        for name, editor in self._editors().items():
            if name in names | self._marked:
                mark_refused(editor, name in names or bool(getattr(editor, "problem", "")))
        self._marked = names

    def _take_edit(self, name: str) -> None:
        self._last_edited = name
        self._mark(set())
        if name in ("colours", "colour_mw"):
            self._power.lower_if_hidden()
        if name in MOVABLE:
            self.moves.ask(name, self.values()[name])
        elif name == "colours":
            self._powers.follow_ticks(self.values().get("laser_mw", 0.0))
        elif name == "colour_mw":
            if problem := self._powers.problem():
                self._mark({name})
                self.refused.emit(problem)
                return
            self.experiment.show_values({name: self._powers.values_mw()})  # as they were understood
            if self._powers.text() and self._power.darkens_colours:
                self._message.say("Every colour is dark while Laser power is 0.", warn=True)
        if name == "laser_mw":
            self._take_power()
        else:
            self.changed.emit()
        self.edited.emit(name)

    def _take_power(self) -> None:
        replaced = self._power.take_typed()
        self.changed.emit()
        if replaced:
            self._message.say(f"Every colour now has this power, in place of {replaced} mW.")

    def _step_powers(self, steps: int) -> None:
        if not self._powers.problem():
            self._powers.step(steps)
            self._take_edit("colour_mw")

    def show_plan(self, plan: Plan, *, with_powers: bool = True) -> None:
        self._plan = plan
        accepted = describe_plan(plan)
        if self.rig and self.rig.lasers and with_powers:
            accepted = f"{accepted} {describe_powers(plan)}".strip()
        self.accepted.setText(accepted)
        self._show_estimate()

    def set_locked(self, is_locked: bool, but: Collection[str] = ()) -> None:
        self.is_locked = is_locked
        for form in (self.settings, self.experiment):
            form.set_locked(is_locked, but)
        own_editors = (self.recording, self.stimuli, self.cells, self.positions, self._extra)
        for widget in (*own_editors, self.saved.save, self.saved.load):
            widget.setEnabled(not is_locked)

    def show_powers(self, laser_mw: float, colour_mw: tuple[float, ...]) -> None:
        """Those that a run has, in place of what was typed."""
        self._power.was_typed = False
        self._mark(set())
        self.show_values({"laser_mw": laser_mw, "colour_mw": colour_mw})

    def discard_refused_text(self) -> None:
        for editor in self._numbers():
            if editor.problem:
                editor.replace_value(editor.value())

    def checked(self) -> Settings | None:
        """As the next run would get them, less the stimuli. None if it would refuse them."""
        if self.rig is None:
            return None
        try:
            return self.rig.settings_with(self.asked_without_stimuli())
        except AcquisitionError:
            return None

    def reset(self) -> None:
        if self.rig:
            starting = self.rig.settings.model_dump(exclude={*MOVABLE, "comment"})
            self.change(starting)
            self._message.say("These are the rig's own settings. The stage and focus stay.")

    def _show_estimate(self) -> None:
        plan = self._plan
        if not (self.rig and plan):
            return
        try:
            settings = self.rig.settings_with(self.asked_without_stimuli())
        except AcquisitionError as error:
            self.estimate.setText(str(error))
            return
        frames = self.recording.frame_count()
        if frames is None and settings.points > 1:
            frames = 1
        triggers = (frames or math.inf) * len(settings.turns())
        self.stimuli.set_point_duration(triggers * plan.frame_period_s)
        if frames:
            total = frames * settings.points * len(settings.turns())
            duration = duration_text(settings.duration_s(frames, plan.frame_period_s))
            size = size_text(total * plan.bytes_per_frame)
            self.estimate.setText(f"{total:,} frames in {duration} or a little more, up to {size}.")
        else:
            size = size_text(round(60 * plan.bytes_per_frame / plan.frame_period_s))
            self.estimate.setText(f"Until Stop, at up to {size} a minute.")
