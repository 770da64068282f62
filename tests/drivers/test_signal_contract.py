"""A DAQ's further outputs and inputs: the contract, and what only the NI driver has to mind."""

import threading
import time

import numpy as np
import pytest
from nidaqmx.errors import DaqError

from drivers.contracts import INPUTS, OUTPUTS, SignalContract
from drivers.daq import Waveforms
from drivers.errors import DeviceError
from drivers.signals import Changes, InputWiring, OutputWiring
from simulators.daq import SimulatedDaq
from simulators.signals import Wiring, cable_from
from tests.support import wait_for

GATE = "port0/line2"
TRIGGER = "port0/line0"
RATE_HZ = 100e3
SAFE_V = {"pfi12": 0, "pfi1": 0, "dev2/ao0": -1}
ON_V = {"pfi12": 5, "pfi1": 5, "dev2/ao0": 3}
LONG = np.array([0, 10**9])
PIEZO = {"driver": "analog", "um_per_volt": 10, "offset_v": 5, "min_v": 0, "max_v": 10}


@pytest.fixture
def parts(instrument):
    parts = instrument("transim")
    parts.card.cables = {INPUTS[name].channel: each.terminal for name, each in OUTPUTS.items()}
    return parts


@pytest.fixture
def open_daq(parts, connect):
    def open_daq(outputs=OUTPUTS, inputs=INPUTS):
        connect.connections.outputs = outputs
        connect.connections.inputs = inputs
        return connect("daq", driver="ni-daqmx", watchdog_s=30)

    return open_daq


class TestCards(SignalContract):
    @pytest.fixture(params=["simulated", "ni-daqmx"])
    def card(self, request, parts, open_daq):
        if request.param == "ni-daqmx":
            return open_daq()
        cables = {name: cable_from(name, output) for name, output in OUTPUTS.items()}
        return SimulatedDaq(parts.bench, Wiring(OUTPUTS, INPUTS, cables))


def pins_v(parts):
    return {pin: parts.card.pin_v(pin) for pin in SAFE_V}


def load(daq, changes, line=GATE, analog_v=None):
    daq.load(Waveforms(RATE_HZ, analog_v or {}, {line: np.ones(100, bool)}), None)
    daq.load_signals(changes, 10e3)


def raise_all(daq, parts, line=GATE):
    changes = {
        "pulses": Changes(LONG, np.array([1.0, 0.0])),
        "level": Changes(LONG, np.array([3.0, -1.0])),
    }
    load(daq, changes, line)
    assert pins_v(parts) == SAFE_V
    daq.start()
    daq.set_output("switch", 1)
    wait_for(lambda: daq.samples_played() and pins_v(parts) == ON_V)


def freeze(monkeypatch):
    monkeypatch.setattr("simulators.standins.daqmx.now_s", lambda: time.perf_counter() + 31)


def refuse(*arguments):
    raise DaqError("The card refuses.", -50103)


@pytest.mark.parametrize("expired", [False, True])
@pytest.mark.parametrize("refuses_writes", [False, True])
def test_connecting_undoes_what_a_killed_program_left(parts, open_daq, expired, refuses_writes):
    parts.card.refuses_writes_when_expired = refuses_writes
    for pin, volts in ON_V.items():
        parts.card.leave_pin(pin, volts)
    parts.card.leave({}, {GATE: True}, expired=expired)
    daq = open_daq()
    assert pins_v(parts) == SAFE_V
    assert daq.description.endswith("digital outputs dropped after 30 s of silence")
    raise_all(daq, parts)


@pytest.mark.parametrize("broken", ["an output", "an input", "the watchdog"])
def test_a_connection_that_fails_still_makes_the_outputs_safe(parts, open_daq, monkeypatch, broken):
    for pin, volts in ON_V.items():
        parts.card.leave_pin(pin, volts)
    parts.card.leave({}, {GATE: True})
    outputs, inputs = OUTPUTS, INPUTS
    if broken == "an output":
        outputs = {"odd": OutputWiring("pfi99"), **OUTPUTS}
    elif broken == "an input":
        inputs = {"odd": InputWiring("ai99")}
    else:
        monkeypatch.setattr(parts.card, "create_watchdog_timer_task_ex", refuse)
    with pytest.raises(DeviceError):
        open_daq(outputs, inputs)
    assert (pins_v(parts), parts.card.line(GATE), parts.card.tasks) == (SAFE_V, False, [])


@pytest.mark.parametrize(
    "call", ["stop_task", "get_watchdog_attribute_bool", "write_digital_u32", "read_analog_f64"]
)
def test_closing_makes_the_outputs_safe_whatever_else_fails(parts, open_daq, monkeypatch, call):
    daq = open_daq()
    raise_all(daq, parts)
    with monkeypatch.context() as broken, pytest.raises(DeviceError, match="The card refuses"):
        broken.setattr(parts.card, call, refuse)
        daq.close()
    assert (pins_v(parts), parts.card.tasks) == (SAFE_V, [])
    daq.close()
    assert (parts.card.line(GATE), parts.card.tasks) == (False, [])
    with pytest.raises(DeviceError, match="its card is closed"):
        daq.set_output("switch", 1)


def test_an_output_that_fails_is_named_and_comes_after_the_gate(parts, open_daq, monkeypatch):
    daq = open_daq()
    raise_all(daq, parts)
    gates = []

    def refuse_late(*arguments):
        gates.append(parts.card.line(GATE))
        refuse()

    with monkeypatch.context() as broken, pytest.raises(DeviceError, match=r"^the output 'pulses'"):
        broken.setattr(parts.card, "write_digital_lines", refuse_late)
        daq.stop()
    assert (set(gates), parts.card.pin_v("dev2/ao0")) == ({False}, -1)
    daq.stop()
    assert pins_v(parts) == SAFE_V


@pytest.mark.parametrize("refuses_writes", [False, True])
@pytest.mark.parametrize(("gates", "deed"), [(1, "closed the laser gate"), (0, "lowered the outp")])
def test_the_watchdog_drops_the_digital_outputs_for_good(
    parts, connect, open_daq, monkeypatch, gates, deed, refuses_writes
):
    parts.card.refuses_writes_when_expired = refuses_writes
    connect.connections.gates = gates
    daq = open_daq()
    raise_all(daq, parts)
    seen_v = []
    control = parts.card.control_watchdog_task
    with monkeypatch.context() as later:
        freeze(later)
        assert pins_v(parts) == SAFE_V | {"dev2/ao0": 3}  # no watchdog reaches an analog output
        with pytest.raises(DeviceError, match=f"watchdog {deed}"):
            daq.samples_played()
        later.setattr(
            parts.card,
            "control_watchdog_task",
            lambda *call: (control(*call), seen_v.append(pins_v(parts))),
        )
        daq.stop()
    assert seen_v == [SAFE_V] == [pins_v(parts)]
    raise_all(daq, parts)


@pytest.mark.parametrize("kind", [("has_watchdog", False), ("guards_only_whole_ports", True)])
def test_a_card_that_cannot_guard_the_outputs_works_and_says_so(parts, open_daq, kind):
    setattr(parts.card, *kind)
    daq = open_daq()
    assert "digital outputs can stay high" in daq.description
    raise_all(daq, parts)
    daq.stop()
    assert pins_v(parts) == SAFE_V


def analog(terminal, counter=None):
    return OutputWiring(terminal, is_analog=True, counter=counter)


@pytest.mark.parametrize(
    ("wired", "message"),
    [
        ([OutputWiring("port0/line7")], "'a': port0 plays the waveforms"),
        ([OutputWiring("pfi16")], "'a': Dev1 has no PFI terminal 'pfi16'"),
        ([OutputWiring("dev2/pfi1")], "'a': Dev1 has no PFI terminal"),
        ([OutputWiring("pfi2", counter="ctr4")], "no counter 'ctr4', only ctr0, ctr1, ctr2, ctr3$"),
        ([OutputWiring("pfi9"), OutputWiring("port2/line1")], "'a' and the output 'b' both use"),
        ([analog("dev3/ao0")], "'a': NI-DAQmx knows no card 'dev3'"),
        ([analog("dev2/ao4")], "'a': dev2 has no analog output 'ao4'"),
        ([analog("dev1/ao0")], "'a': Dev1 is the .daq., so give its terminal as 'ao0'"),
        ([analog("dev2/ao0", "ctr1"), analog("dev2/ao1", "ctr2")], "'b' needs another card"),
        ([analog("dev2/ao0"), analog("dev2/ao1", "ctr2")], "'a' needs another card"),
        ([InputWiring("ai32")], "'a': Dev1 has no analog input 'ai32'"),
        ([InputWiring("ai8")], "'a': ai8 of Dev1 cannot be wired as differential"),
        ([InputWiring("ai0"), InputWiring("ai8", wiring="rse")], "negative side of the input 'a'"),
    ],
)
def test_wiring_that_a_card_cannot_serve_is_named(parts, open_daq, wired, message):
    named = dict(zip("ab", wired, strict=False))
    with pytest.raises(DeviceError, match=message):
        open_daq(*((named, {}) if isinstance(wired[0], OutputWiring) else ({}, named)))
    assert parts.card.tasks == []


@pytest.mark.parametrize(
    ("role", "table", "message"),
    [
        ("trigger", {"driver": "ni-daqmx", "counter": "ctr1"}, r"'pulses' and the .trigger. both"),
        ("trigger", {"driver": "ni-daqmx", "terminal": "PFI1"}, r"'switch' and the .trigger. both"),
        ("focus", {**PIEZO, "output": "Dev2/ao1"}, "piezo on Dev2/ao1 needs another card"),
    ],
)
def test_what_an_output_has_is_refused_to_other_devices(open_daq, connect, role, table, message):
    open_daq()
    with pytest.raises(DeviceError, match=message):
        connect(role, **table)


@pytest.mark.parametrize(
    ("name", "samples", "levels", "message"),
    [
        ("switch", [0, 9], [1, 0], "'switch': it has no counter"),
        ("other", [0, 9], [1, 0], "Dev1 has no output 'other'"),
        ("pulses", [0, 9], [0, 1], "'pulses': .* to 1 and 0 in turn"),
        ("pulses", [0, 1], [1, 0], "'pulses': .* too close"),
        ("pulses", [2**32, 2**33], [1, 0], "'pulses': .* too far apart"),
        ("level", [0, 9], [np.nan, -1], "'level': a level is outside"),
        ("level", [0, 9], [2, -1], "'level': .* join Dev1 and dev2 with an RTSI cable"),
    ],
)
def test_changes_that_a_card_cannot_play_are_named(parts, open_daq, name, samples, levels, message):
    parts.card.has_rtsi_cable = False
    daq = open_daq()
    with pytest.raises(DeviceError, match=message):
        load(daq, {name: Changes(np.array(samples), np.array(levels, float))})
    daq.close()
    assert (pins_v(parts), parts.card.tasks) == (SAFE_V, [])


def test_the_inputs_share_the_converters_rate(open_daq):
    daq = open_daq({}, {f"n{n}": InputWiring(f"ai{n}", wiring="rse") for n in range(11)})
    assert daq.accepted_input_rate_hz(30e3) == 100e6 / 3333
    with pytest.raises(DeviceError, match="these 11 inputs at up to 90909 Hz each"):
        daq.accepted_input_rate_hz(100e3)


def test_an_analog_output_of_the_daq_itself_needs_the_waveforms_to_leave_it_free(parts, open_daq):
    daq = open_daq({"level": analog("ao1", "ctr2")})
    load(daq, {"level": Changes(LONG, np.array([3.0, 0.0]))})
    daq.start()
    wait_for(lambda: parts.card.pin_v("ao1") == 3)
    assert parts.card.pin_v("pfi14") == 0  # which that counter would drive by default
    daq.stop()
    assert parts.card.pin_v("ao1") == 0
    with pytest.raises(DeviceError, match="'level' needs another card"):
        load(daq, {}, analog_v={"ao0": np.zeros(100)})


def test_voltages_are_read_back_beside_the_inputs(parts, open_daq, connect):
    daq = open_daq()
    focus = connect("focus", **PIEZO, output="Dev1/ao3", settle_ms=0, max_slew_v_per_ms=10)
    load(daq, {})
    assert daq.held_v("ao3") == 0
    daq.start()
    focus.move_to(10)
    with pytest.raises(DeviceError, match="ao3 cannot be read back while its inputs are sampled"):
        daq.held_v("ao3")
    daq.stop()
    assert daq.held_v("ao3") == 6
    assert daq.read_inputs().size


def test_inputs_that_were_not_read_in_time_are_an_error(parts, open_daq):
    daq = open_daq()
    raise_all(daq, parts)
    parts.card.skip(45)
    for step in (daq.read_inputs, daq.stop):
        with pytest.raises(DeviceError, match="samples of the inputs were lost"):
            step()
    assert pins_v(parts) == SAFE_V


def test_a_timed_output_is_not_set_on_demand_until_the_stop(parts, open_daq):
    daq = open_daq()
    raise_all(daq, parts)
    with pytest.raises(DeviceError, match="'pulses' is timed"):
        daq.set_output("pulses", 0)
    daq.stop()
    daq.set_output("pulses", 1)
    assert parts.card.pin_v("pfi12") == 5
    daq.set_output("level", 2)
    raise_all(daq, parts)  # which begins at the safe levels


def test_a_line_is_set_from_another_thread_with_no_new_task(parts, open_daq):
    daq = open_daq()
    tasks = list(parts.card.tasks)
    toggling = threading.Thread(
        target=lambda: [daq.set_output("switch", n % 2) for n in range(500)]
    )
    toggling.start()
    for _ in range(20):
        daq.stop()
    toggling.join()
    assert parts.card.tasks == tasks
