"""Large runs change how garbage is collected only while they last, and let none pile up."""

import gc
import weakref

import agenteval_nb as ae
from agenteval_nb._util import bulk


class Knot:
    def __init__(self):
        self.itself = self


def test_the_collector_is_left_as_it_was_and_aged_garbage_is_collected(monkeypatch):
    monkeypatch.setattr(bulk, "_MOST_AGED", 50_000)
    before, knots = (gc.get_threshold(), gc.get_freeze_count()), weakref.WeakSet()
    for _ in range(6):
        assert ae.Eval("e", [{"input": "q"}] * 10_000, lambda q: knots.add(Knot()), [lambda output: 1])
        assert (gc.get_threshold(), gc.get_freeze_count()) == before
    assert len(knots) <= 30_000
