"""The Map dock: its tools, and what they do to the stage and to the list of positions."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QButtonGroup, QWidget

from acquisition.errors import SettingsError
from acquisition.listed_positions import MOST_SITES
from app.gui.controller import Controller
from app.gui.live.positions.following import MapFollower
from app.gui.live.positions.view import MapView, Tool
from app.gui.live.setup import Setup
from app.gui.mode import Mode
from app.gui.widgets import MessageLabel, button, column, narrow, row
from app.viewing.slide.area import Area, Pair
from app.viewing.slide.listing import mosaic_over, stage_to_show

_TIPS = {
    Tool.SELECT: "A click selects a position, and moves nothing. With Ctrl it selects several.",
    Tool.GO: "A click sends the stage there: in Live at once, and otherwise at the next start. "
    "A drag only pans.",
    Tool.MARK: "A click adds that place to the list of positions.",
    Tool.MOSAIC: "Drag out a rectangle, to list a position whose tiles cover it. "
    "The right button pans.",
}
_REACH_PX = 6  # of a click, to a position


class MapPanel(QWidget):
    """While the settings are locked, it only shows."""

    def __init__(self, controller: Controller, setup: Setup, message: MessageLabel) -> None:
        super().__init__()
        self._controller = controller
        self._setup = setup
        self._list = setup.positions
        self._message = message
        self.view = MapView()
        self.follower = MapFollower(self.view, controller, setup)
        self.tools = {tool: button(tool.value, tip) for tool, tip in _TIPS.items()}
        group = QButtonGroup(self)
        for tool, choice in self.tools.items():
            choice.setCheckable(True)
            choice.clicked.connect(lambda *_, tool=tool: self._choose(tool))
            group.addButton(choice)
        self.add_here = button("Add here", self._list.add_here.toolTip(), self._list.add_here.click)
        self.remove = button(
            "Remove", "Removes the selected positions. (Delete)", self._list.remove_selected
        )
        self.fit = button(
            "Fit", "Shows everything. The wheel zooms, and a drag pans.", self.view.fit
        )
        self.clear = button(
            "Clear", "Forgets the pictures, and keeps the list.", self.follower.clear
        )
        actions = (self.add_here, self.remove, self.fit, self.clear)
        for each in (*self.tools.values(), *actions):
            narrow(each).setFocusPolicy(Qt.FocusPolicy.NoFocus)
        layout = column(row(*self.tools.values()), self.view, row(*actions))
        layout.setContentsMargins(4, 0, 4, 2)
        layout.setSpacing(3)
        self.setLayout(layout)

        self.view.clicked.connect(self._take_click)
        self.view.dragged_out.connect(self._add_mosaic)
        self.view.delete_pressed.connect(self.remove.click)
        self._list.selection_changed.connect(self._follow_selection)
        self._list.sent.connect(self._tell_of_waiting_move)
        controller.mode_changed.connect(self._follow_mode)
        self._follow_mode()

    @property
    def _may_act(self) -> bool:
        mode = self._controller.mode
        return mode is not Mode.NO_RIG and not mode.locks_settings

    def _choose(self, tool: Tool) -> None:
        self.tools[tool].setChecked(True)
        self.view.set_tool(tool)

    def _follow_mode(self) -> None:
        if not self._may_act:  # so that none is found armed in the morning
            self._choose(Tool.SELECT)
        for tool in (Tool.GO, Tool.MARK, Tool.MOSAIC):
            self.tools[tool].setEnabled(self._may_act)
        self.add_here.setEnabled(self._may_act)
        self._follow_selection()

    def _follow_selection(self) -> None:
        selected = self._list.selected_rows()
        self.remove.setEnabled(self._may_act and bool(selected))
        self.view.marks.selected = selected
        self.view.update()

    def _take_click(self, place_um: Pair, adds: bool) -> None:
        stage = stage_to_show(place_um, self.follower.field)
        if self.view.tool is Tool.GO:
            self._list.go(stage)
        elif self.view.tool is Tool.MARK:
            self._list.add("Pos", stage)
        elif self.follower.is_current:  # or the click could select another row's position
            self._select_at(place_um, adds)

    def _select_at(self, place_um: Pair, adds: bool) -> None:
        reach_um = _REACH_PX * self.view.framing.um_per_px
        found = self.view.marks.route.position_at(place_um, reach_um)
        kept = set(self._list.selected_rows()) if adds else set()
        self._list.select(kept if found is None else kept ^ {found})

    def _add_mosaic(self, area: Area) -> None:
        try:
            values = mosaic_over(area, self.follower.field, self._setup.values()["tile_overlap"])
        except SettingsError as refusal:
            self._message.say(str(refusal), warn=True)
            return
        tiles = f"{values['tiles_x']} by {values['tiles_y']} tiles"
        if values["tiles_x"] * values["tiles_y"] > MOST_SITES:
            limit = f"one recording holds at most {MOST_SITES}"
            self._message.say(f"That mosaic would take {tiles}, and {limit}.", warn=True)
        else:
            self._message.say(f"The mosaic has {tiles}. Record takes it.")
            self._list.add("Mosaic", values)

    def _tell_of_waiting_move(self) -> None:
        if self._controller.mode is not Mode.LIVE:
            self._message.say("Nothing has moved yet. The next Live or Snap goes there.")
