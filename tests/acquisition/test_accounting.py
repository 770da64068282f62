from unittest.mock import Mock

from hypothesis import given
from hypothesis import strategies as st

from acquisition.accounting import Ledger, paired_triggers
from acquisition.geometry import Stream
from acquisition.preview import CameraPreview, Onlooker
from acquisition.ring import Ring

TRIGGERS = 30
losses = st.sets(st.integers(0, TRIGGERS - 1), max_size=6)


def play(lost, delay, counts_triggers):
    """A camera that delivers `delay` triggers late. Returns its account and what it numbered."""
    ledger = Ledger([Stream(name="a", block_shape=(1,), counts_triggers=counts_triggers)], TRIGGERS)
    numbered = {}
    for tick in range(TRIGGERS + delay):
        trigger = tick - delay
        if trigger >= 0 and trigger not in lost:
            number = trigger if counts_triggers else len(numbered)
            assert ledger.admit("a", number)
            numbered[number] = trigger
        if tick < TRIGGERS:
            ledger.note_clock(tick + 1, ledger.received())
    ledger.close()
    return ledger.account(final=True), numbered


@given(losses, st.integers(0, 4), st.booleans())
def test_every_loss_is_counted_and_no_wrong_number_passes_as_certain(lost, delay, counts_triggers):
    account, numbered = play(lost, delay, counts_triggers)
    assert account.lost == len(lost)
    certain_below = TRIGGERS if account.uncertain_from is None else account.uncertain_from
    assert all(number == trigger for number, trigger in numbered.items() if number < certain_below)
    if counts_triggers or not lost:
        assert account.uncertain_from is None


def test_a_prompt_camera_is_doubted_only_from_its_loss():
    assert play({17}, 0, counts_triggers=False)[0].uncertain_from == 17


@given(st.lists(losses, min_size=1, max_size=4))
def test_pairing_keeps_exactly_the_triggers_that_no_camera_lost(lost_by_camera):
    stored = [[t for t in range(TRIGGERS) if t not in lost] for lost in lost_by_camera]
    assert paired_triggers(stored).tolist() == sorted(
        {*range(TRIGGERS)}.difference(*lost_by_camera)
    )


@given(st.lists(losses, min_size=2, max_size=3), st.lists(st.integers(0, 2), max_size=90))
def test_the_preview_pairs_by_trigger_in_any_order_of_arrival(lost_by_camera, order):
    rings = {str(n): Ring((1,), 8, keep_all=False) for n in range(len(lost_by_camera))}
    waiting = [[t for t in range(TRIGGERS) if t not in lost] for lost in lost_by_camera]
    shown = []
    plan = Mock(turns=1)
    plan.geometry.streams = [Stream(name=name, block_shape=(1,)) for name in rings]
    preview = CameraPreview(plan, rings, Onlooker(shown.append))
    for camera in order:
        if camera < len(waiting) and waiting[camera]:
            ring, trigger = rings[str(camera)], waiting[camera].pop(0)
            ring.lend()[:] = trigger
            ring.publish(trigger, 0.0)
            preview.update()
    assert all(frame[0] == volume.number for volume in shown for frame in volume.streams.values())
    assert [volume.number for volume in shown] == sorted({volume.number for volume in shown})


@given(st.integers(1, 40), st.integers(1, 40), losses)
def test_a_free_running_camera_loses_only_its_own_gaps(fast, slow, lost):
    streams = [Stream(name=name, block_shape=(1,), free_running=True) for name in "ab"]
    ledger = Ledger(streams, TRIGGERS)
    for number in sorted({*range(fast)} - lost | {fast}):
        assert ledger.admit("a", number) == (number < TRIGGERS)
    for number in range(slow):
        ledger.admit("b", number)
    ledger.note_clock(min(fast + 1, slow, TRIGGERS), ledger.received())
    ledger.close()
    account = ledger.account(final=True)
    assert (account.surplus, account.uncertain_from) == (0, None)
    if fast < TRIGGERS:
        assert account.lost == len({*range(fast)} & lost)
