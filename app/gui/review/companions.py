"""Bringing the CSV files and the picture beside a curated result up to date."""

from pathlib import Path

from PySide6.QtCore import QObject, QTimer, Signal

from app.jobs.process import COMPANIONS, JobEnded, JobProcess, JobProgress, Order

_PAUSE_MS = 3000  # after a save, in which no other decision has come
_POLL_MS = 100


class Companions(QObject):
    """That is minutes of work for a long result, so it is done in a process of its own."""

    progressed = Signal(object, float)  # the path of a result, and the share that is done
    failed = Signal(str)
    caught_up = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.outdated: list[Path] = []  # the results, of which the first may be under way
        self._process: JobProcess | None = None
        self._soon = QTimer(self, interval=_PAUSE_MS, singleShot=True)
        self._polling = QTimer(self, interval=_POLL_MS)
        self._soon.timeout.connect(self.hurry)
        self._polling.timeout.connect(self._poll)

    def update(self, result: Path) -> None:
        """It has just been saved."""
        self.put_off(result)
        if result not in self.outdated:
            self.outdated.append(result)
            self._soon.start()

    def put_off(self, result: Path) -> None:
        """It is changing again."""
        if result in self.outdated:
            if result == self.outdated[0]:
                self._stop()
            self._soon.start()

    def hurry(self) -> None:
        self._soon.stop()
        if self.outdated and self._process is None:
            result = self.outdated[0]
            self._process = JobProcess(Order(COMPANIONS, [result], result, {}))
            self._process.begin()
            self._polling.start()

    def shut_down(self) -> None:
        self._soon.stop()
        self._stop()
        self.outdated.clear()

    def _stop(self) -> None:
        self._polling.stop()
        if self._process:
            self._process.cancel()
            self._process = None

    def _poll(self) -> None:
        news = self._process.poll() if self._process else None
        if isinstance(news, JobProgress):
            self.progressed.emit(self.outdated[0], news.share)
        elif isinstance(news, JobEnded):
            self._stop()
            result = self.outdated.pop(0)
            if not news.succeeded:
                self.failed.emit(f"The decisions are saved in {result.name}. {news.message}")
            self.hurry()
            if not self.outdated:
                self.caught_up.emit()
