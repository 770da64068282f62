"""The manual, read from the pages that come with the program, so it needs no network."""

import re
from importlib import metadata
from pathlib import Path

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices, QImageReader, QTextBlock, QTextCursor, QTextTable
from PySide6.QtWidgets import QDialog, QLineEdit, QListWidget, QTextBrowser, QWidget

from app.gui.widgets import button, column, row, with_hint

FIRST_PAGE = "microscopes.md"
_CONTENTS_WIDTH_PX = 250
_WIDEST_PICTURE_PX = 640
_CELL_PADDING_PX = 4


def manual_folder() -> Path | None:
    """`docs` in a checkout, or wherever the installer put the wheel's copy."""
    in_checkout = Path(__file__).parents[3] / "docs"
    if (in_checkout / FIRST_PAGE).is_file():
        return in_checkout
    for file in metadata.files("photonloom") or ():
        if file.name == FIRST_PAGE and Path(file.locate()).is_file():
            return Path(file.locate()).resolve().parent
    return None


def _place_in_contents(page: Path) -> tuple[bool, bool, str]:
    """The tutorials come straight after the first page."""
    return page.name != FIRST_PAGE, not page.name.startswith("first-"), page.name


def _anchor_of(heading: str) -> str:
    """As links in Markdown name it."""
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


class Manual(QDialog):
    """The pages' titles, which a search narrows down, beside the page that is being read."""

    def __init__(self, folder: Path, parent: QWidget | None) -> None:
        super().__init__(parent)
        self.setWindowTitle("Photonloom manual")
        self.resize(960, 560)
        self._folder = folder
        paths = sorted(folder.glob("*.md"), key=_place_in_contents)
        self._texts = {path.name: path.read_text(encoding="utf-8") for path in paths}
        self._visited: list[str] = []
        self.search = with_hint(QLineEdit(clearButtonEnabled=True), "search; Enter finds the next")
        self.contents = QListWidget()
        self.contents.setWordWrap(True)
        self.contents.setSpacing(2)
        for text in self._texts.values():
            title, _, _ = text.partition("\n")
            self.contents.addItem(title.lstrip("# "))
        self.back = button("Back", "To the page before.", self._go_back)
        self.back.setAutoDefault(False)  # Enter belongs to the search
        self.page = QTextBrowser(openLinks=False)
        self.page.setSearchPaths([str(folder)])
        self.page.document().setDocumentMargin(14)
        side = QWidget()
        side.setFixedWidth(_CONTENTS_WIDTH_PX)
        side.setLayout(column(self.search, self.contents, self.back))
        layout = row(side, self.page)
        layout.setContentsMargins(8, 8, 8, 8)
        self.setLayout(layout)

        self.contents.currentRowChanged.connect(self._show_page)
        self.page.anchorClicked.connect(self.follow)
        self.search.textChanged.connect(self._narrow_down)
        self.search.returnPressed.connect(self._find_next)
        self.contents.setCurrentRow(0)

    def follow(self, link: QUrl) -> None:
        name = link.path() or self._visited[-1]
        if not link.isRelative():
            QDesktopServices.openUrl(link)
        elif name in self._texts:
            self.search.clear()
            self.contents.setCurrentRow(list(self._texts).index(name))
            self._scroll_to(link.fragment())

    def _show_page(self, place: int) -> None:
        if place < 0:
            return
        name = list(self._texts)[place]
        self._visited.append(name)
        self.back.setEnabled(len(self._visited) > 1)
        self.page.setMarkdown(self._texts[name])
        self._tidy_page()
        self.page.moveCursor(QTextCursor.MoveOperation.Start)
        self._find_next()

    def _go_back(self) -> None:
        *self._visited, before, _ = self._visited
        self.follow(QUrl(before))

    def _narrow_down(self, words: str) -> None:
        has_words = [words.lower() in text.lower() for text in self._texts.values()]
        for place, is_wanted in enumerate(has_words):
            self.contents.setRowHidden(place, not is_wanted)
        if any(has_words) and not has_words[self.contents.currentRow()]:
            self.contents.setCurrentRow(has_words.index(True))
        elif words:
            self.page.moveCursor(QTextCursor.MoveOperation.Start)
            self._find_next()

    def _find_next(self) -> None:
        words = self.search.text()
        if words and not self.page.find(words):
            self.page.moveCursor(QTextCursor.MoveOperation.Start)
            self.page.find(words)

    def _blocks(self) -> list[QTextBlock]:
        document = self.page.document()
        return [document.findBlockByNumber(number) for number in range(document.blockCount())]

    def _scroll_to(self, anchor: str) -> None:
        for block in self._blocks():
            if block.blockFormat().headingLevel() and _anchor_of(block.text()) == anchor:
                self.page.moveCursor(QTextCursor.MoveOperation.End)  # so it comes to the top
                self.page.setTextCursor(QTextCursor(block))
                return

    def _tidy_page(self) -> None:
        """Qt sets headings and tables tightly, and lets pictures and code overrun the page."""
        for frame in self.page.document().rootFrame().childFrames():
            if isinstance(frame, QTextTable):
                look = frame.format()
                look.setCellPadding(_CELL_PADDING_PX)
                frame.setFormat(look)
        for block in self._blocks():
            spacing = block.blockFormat()
            if spacing.headingLevel() > 1:
                spacing.setTopMargin(16)
            spacing.setNonBreakableLines(False)
            QTextCursor(block).setBlockFormat(spacing)
            for run in block.textFormats():
                if run.format.isImageFormat():
                    self._fit_picture(block.position() + run.start)

    def _fit_picture(self, position: int) -> None:
        cursor = QTextCursor(self.page.document())
        cursor.setPosition(position)
        cursor.setPosition(position + 1, QTextCursor.MoveMode.KeepAnchor)
        picture = cursor.charFormat().toImageFormat()
        width_px = QImageReader(str(self._folder / picture.name())).size().width()
        picture.setWidth(min(width_px, _WIDEST_PICTURE_PX))
        cursor.setCharFormat(picture)
