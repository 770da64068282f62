import pytest

from drivers.contracts import EdgeStartContract
from simulators.accessories import SimulatedTrigger
from simulators.daq import SimulatedDaq


class TestSimulatedCard(EdgeStartContract):
    @pytest.fixture
    def bench(self, instrument):
        bench = instrument("transim").bench
        bench.trigger_cable.is_scripted = True
        return bench

    @pytest.fixture
    def daq(self, bench):
        return SimulatedDaq(bench)

    @pytest.fixture
    def trigger(self, bench):
        return SimulatedTrigger(bench)

    @pytest.fixture
    def send_pulse(self, bench):
        return bench.trigger_cable.send


class TestNiCard(EdgeStartContract):
    @pytest.fixture
    def card(self, instrument):
        return instrument("transim").card

    @pytest.fixture
    def daq(self, card, connect):
        return connect("daq", driver="ni-daqmx")

    @pytest.fixture
    def trigger(self, card, connect):
        return connect("trigger", driver="ni-daqmx")

    @pytest.fixture
    def send_pulse(self, card):
        return lambda: card.send_edge("/Dev1/PFI8")
