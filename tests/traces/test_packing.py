from hypothesis import given, settings
from hypothesis import strategies as st

from reharness.core.trace import Message, Step, Trace
from reharness.traces.packing import Packed, pack, unpack
from reharness.traces.recording import encode

MESSAGES = st.lists(st.builds(Message, role=st.just("user"), content=st.sampled_from("ab")), max_size=3)
TOOLS = st.lists(st.sampled_from([{"name": "find"}, {"name": "book"}]), max_size=2)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.builds(Step, kind=st.just("llm"), name=st.just("m"), messages=MESSAGES, tools=TOOLS), max_size=6))
def test_a_stored_trace_reads_back_whole(steps):
    trace = Trace(input="q", steps=steps)
    assert unpack(Packed.model_validate_json(encode(pack(trace)))) == trace


def test_half_an_emoji_does_not_keep_a_trace_from_being_stored():
    steps = [Step(kind="llm", name="m", tools=[{"name": "find"}]) for _ in range(2)]
    stored = encode(pack(Trace(input="cut \ud83d", steps=steps)))
    assert unpack(Packed.model_validate_json(stored)) == Trace(input="cut ?", steps=steps)


def test_the_tools_of_a_conversation_are_stored_once():
    steps = [Step(kind="llm", name="m", tools=[{"name": "find_booking"}]) for _ in range(50)]
    assert encode(pack(Trace(input="q", steps=steps))).count(b"find_booking") == 1
