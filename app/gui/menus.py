"""The menus, and with them every shortcut."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Qt, QUrl
from PySide6.QtGui import QAction, QDesktopServices
from PySide6.QtWidgets import QDialog, QMenu, QPushButton

from app.gui.continuer import Continuer
from app.gui.help.about import about_box
from app.gui.help.manual import Manual, manual_folder
from app.gui.help.shortcuts import ShortcutList
from app.gui.mode import Mode
from app.gui.widgets import plain_mnemonic
from app.log import log_path

if TYPE_CHECKING:
    from app.gui.window import MainWindow


def add_action(menu: QMenu, text: str, act: Callable[[], object], keys: str = "") -> QAction:
    action = QAction(text, menu)
    action.setShortcut(keys)
    action.setAutoRepeat(False)  # a held key must not snap, or record, again and again
    action.triggered.connect(lambda: act())
    menu.addAction(action)
    return action


class Menus(QObject):
    """An action that is added to any of them appears in the list of shortcuts too."""

    def __init__(self, window: "MainWindow") -> None:
        super().__init__(window)
        self._window = window
        self._twins: dict[QAction, QPushButton] = {}  # each action does as its button does
        self._dialogs: dict[str, QDialog] = {}
        bar = window.menuBar()
        bar.setNativeMenuBar(False)  # a system's own would keep Esc, and has no corner
        bar.setCornerWidget(window.controls.rig_row)
        self.file = bar.addMenu("&File")
        self.microscope = bar.addMenu("&Microscope")
        self.view = bar.addMenu("&View")
        self.help = bar.addMenu("&Help")
        self._fill_file()
        self._fill_microscope()
        self._fill_view()
        self._fill_help()
        window.controller.mode_changed.connect(self._follow_mode)
        window.controls.pausable_changed.connect(self._follow_buttons)
        self._follow_mode(window.controller.mode)

    def _fill_file(self) -> None:
        window = self._window
        add_action(self.file, "&Open…", window.ask_open, "Ctrl+O")
        add_action(self.file, "Open a &folder…", window.ask_folder, "Ctrl+Shift+O")
        self.recent_files = self.file.addMenu("Open &recent")
        self.recent_files.aboutToShow.connect(self._list_recent_files)
        self.file.addSeparator()
        self.continuer = Continuer(window, window.controller, window.setup, window.message)
        self.continuer.started.connect(window.show_live)
        self._continue = add_action(self.file, "Con&tinue a recording…", self.continuer.ask)
        self.file.addSeparator()
        self.file.addActions([window.inspector.keys.figure, window.inspector.keys.copy])
        self.file.addSeparator()
        add_action(self.file, "&Quit", window.close, "Ctrl+Q")

    def _fill_microscope(self) -> None:
        menu = self.microscope
        controls = self._window.controls
        setup = self._window.setup
        self._add_twin("&Live", controls.live, "F5")
        self._add_twin("S&nap", controls.snap, "F6")
        self._add_twin("&Record", controls.record, "F7")
        self._add_twin("&Pause or resume", controls.pause, "F8")
        self._add_twin("&Autofocus", setup.autofocus, "F9")
        self._add_twin("&Mark", controls.mark, "F2")
        # Esc is no shortcut, which would work only in this window; the StopGuard hears it.
        self._add_twin("&Stop, lasers off\tEsc", controls.stop)
        menu.addSeparator()
        self._open_rig = add_action(menu, "&Open a rig file…", controls.ask_rig)
        self.recent_rigs = menu.addMenu("Recent ri&gs")
        self.recent_rigs.aboutToShow.connect(self._list_recent_rigs)
        self._add_twin("&Check the rig", controls.check)
        menu.addSeparator()
        self._of_settings = [
            add_action(menu, "Sa&ve the settings…", setup.saved.ask_save, "Ctrl+S"),
            add_action(menu, "Loa&d settings…", setup.saved.ask_load),
            add_action(menu, "Rese&t the settings", setup.reset),
        ]

    def _fill_view(self) -> None:
        window = self._window
        docks = window.docks
        add_action(self.view, "&Live view", window.show_live, "Ctrl+1")
        add_action(self.view, "&Review", window.show_review, "Ctrl+2")
        self.view.addSeparator()
        for number, title in enumerate(docks, start=3):
            add_action(self.view, title, partial(docks.bring_up, title), f"Ctrl+{number}")
        images_only = add_action(self.view, "&Images only", docks.toggle_all, "F11")
        images_only.setCheckable(True)
        docks.put_away.connect(images_only.setChecked)
        add_action(self.view, "Reset the la&yout", docks.reset)
        self.view.addSeparator()
        keys = window.inspector.keys
        self.view.addActions([keys.fit, keys.auto, *keys.of_the_picture])
        self.view.addSeparator()
        self.view.addMenu("&Neurons").addActions(window.review.curating.keys.all)

    def _fill_help(self) -> None:
        window = self._window
        shortcuts = partial(ShortcutList, window.menuBar(), window)
        add_action(self.help, "&Manual", self._show_manual, "F1")
        add_action(self.help, "&Shortcuts", partial(self._show, "keys", shortcuts), "Ctrl+K")
        add_action(self.help, "Open the &log", self._open_log)
        about = partial(about_box, window)
        add_action(self.help, "&About Photonloom", partial(self._show, "about", about))

    def _add_twin(self, text: str, button: QPushButton, keys: str = "") -> None:
        self._twins[add_action(self.microscope, text, button.click, keys)] = button

    def _follow_buttons(self) -> None:
        for action, button in self._twins.items():
            action.setEnabled(button.isEnabled())

    def _follow_mode(self, mode: Mode) -> None:
        self._follow_buttons()
        self._continue.setEnabled(mode.may_start)
        for action in (self._open_rig, self.recent_rigs.menuAction()):
            action.setEnabled(not mode.locks_settings)
        for action in self._of_settings:
            action.setEnabled(mode is not Mode.NO_RIG and not mode.locks_settings)

    def _list_recent_files(self) -> None:
        window = self._window
        paths = window.memory.recent_files()
        # A folder is among them only if it opened as one stack or movie.
        openers = {str(path): partial(window.open_files, [path], as_one=True) for path in paths}
        _list_in(self.recent_files, openers)
        if paths:
            self.recent_files.addSeparator()
            add_action(self.recent_files, "Clear this list", window.memory.forget_files)

    def _list_recent_rigs(self) -> None:
        choose = self._window.controls.rig_chosen.emit
        rigs = self._window.memory.recent_rigs()
        _list_in(self.recent_rigs, {rig: partial(choose, rig) for rig in rigs})

    def _show_manual(self) -> None:
        if folder := manual_folder():
            self._show("manual", partial(Manual, folder, self._window))
        else:
            self._window.message.say("The manual is missing from this installation.", warn=True)

    def _open_log(self) -> None:
        if not QDesktopServices.openUrl(QUrl.fromLocalFile(log_path())):
            self._window.message.say(f"No program here opens {log_path()}", warn=True)

    def _show(self, name: str, make: Callable[[], QDialog]) -> None:
        if name not in self._dialogs:
            self._dialogs[name] = make()
            self._dialogs[name].setWindowModality(Qt.WindowModality.NonModal)
        self._dialogs[name].show()
        self._dialogs[name].raise_()
        self._dialogs[name].activateWindow()


def _list_in(menu: QMenu, acts: dict[str, partial[None]]) -> None:
    menu.clear()
    for text, act in acts.items():
        add_action(menu, plain_mnemonic(text), act)
    if not acts:
        menu.addAction("None yet").setEnabled(False)
