"""Z-stacks, time-lapses and colour sequences, as points that the microscope takes one by one."""

from collections.abc import Sequence

from acquisition.accessories import Positions
from acquisition.alternation import check_lasers
from acquisition.errors import SettingsError
from acquisition.microscope import Microscope, Sequencer
from acquisition.plan import Illumination, Plan, Segment
from acquisition.points import Index, Point, Schedule
from acquisition.settings import Settings
from acquisition.signals.playing import signals_of
from acquisition.triggering import check_trigger, trials_of

MOST_POINTS = 10_000  # that a recording's plan may list


class Experiment:
    """Settings, checked against a microscope and laid out as its points. Nothing has moved yet.

    `frames` are taken at each point, and of each colour if two alternate there. With None, a single
    point lasts until Stop. Each of the `positions` is visited at every time point, and has the
    settings' own where it says None.
    """

    def __init__(
        self,
        microscope: Microscope,
        settings: Settings,
        frames: int | None,
        positions: Sequence[Positions] = (Positions(),),
    ) -> None:
        point_count = settings.points * len(positions)
        _check(microscope, settings, frames, point_count)
        self._microscope = microscope
        self.settings = settings
        if frames is None and point_count > 1:
            frames = 1
        self._frames = None if frames is None else frames * len(settings.turns())  # triggers
        self.lasers = microscope.lasers
        awaits_edge = settings.wait_for_trigger or settings.trigger_each_trial
        self.trigger = microscope.accessories.trigger if awaits_edge else None

        found = microscope.accessories.positions()
        asked = settings.laid_over(Positions())
        if microscope.accessories.focus and found.focus_um is None:
            asked = asked.laid_over(Positions(focus_um=0.0))  # a piezo that has had no voltage yet
        self._home = asked.laid_over(found)
        if settings.z_slices > 1:
            asked = asked.model_copy(update={"focus_um": self._home.focus_um})
        self._own_slots = [microscope.rig.colours[name].filter_slot for name in settings.colours]
        self._has_moved = False
        self.points = Schedule(
            time_points=settings.time_points,
            # A trial is due at no set time: its interval counts from the edge before.
            interval_s=0.0 if settings.trigger_each_trial else settings.interval_s,
            positions=tuple(position.laid_over(asked) for position in positions),
            z_slices=settings.z_slices,
            z_step_um=settings.z_step_um,
            filter_slots=self._slots_of_points(),
        )

        # The first point is prepared last, so the devices are left set for it.
        extremes = reversed(list(self.points.extremes()))
        tried = {point.index: self._prepare(point) for point in extremes}
        self.first_sequencer = tried[Index()]
        self.lit_lasers = {name for sequencer in tried.values() for name in sequencer.lit_lasers}
        clock, point = microscope.clock(), self.first_sequencer.plan
        self.signals = signals_of(clock, microscope.rig, settings, point)
        colours = range(self.points.shape.colour)
        plans = [tried[Index(colour=colour)].plan for colour in colours]
        self.trials = trials_of(microscope, settings, plans, self.lit_lasers)
        self.plan = self._plan_all(plans)

    def sequencer(self, point: Point) -> Sequencer:
        """Configure the microscope for that point. Ask for them in order."""
        if point.index == Index():
            return self.first_sequencer
        return self._prepare(point)

    def move_to(self, point: Point) -> None:
        """Bring the focus, stage and wheel to that point. Only what was asked for moves."""
        self._has_moved = True
        self._microscope.accessories.move_to(point.targets)

    def move_back(self) -> None:
        """Undo the experiment's own steps, so that the next one starts where this one did."""
        if not self._has_moved:
            return
        home: dict[str, float | None] = {}
        if self.settings.z_slices > 1:
            home["focus_um"] = self._home.focus_um
        if self._wheel_steps and None in self._own_slots:
            home["filter_slot"] = self._home.filter_slot
        self._microscope.accessories.move_to(Positions().model_copy(update=home))

    @property
    def _wheel_steps(self) -> bool:
        return any(slot is not None for slot in self._own_slots)

    def _filter_slots(self) -> tuple[int | None, ...]:
        """A colour with no filter of its own takes the one that the experiment starts with."""
        if not self._wheel_steps:
            return (None,) * max(len(self._own_slots), 1)
        return tuple(self._home.filter_slot if own is None else own for own in self._own_slots)

    def _slots_of_points(self) -> tuple[int | None, ...]:
        """Colours that alternate are one point, during which the wheel stands still."""
        slots = self._filter_slots()
        if not self.settings.alternate_colours:
            return slots
        if len(set(slots)) > 1:
            first, second = self.settings.colours
            raise SettingsError(
                f"alternate_colours needs one filter for both colours, but '{first}' has "
                f"filter_slot {slots[0]} and '{second}' has {slots[1]}"
            )
        return slots[:1]

    def _prepare(self, point: Point) -> Sequencer:
        self._microscope.accessories.check(point.targets)
        focus_um = point.targets.laid_over(self._home).focus_um
        settings = self.settings.at_point(focus_um or 0.0, point.index.colour)
        sequencer = self._microscope.prepare(settings, self._frames)
        if settings.alternate_colours and not sequencer.plan.alternates:
            raise SettingsError("alternate_colours is not supported by this kind of microscope")
        return sequencer

    def _plan_all(self, plans: list[Plan]) -> Plan:
        """The plan of all the points, from that of one point in each colour."""
        segments = tuple(self._segment(point, plans[point.index.colour]) for point in self.points)
        archived = self.settings.archived() | self._home.given()
        if self._wheel_steps and None not in self._own_slots:
            archived["filter_slot"] = self._own_slots[0]
        whole: dict[str, object] = {
            "segments": segments,
            "colours": self._colours(plans),
            "settings": archived,
        }
        if self.signals:
            whole["signals"] = self.signals.plan
        return plans[0].model_copy(update=whole)

    def _colours(self, plans: list[Plan]) -> tuple[Illumination, ...]:
        colours = []
        for number, name in enumerate(self.settings.colours):
            point, turn = divmod(number, plans[0].turns)
            place = self.points.point(Index(colour=point)).targets.laid_over(self._home)
            plan = plans[point].at(turn)
            colour = Illumination(
                name=name, optics=plan.optics, laser_mw=plan.laser_mw, filter_slot=place.filter_slot
            )
            colours.append(colour)
        return tuple(colours)

    def _segment(self, point: Point, plan: Plan) -> Segment:
        place = point.targets.laid_over(self._home)
        stage_um = None
        if place.stage_y_um is not None and place.stage_x_um is not None:
            stage_um = (place.stage_y_um, place.stage_x_um)
        return Segment(
            frames=self._frames,
            time_point=point.index.time,
            position=point.index.position,
            z_slice=point.index.z,
            colour=point.index.colour,
            z_um=place.focus_um or 0.0,
            stage_um=stage_um,
            light=plan.segments[0].light,
            due_s=point.due_s,
        )


def _check(microscope: Microscope, settings: Settings, frames: int | None, points: int) -> None:
    check_trigger(microscope, settings)
    if settings.z_slices > 1 and not microscope.accessories.focus:
        raise SettingsError("z_slices asks for a stack, but this rig has no [focus]")
    if settings.alternate_colours:
        if microscope.clock() is None:
            raise SettingsError(
                "alternate_colours needs cameras that a [daq] triggers, and this rig has none"
            )
        check_lasers(microscope.rig, settings)
    if frames is not None and not 1 <= frames <= 10**12:
        raise SettingsError(f"frames must be from 1 to 10^12, not {frames}")
    if points > MOST_POINTS:
        raise SettingsError(
            f"time_points, z_slices and colours make {points} points; "
            f"one recording holds at most {MOST_POINTS}"
        )
    colours = len(settings.colours)
    if colours and len(settings.colour_mw) not in (0, colours):
        raise SettingsError(f"colour_mw needs one power for each of {colours} colours")
