"""The external trigger on an NI card."""

from contextlib import ExitStack

import nidaqmx
from nidaqmx import stream_readers

from drivers.connections import Connections
from drivers.connections import Options as DriverOptions
from drivers.ni_errors import reporting_ni
from drivers.ni_resources import resources_of


class NiTrigger:
    """A counter of the card, counting rising edges on one of its terminals."""

    class Options(DriverOptions):
        """The card's name in NI MAX, a free counter of it, and the terminal that is wired."""

        device: str = "Dev1"
        counter: str = "ctr0"
        terminal: str = "PFI8"

    @staticmethod
    def reserve(options: Options, connections: Connections) -> None:
        """Called before any device opens, so that no output ever drives the trigger's cable."""
        for resource in (options.counter, options.terminal):
            resources_of(connections).claim(options.device, resource, "the [trigger]")

    def __init__(self, options: Options, connections: Connections) -> None:
        self.reserve(options, connections)
        self._device = device = options.device
        self.description = f"{options.terminal} of {device}"
        self.terminal = f"/{device}/{options.terminal}"
        with reporting_ni(device), ExitStack() as task:
            self._task = task.enter_context(nidaqmx.Task())
            channel = self._task.ci_channels.add_ci_count_edges_chan(f"{device}/{options.counter}")
            channel.ci_count_edges_term = self.terminal
            self._task.start()
            self._closing = task.pop_all()
        self._edges_before = 0

    def arm(self) -> None:
        self._edges_before = self.edges()

    def has_fired(self) -> bool:
        return self.edges() != self._edges_before

    def edges(self) -> int:
        with reporting_ni(self._device):
            return stream_readers.CounterReader(self._task.in_stream).read_one_sample_uint32()

    def close(self) -> None:
        with reporting_ni(self._device):
            self._closing.close()
