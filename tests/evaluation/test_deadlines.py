import pytest

from reharness.evaluation.deadlines import may_have_deadline


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("while time.time()-t0<30: step()", True),
        ("spent = perf_counter() - begun\nif spent >= LIMIT: stop()", True),
        ("if (datetime.now() - begun).total_seconds() > 5: stop()", True),
        ("AgentExecutor(agent, tools, max_execution_time=20)", True),
        ("threading.Timer(5, stop.set).start()", True),
        ("raise RuntimeError('Sometimes x > 3.')", False),
        ("OpenAI(timeout=30)\nif len(history) > 9: trim()", False),
        ("begun = time.time()\nif len(history) > 9: trim()\nprint(time.time() - begun)", False),
        ("prompt = f'Today is {datetime.now()}. Mind the deadline.'", False),
    ],
)
def test_only_code_that_acts_on_the_time_has_a_deadline(code, expected):
    assert may_have_deadline({"agent.py": code.encode()}) is expected
