"""What makes a kind of microscope, and the kinds that there are."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from acquisition.errors import SettingsError
from acquisition.geometry import Geometry
from acquisition.microscope import Microscope
from acquisition.plan import Plan
from acquisition.preview import MakePreview, Onlooker, Preview
from acquisition.rig import Rig
from acquisition.ring import Ring
from acquisition.validation import suggestion
from app.analysis import ANALYSES, LiveAnalysis, PiecewiseAnalysis
from app.registry import Lazy, Registry

if TYPE_CHECKING:
    from app.focusing import MakeGauge
    from app.gui.live.panel import Panel
    from app.instrument.self_test.dark_run import DarkRun, Step
    from app.live.holding.sight import Sight
    from app.rigs.devices import OpenDevices
    from app.rigs.simulated import Simulator
    from app.tuning import Tune


@dataclass(frozen=True, kw_only=True)
class Kind:
    """All that is particular to one kind of microscope. The rest of Photonloom is shared.

    What is slow to import is lazy, since opening a file needs only the geometry.
    """

    name: str  # as a rig file's `microscope` gives it
    rig: type[Rig]  # its tables, and through `settings` its form in the window
    geometry: type[Geometry]  # the shape of its data, and how recordings hold it
    rig_files: Path  # a folder with its simulated rigs, and its template as NAME.toml
    assemble: Lazy[Callable[[Any, "OpenDevices"], Microscope]]  # given its own sort of rig
    simulator: Lazy[type["Simulator"]]
    self_test: Lazy[Callable[[Any, "DarkRun"], Iterator["Step"]]]  # given its own microscope
    preview: Lazy[Callable[[Plan, Mapping[str, Ring], Onlooker], Preview]]  # makes its frames
    analyses: tuple[LiveAnalysis, ...]  # they make its live picture, and always run in the window
    result_job: str | None = None  # makes its recordings into the result that `record` can save
    # Its part of the window. Without one, what its analyses return is shown in a grid.
    panel: Lazy[type["Panel"]] | None = None
    # Writes the text of a rig file from another program's configuration, for `init --from`.
    # It is given that file, and the place where the rig file will be.
    rig_from: Lazy[Callable[[Path, Path], str]] | None = None
    # Given the rig's file, says in a clause why a saved calibration cannot be that rig's.
    calibration_misfit: Lazy[Callable[[Any], str | None]] | None = None
    # Given a plan and `holds_focus`, says how its frames are judged when a run holds its specimen.
    sight: Lazy[Callable[..., "Sight"]] | None = None
    tuning: Lazy["Tune"] | None = None  # finds the best timing of its galvos
    focus_gauge: Lazy["MakeGauge"] | None = None  # tells autofocus how well a frame is focused

    @property
    def piecewise_analyses(self) -> list[str]:
        return [each.name for each in self.analyses if isinstance(each, PiecewiseAnalysis)]

    def misfit_in(self, rig_file: Any) -> str | None:
        """A rig with such a calibration still opens and records."""
        return self.calibration_misfit.load()(rig_file) if self.calibration_misfit else None

    def load_tuning(self) -> "Tune":
        if self.tuning is None:
            raise SettingsError(
                f"a rig with microscope = '{self.name}' has no rescan galvos to tune"
            )
        return self.tuning.load()

    def preview_into(self, onlooker: Onlooker) -> MakePreview:
        """For a run that is to pass its frames to `onlooker`."""
        gather = self.preview.load()
        return lambda plan, rings: gather(plan, rings, onlooker)

    def analysis_named(self, name: str) -> LiveAnalysis:
        """One of its own or a further one, or a SettingsError that says what there is."""
        name = name.lower()
        own = {analysis.name: analysis for analysis in self.analyses}
        if name in own:
            return own[name]
        if name not in ANALYSES:
            hint = suggestion(name, [*own, *ANALYSES])
            raise SettingsError(f"there is no live analysis '{name}'; {hint}")
        analysis = ANALYSES[name]
        if not analysis.is_for(self.name):
            kinds = " or ".join(analysis.kinds)
            raise SettingsError(f"the live analysis '{name}' is for {kinds}, not for {self.name}")
        return replace(analysis, name=name)


KINDS = Registry(
    "kind of microscope",
    "kinds",
    Kind,
    {
        "cameras": "app.kinds.cameras.kind:CAMERAS",
        "ism": "app.kinds.ism.kind:ISM",
        "transim": "app.kinds.transim.kind:TRANSIM",
    },
)


def geometry_of(kind: str) -> type[Geometry]:
    return KINDS[kind].geometry
