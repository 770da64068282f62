"""Messages through shared memory: of any size, in order, and never torn."""

import multiprocessing
from multiprocessing.shared_memory import SharedMemory

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.processes.mailbox import MOST_KEPT, Mailbox, Reader
from tests.support import wait_for


@pytest.fixture
def mailbox():
    made = Mailbox()
    yield made
    made.remove()


def test_the_newest_of_each_topic_is_given_once(mailbox):
    reader = Reader(mailbox)
    assert reader.take_newest() == []
    for topic, number in (("slow", 0), ("fast", 0), ("fast", 1), ("fast", 2)):
        mailbox.put((topic, number), topic=topic)
    assert reader.take_newest() == [("slow", 0), ("fast", 2)]
    assert reader.take_newest() == reader.take_next() == []


@pytest.mark.parametrize(
    "shapes",
    [[(4096, 4096)], [(768, 768, 49)], [(3200, 3200)] * 3, [(3, 5)] * 500, [(0,), (7,)]],
    ids=["a large scan", "49 elements", "three large cameras", "many parts", "an empty part"],
)
def test_nothing_is_too_large_or_has_too_many_parts(mailbox, shapes):
    reader = Reader(mailbox)
    mailbox.put("something small first")
    arrays = [np.full(shape, number, np.uint16) for number, shape in enumerate(shapes, 1)]
    mailbox.put(arrays)
    (taken,) = reader.take_newest()
    assert all(np.array_equal(a, b) for a, b in zip(taken, arrays, strict=True))


@given(st.lists(st.tuples(st.integers(0, 60_000), st.booleans()), max_size=60), st.integers(2, 5))
def test_a_reader_misses_nothing_while_it_is_less_far_behind_than_was_kept(steps, keep):
    mailbox = Mailbox()
    reader = Reader(mailbox)
    try:
        for number, (size, is_read) in enumerate(steps):
            mailbox.put((number, np.full(size, number, np.uint8)), keep=keep)
            if is_read:
                wanted = reader.passed
                ((found, array),) = reader.take_next()
                assert found in (wanted, number) and (array == found).all()
                assert found == wanted or number - wanted >= keep
    finally:
        mailbox.remove()


def test_a_reader_that_was_overtaken_goes_on_from_the_newest(mailbox):
    reader = Reader(mailbox)
    for number in range(MOST_KEPT + 1):
        mailbox.put(number, keep=2 * MOST_KEPT)
    assert reader.take_next() == [MOST_KEPT]


def test_what_a_killed_writer_wrote_is_never_torn_and_all_its_memory_is_freed():
    mailbox = Mailbox()
    reader = Reader(mailbox)
    write = (
        "import itertools, numpy, time\n"
        "for n in itertools.count():\n"
        "    mailbox.put(numpy.full(10 ** (4 + n % 2), n))\n"
        "    if n % 100 == 0: time.sleep(0.002)"  # or a fast writer may overtake every copy
    )
    context = multiprocessing.get_context("spawn")
    writer = context.Process(target=exec, args=(write, {"mailbox": mailbox}))
    writer.start()
    taken = []

    def has_enough():
        taken.extend(np.ptp(array) for array in reader.take_next())
        return len(taken) >= 50

    try:
        wait_for(has_enough)
    finally:
        writer.kill()
        writer.join()
    assert not any(taken)
    mailbox.put(np.ones(10**5, int))
    assert reader.take_newest()[0].sum() == 10**5
    names = [memory.name for memory in mailbox._rings.values()]
    mailbox.remove()
    for name in names:
        with pytest.raises(FileNotFoundError):
            SharedMemory(name)
