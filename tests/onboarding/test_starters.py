import json

import pytest

from reharness.onboarding.init import init

HELLO = "Hello. What can you help me with?"


def first_input(folder, source):
    (folder / "agent.py").write_text(source)
    init(folder, api_base="http://127.0.0.1:1/v1")
    return json.loads((folder / "cases.jsonl").read_text().splitlines()[0])["input"]


@pytest.mark.parametrize(
    ("parameters", "wanted"),
    [
        ("user, message", {"user": "", "message": HELLO}),
        ("request_id: int, user_input, *, history: List[dict]", {"request_id": 0, "user_input": HELLO, "history": []}),
        ("frage, kunde", {"frage": HELLO, "kunde": ""}),
        ("question", HELLO),
    ],
)
def test_the_question_goes_to_the_parameter_that_is_named_for_it(tmp_path, parameters, wanted):
    source = f"def chat({parameters}):\n    return client.chat.completions.create(model='gpt-4o')\n"
    assert first_input(tmp_path, source) == wanted


@pytest.mark.parametrize(("deps_type", "wanted"), [("Patient", {"name": "", "age": 0}), ("int", 0), ("dict", {})])
def test_deps_have_each_required_field(tmp_path, deps_type, wanted):
    source = (
        "from pydantic_ai import Agent\n"
        "class Patient:\n    name: str\n    age: int\n    ward: str = 'A'\n"
        f"agent = Agent('openai:gpt-4o', deps_type={deps_type})\n"
    )
    assert first_input(tmp_path, source) == {"message": HELLO, "deps": wanted}
