"""The panel of a kind that has none of its own."""

from collections.abc import Mapping

from PySide6.QtWidgets import QWidget

from app.gui.live.analysis_form import AnalysisForm
from app.gui.live.panel import CellPicture, Panel, Surroundings
from app.gui.live.result_view import ResultView
from app.gui.widgets import column
from app.kind import Kind
from app.live.reports import Report


class PlainPanel(Panel):
    """Shows what the kind's analyses return in a grid, and their options as forms."""

    view: ResultView

    def __init__(self, kind: Kind, surroundings: Surroundings) -> None:
        super().__init__(kind, surroundings)
        self.view = ResultView(surroundings)
        self.forms = {each.name: AnalysisForm(each, self.message) for each in kind.analyses}
        self.tools = QWidget()
        self.tools.setLayout(column(*self.forms.values()))
        for form in self.forms.values():
            form.changed.connect(self.options_changed)

    def clear(self) -> None:
        self.view.clear()

    def options(self, analysis: str) -> Mapping[str, object]:
        return self.forms[analysis].options

    def cell_picture(self, camera: str) -> CellPicture | None:
        return self.view.cell_picture(camera)

    def show_report(self, report: Report) -> None:
        self.view.show_report(report)
