"""Which field each panel shows. Panels of the same field pan and zoom together."""

from collections.abc import Sequence
from dataclasses import dataclass

from PySide6.QtCore import QPointF, QRectF

from app.gui.viewer.pane import Pane
from app.gui.viewer.panel import ImagePanel


@dataclass(frozen=True)
class Framing:
    """For panes that are linked, of which the first leads."""

    panes: Sequence[Pane]
    is_cutting: bool  # whether they show slices, of which only those of one direction agree

    def fit(self, panel: ImagePanel) -> None:
        """Show all of it, unless it follows the leading pane."""
        leading = self.panes[0].panels
        leaders = [each for each in self._partners(panel) if each in leading]
        if leaders and panel not in leading:
            panel.show_range(leaders[0].view.targetRect())
        elif panel.still:
            panel.fit()
            for each in self._line_up(panel, fits=True):
                for partner in self._partners(each):
                    partner.show_range(each.view.targetRect())

    def follow(self, panel: ImagePanel) -> None:
        """It was moved by hand."""
        for each in self._line_up(panel, fits=False):
            for partner in self._partners(each):
                partner.show_range(each.view.viewRect())

    def _line_up(self, panel: ImagePanel, *, fits: bool) -> list[ImagePanel]:
        """Give three slices one scale, with their shared axes in line. Returns what has moved."""
        slices = next((pane.panels for pane in self.panes if panel in pane.panels), [])
        stills = [each.still for each in slices if each.still and each.still.pixel_um]
        if not (self.is_cutting and len(slices) == len(stills) == 3):
            return [panel]
        middles: dict[str, float] = {}
        for each in sorted(slices, key=lambda each: each is panel):  # the moved one decides
            middle = (each.extent if fits else each.view.viewRect()).center()
            down, right = tuple(stills[slices.index(each)].axes)
            middles |= {down: middle.y(), right: middle.x()}
        um_per_px = panel.view.viewRect().width() / panel.view.width()
        if fits:
            um_per_px = max(map(_fitting_um_per_px, slices))
        for each, still in zip(slices, stills, strict=True):
            down, right = tuple(still.axes)
            seen = QRectF(0, 0, um_per_px * each.view.width(), um_per_px * each.view.height())
            seen.moveCenter(QPointF(middles[right], middles[down]))
            each.show_range(seen)
        return slices

    def _partners(self, panel: ImagePanel) -> list[ImagePanel]:
        own = next((pane for pane in self.panes if panel in pane.panels), None)
        if own is None:
            return []
        partners = []
        for pane in self.panes:
            for number, other in enumerate(pane.panels):
                if self.is_cutting:
                    is_alike = number == own.panels.index(panel)
                else:
                    is_alike = pane is not own or other.extent == panel.extent
                if is_alike and other is not panel and other.still and other.unit == panel.unit:
                    partners.append(other)
        return partners


def _fitting_um_per_px(panel: ImagePanel) -> float:
    extent, view = panel.extent, panel.view
    return max(extent.width() / view.width(), extent.height() / view.height())
