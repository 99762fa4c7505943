"""The gateway as a client meets it: through MCP, with the real SDK in the sandbox."""

STREAMING = """
from openai import OpenAI

def answer(question):
    messages = [{"role": "user", "content": question}]
    chunks = OpenAI().chat.completions.create(model="any", messages=messages, stream=True)
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
"""
ONE_CALL = "def answer(question, ctx):\n    return ctx.llm(question)\n"
CASES = [{"id": f"c{n}", "input": f"Question {n}", "expected": "ok", "split": "feedback"} for n in range(10)]


async def test_streamed_calls_count_against_a_cap_in_money(make_harness, client, model):
    a_cent_a_call = "input_price = 0\noutput_price = 5000"
    make_harness({"agent.py": STREAMING}, CASES, "[limits]\ncost_per_run = 0.03", executor=a_cent_a_call)
    run = await client.finish("run_evaluation", harness="agent")
    assert (run["status"], len(model.requests)) == ("incomplete", 3)


async def test_a_wrong_key_is_no_score_and_the_next_run_succeeds(make_harness, client, model):
    make_harness({"agent.py": ONE_CALL}, CASES)
    model.reply = lambda prompt: 401
    run = await client.finish("run_evaluation", harness="agent")
    assert (run["status"], run["score"]) == ("incomplete", None)
    assert "reharness key set openai" in run["message"]
    model.reply = lambda prompt: "ok"
    assert (await client.finish("run_evaluation", harness="agent"))["score"] == 1
