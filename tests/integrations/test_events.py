from hypothesis import given
from hypothesis import strategies as st

from agenteval_nb.tracing.http.events import EventCutter, data_of


@given(
    st.lists(st.text("ab: é", min_size=1).map(str.strip).filter(bool), max_size=6),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.integers(1, 40),
)
def test_events_are_the_same_however_the_bytes_are_cut(texts, newline, size):
    stream = "".join(f"event: e{newline}data: {text}{newline * 2}" for text in texts).encode()
    cutter = EventCutter()
    events = [event for at in range(0, len(stream), size) for event in cutter.cut(stream[at : at + size])]
    assert [data_of(event).decode() for event in events] == texts
    assert b"".join(events + cutter.rest()) == stream
