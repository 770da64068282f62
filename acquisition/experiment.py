"""Z-stacks, time-lapses and colour sequences, as points that the microscope takes one by one."""

from collections.abc import Iterator

from acquisition.accessories import NO_SHIFT, SHIFTED, STAGE, Positions, Shift
from acquisition.alternation import check_lasers
from acquisition.continuing import Continuation
from acquisition.errors import SettingsError
from acquisition.microscope import Microscope, Sequencer
from acquisition.moving import Mover
from acquisition.plan import Extent, Illumination, Plan, Segment
from acquisition.points import Index, Point, Schedule
from acquisition.settings import MOST_POINTS, Settings
from acquisition.signals.playing import signals_of
from acquisition.sites import Site, sites_of
from acquisition.triggering import check_trigger, trials_of


class Experiment:
    """Settings, checked against a microscope and laid out as its points. Nothing has moved yet.

    `frames` are taken at each point, and of each colour if two alternate there. With None, a single
    point lasts until Stop.
    """

    def __init__(
        self,
        microscope: Microscope,
        settings: Settings,
        frames: int | None,
        continuation: Continuation | None = None,
    ) -> None:
        _check(microscope, settings, frames)
        self._continuation = continuation
        self._microscope = microscope
        self._accessories = accessories = microscope.accessories
        self.settings = settings
        if frames is None and settings.points > 1:
            frames = 1
        self.frames = None if frames is None else frames * len(settings.turns())  # triggers
        self.lasers = microscope.lasers
        awaits_edge = settings.wait_for_trigger or settings.trigger_each_trial
        self.trigger = accessories.trigger if awaits_edge else None

        found = accessories.positions()
        asked = settings.laid_over(Positions())
        if accessories.focus and found.focus_um is None:
            asked = asked.laid_over(Positions(focus_um=0.0))  # a piezo that has had no voltage yet
        accessories.check(asked)
        self.home = asked.laid_over(found)
        self._own_slots = [microscope.rig.colours[name].filter_slot for name in settings.colours]
        self._prepared: tuple[tuple[Settings, int | None], Sequencer] | None = None

        slots = self._slots_of_points()
        tried = self._try_colours(settings, len(slots))
        self.lit_lasers = {name for sequencer in tried for name in sequencer.lit_lasers}
        self._plans = [sequencer.plan for sequencer in tried]
        field = self._plans[0].geometry.field
        sites = sites_of(settings, self.home, field)
        self.sites = [Site(name, own.laid_over(asked)) for name, own in sites]
        self.points = Schedule(
            time_points=settings.time_points,
            # A trial is due at no set time: its interval counts from the edge before.
            interval_s=0.0 if settings.trigger_each_trial else settings.interval_s,
            positions=tuple(site.targets for site in self.sites),
            z_slices=settings.slices,
            z_step_um=settings.z_step_um,
            filter_slots=slots,
            order=settings.order,
        )
        self._stepped = self._stepped_settings()
        present = self.home.given().keys() & set(SHIFTED)
        self.mover = Mover(accessories, self.home, free=present - self._stepped)
        first_point = continuation.first_point if continuation else 0
        self.numbers = range(first_point, self.points.count)  # of the points to be taken
        self.first_shifts = continuation.shifts if continuation else {}
        self._check_points()

        # The first point is prepared last, so the devices are left set for it.
        first = self.points.numbered(self.numbers.start)
        self.first_sequencer = self._prepare(self._settings_at(first), self.frames)
        self.signals = signals_of(microscope.clock(), microscope.rig, settings, self._plans[0])
        self.trials = trials_of(microscope, settings, self._plans, self.lit_lasers)
        self.plan = self._plan_all(first)
        if continuation:
            continuation.check_goes_on_with(self.plan)

    @property
    def may_break(self) -> bool:
        """Whether a point can stop between frames and go on, which would upset timed stimuli."""
        return not (self.settings.stimuli or self.trials)

    def sequencer(self, point: Point, frames_before: int = 0) -> Sequencer:
        """Configure the microscope for that point, or for what is left of it."""
        frames = None if self.frames is None else self.frames - frames_before
        return self._prepare_to_play(self._settings_at(point), frames)

    def prepare_look(
        self, index: Index, centre: Positions, shift: Shift
    ) -> tuple[Sequencer, Segment] | None:
        """Move to take one frame in the first colour. None if a device cannot go there."""
        slot = Positions(filter_slot=self.points.filter_slots[0])
        targets = slot.laid_over(self.shifted(centre, shift))
        point = Point(index._replace(z=0, colour=0), targets, opens_time_point=False)
        try:
            self.check_targets(targets)
        except SettingsError:
            return None
        sequencer = self._prepare_to_play(self._settings_at(point).turns()[0], 1)
        return sequencer, self.segment(point, self.mover.visit(targets), sequencer.plan)

    def change_powers(self, settings: Settings) -> None:
        """Go on with these, which differ only in their powers, or refuse them."""
        _check(self._microscope, settings, self.frames)
        tried = self._try_colours(settings, self.points.shape.colour)
        lit_lasers = {name for sequencer in tried for name in sequencer.lit_lasers}
        trials_of(self._microscope, settings, [each.plan for each in tried], lit_lasers)
        self.settings = settings

    def shifted(self, targets: Positions, shift: Shift) -> Positions:
        return targets.shifted(shift, self.home)

    def check_targets(self, targets: Positions) -> None:
        self._accessories.check(targets)

    def check_reach(self, position: int, shift: Shift = NO_SHIFT) -> None:
        """Refuse a position's stack, if the devices cannot reach it with that shift."""
        try:
            for targets in self.points.stack_ends(position):
                self.check_targets(self.shifted(targets, shift))
        except SettingsError as error:
            if name := self.sites[position].name:
                raise SettingsError(f"position '{name}': {error}") from None
            raise

    def move_back(self, shift: Shift, *, has_failed: bool) -> None:
        """Undo the experiment's own steps, so that the next one starts where this one did."""
        stepped = self._stepped
        if has_failed and stepped & STAGE:
            # The stage may have hit something, and that focus suits another place.
            stepped = stepped - set(SHIFTED)
        self.mover.move_back(self.shifted(self.home, shift), stepped)

    def segment(self, point: Point, place: Positions, plan: Plan) -> Segment:
        """Of a point whose devices are at that place, and were prepared with that plan."""
        stage_um = None
        if place.stage_y_um is not None and place.stage_x_um is not None:
            stage_um = (place.stage_y_um, place.stage_x_um)
        return Segment(
            frames=self.frames,
            time_point=point.index.time,
            position=point.index.position,
            z_slice=point.index.z,
            colour=point.index.colour,
            z_um=place.focus_um or 0.0,
            stage_um=stage_um,
            light=plan.point.light,
            due_s=point.due_s,
        )

    def planned_segments(self) -> Iterator[Segment]:
        return map(self._planned_segment, self.points)

    def _planned_segment(self, point: Point) -> Segment:
        place = point.targets.laid_over(self.home)
        return self.segment(point, place, self._plans[point.index.colour])

    @property
    def _wheel_steps(self) -> bool:
        return any(slot is not None for slot in self._own_slots)

    def _filter_slots(self) -> tuple[int | None, ...]:
        """A colour with no filter of its own takes the one that the experiment starts with."""
        if not self._wheel_steps:
            return (None,) * max(len(self._own_slots), 1)
        return tuple(self.home.filter_slot if own is None else own for own in self._own_slots)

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

    def _stepped_settings(self) -> set[str]:
        """Those that the points change, and that go back afterwards."""
        home = self.home.given().items()
        stepped = {name for site in self.sites for name, _ in site.targets.given().items() - home}
        if stepped & STAGE:
            stepped |= STAGE
        if self.settings.steps_focus:
            stepped.add("focus_um")
        if self._wheel_steps and None in self._own_slots:
            stepped.add("filter_slot")
        return stepped

    def _check_points(self) -> None:
        for position in range(len(self.sites)):
            of_all, own = (self.first_shifts.get(key, NO_SHIFT) for key in (None, position))
            self.check_reach(position, of_all.plus(own))
        for colour in range(self.points.shape.colour):
            self.check_targets(self.points.targets(Index(colour=colour)))

    def _try_colours(self, settings: Settings, count: int) -> list[Sequencer]:
        """The first is tried last, so that the devices need not be prepared for it again."""
        focus_um = self.home.focus_um or 0.0
        last_first = (settings.at_point(focus_um, colour) for colour in reversed(range(count)))
        return [self._prepare(each, self.frames) for each in last_first][::-1]

    def _settings_at(self, point: Point) -> Settings:
        focus_um = point.targets.laid_over(self.home).focus_um
        return self.settings.at_point(focus_um or 0.0, point.index.colour)

    def _prepare(self, settings: Settings, frames: int | None) -> Sequencer:
        if self._prepared and self._prepared[0] == (settings, frames):
            return self._prepared[1]
        self._prepared = None
        sequencer = self._microscope.prepare(settings, frames)
        if settings.alternate_colours and not sequencer.plan.alternates:
            raise SettingsError("alternate_colours is not supported by this kind of microscope")
        self._prepared = ((settings, frames), sequencer)
        return sequencer

    def _prepare_to_play(self, settings: Settings, frames: int | None) -> Sequencer:
        """A sequencer is played only once."""
        sequencer = self._prepare(settings, frames)
        self._prepared = None
        return sequencer

    def _plan_all(self, first: Point) -> Plan:
        """The plan of all the points, from that of one point in each colour."""
        archived = self.settings.archived() | self.home.given()
        if self._wheel_steps and None not in self._own_slots:
            archived["filter_slot"] = self._own_slots[0]
        points = self.points
        extent = Extent(points=len(self.numbers), shape=points.shape, interval_s=points.interval_s)
        whole: dict[str, object] = {
            "point": self._planned_segment(first),
            "extent": extent,
            "continues": self._continuation and self._continuation.earlier,
            "colours": self._colours(),
            "settings": archived,
        }
        if self.signals:
            whole["signals"] = self.signals.plan
        return self._plans[0].model_copy(update=whole)

    def _colours(self) -> tuple[Illumination, ...]:
        colours = []
        for number, name in enumerate(self.settings.colours):
            point, turn = divmod(number, self._plans[0].turns)
            place = self.points.targets(Index(colour=point)).laid_over(self.home)
            plan = self._plans[point].at(turn)
            colour = Illumination(
                name=name, optics=plan.optics, laser_mw=plan.laser_mw, filter_slot=place.filter_slot
            )
            colours.append(colour)
        return tuple(colours)


def _check(microscope: Microscope, settings: Settings, frames: int | None) -> None:
    check_trigger(microscope, settings)
    for name, is_set in ("z_slices", settings.z_slices > 1), ("hold_focus", settings.hold_focus):
        if is_set and not microscope.accessories.focus:
            raise SettingsError(f"{name} has to move the focus, but this rig has no [focus]")
    if settings.hold_position and not microscope.accessories.stage:
        raise SettingsError("hold_position has to move the sample, but this rig has no [stage]")
    if settings.alternate_colours:
        if microscope.clock() is None:
            raise SettingsError(
                "alternate_colours needs cameras that a [daq] triggers, and this rig has none"
            )
        check_lasers(microscope.rig, settings)
    if frames is not None and not 1 <= frames <= 10**12:
        raise SettingsError(f"frames must be from 1 to 10^12, not {frames}")
    if settings.points > MOST_POINTS:
        raise SettingsError(
            f"time_points, positions, z_slices and colours make {settings.points} points; "
            f"one recording holds at most {MOST_POINTS}"
        )
    colours = len(settings.colours)
    if colours and len(settings.colour_mw) not in (0, colours):
        raise SettingsError(f"colour_mw needs one power for each of {colours} colours")
