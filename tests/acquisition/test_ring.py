import threading
from collections import deque

import pytest
from hypothesis import given
from hypothesis import strategies as st

from acquisition.ring import Ring, RingFull


@given(st.integers(1, 5), st.lists(st.booleans(), max_size=60))
def test_the_consumer_gets_every_block_in_order_or_the_producer_is_told(capacity, produce):
    ring, waiting = Ring((2, 3), capacity, keep_all=True), deque()
    for number, producing in enumerate(produce):
        if producing:
            ring.lend()[:] = number
            if len(waiting) == capacity:
                with pytest.raises(RingFull):
                    ring.publish(number, 0.0)
            else:
                ring.publish(number, 0.0)
                waiting.append(number)
        elif waiting:
            stamp, block = ring.oldest()
            assert stamp.number == waiting.popleft()
            assert (block == stamp.number).all()
            ring.release()
        else:
            assert ring.oldest() is None
        assert ring.fill == len(waiting) / capacity


@given(st.integers(1, 5), st.integers(1, 20))
def test_an_onlooker_gets_the_right_block_or_none(capacity, count):
    ring, seen = Ring((3,), capacity, keep_all=False), []
    for number in range(count):
        ring.lend()[:] = number
        ring.publish(number, 0.0)
        seen.append(ring.stamps()[-1])
    ring.lend()[:] = 999  # the next block is half written
    copies = [ring.copy(stamp) for stamp in seen]
    assert [copy[0] for copy in copies if copy is not None] == list(range(count))[-capacity:]


def test_an_onlooker_racing_the_producer_never_keeps_a_torn_block():
    ring = Ring((300_000,), 2, keep_all=False)

    def produce():
        for number in range(3000):
            ring.lend()[:] = number
            ring.publish(number, 0.0)

    producer = threading.Thread(target=produce)
    producer.start()
    while producer.is_alive():
        for stamp in ring.stamps():
            block = ring.copy(stamp)
            assert block is None or block.min() == block.max() == stamp.number
    assert ring.copy(ring.stamps()[-1])[0] == 2999
