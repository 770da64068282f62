"""A full collection freezes the window for as long as it has objects to go through."""

import gc
import weakref

from app.gui.garbage import sparing_what_exists


class Knot:
    def __init__(self):
        self.itself = self


def test_collections_skip_what_was_there_before_the_window_and_free_the_rest():
    earlier = Knot()
    with sparing_what_exists():
        later = weakref.ref(Knot())
        assert not any(each is earlier for each in gc.get_objects())
        gc.collect()
        assert later() is None
    assert any(each is earlier for each in gc.get_objects())
