"""The real SDKs as clients, over HTTP, against providers that speak each dialect."""

from contextlib import AsyncExitStack

import anthropic
import openai
import pytest
from aiohttp import web
from pydantic import BaseModel

from reharness.errors import RunInterrupted
from reharness.gateway.gateway import open_gateway
from tests.support.replies import CALL, ask, chat, failure, message, post, user

pytestmark = pytest.mark.filterwarnings("ignore:.*ReadOnly")  # pydantic, about litellm's types

SCHEMA = {"type": "object", "properties": {"service": {"type": "string"}}}
TOOL = {"type": "function", "function": {"name": "fee", "parameters": SCHEMA}}
USE = {"type": "tool_use", "id": "call_1", "name": "fee", "input": {"service": "S1"}}
AFTER_THE_TOOL = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Fee?"},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "call_1", "content": "40"},
]


class Fee(BaseModel):
    euros: int


@pytest.fixture
async def connect(app, serve):
    """Open a case's session, with `url`, `openai` and `anthropic` clients that lead to it."""
    async with AsyncExitStack() as stack:

        async def connect(harness):
            session = (await stack.enter_async_context(open_gateway(app, harness, "run"))).session("case", 0, None)

            async def handle(request):
                reply = await session.http(request.method, request.path_qs, await request.read())
                return web.Response(status=reply.status, content_type=reply.content_type, body=reply.body)

            session.url = await serve(handle)
            session.openai = await stack.enter_async_context(
                openai.AsyncOpenAI(base_url=f"{session.url}/v1", api_key="x")
            )
            session.anthropic = await stack.enter_async_context(
                anthropic.AsyncAnthropic(base_url=session.url, api_key="x")
            )
            return session

        yield connect


def use_the_tool_once(upstream):
    upstream.reply = lambda request: (
        chat("40 euros") if request["messages"][-1]["role"] == "tool" else chat(None, "tool_calls", tool_calls=[CALL])
    )


def assert_tool_trace(session):
    first, second = session.steps
    assert (first.tools, first.tool_calls[0].name, first.input_tokens, first.output_tokens) == ([TOOL], "fee", 10, 2)
    assert [(m.role, m.content) for m in second.messages] == [(m["role"], m["content"] or "") for m in AFTER_THE_TOOL]
    assert (second.messages[2].tool_calls, second.output) == (first.tool_calls, "40 euros")


async def test_chat_streams_tool_calls_and_usage(connect, harness, upstream):
    use_the_tool_once(upstream)
    session = await connect(harness())
    options = {"model": "any", "tools": [TOOL], "stream_options": {"include_usage": True}}
    async with session.openai.chat.completions.stream(messages=AFTER_THE_TOOL[:2], **options) as stream:
        first = await stream.get_final_completion()
    assert (first.choices[0].finish_reason, first.usage.total_tokens) == ("tool_calls", 12)
    assert first.choices[0].message.tool_calls[0].function.arguments == CALL["function"]["arguments"]
    chunks = await session.openai.chat.completions.create(model="any", messages=AFTER_THE_TOOL, stream=True)
    assert "".join([chunk.choices[0].delta.content or "" async for chunk in chunks]) == "40 euros"
    assert not any("stream" in request for request in upstream.requests)
    assert_tool_trace(session)


@pytest.mark.parametrize("streamed", [False, True])
async def test_responses_continue_a_conversation_on_a_chat_server_and_replay_it(connect, harness, upstream, streamed):
    async def respond(**request):
        request |= {"model": "any", "instructions": "Be brief.", "tools": [{"type": "function", **TOOL["function"]}]}
        if not streamed:
            return await session.openai.responses.create(**request)
        async with session.openai.responses.stream(**request) as stream:
            deltas = [event.delta async for event in stream if event.type == "response.output_text.delta"]
            response = await stream.get_final_response()
        assert "".join(deltas) == response.output_text
        return response

    use_the_tool_once(upstream)
    for _ in range(2):
        session = await connect(harness())
        first = await respond(input="Fee?")
        result = {"type": "function_call_output", "call_id": first.output[0].call_id, "output": "40"}
        second = await respond(input=[result], previous_response_id=first.id)
        assert (second.output_text, second.usage.total_tokens) == ("40 euros", 12)
        assert_tool_trace(session)
    assert [request["messages"] for request in upstream.requests] == [AFTER_THE_TOOL[:2], AFTER_THE_TOOL]


@pytest.mark.parametrize("native", [False, True])
async def test_messages_stream_a_tool_loop(connect, harness, upstream, native):
    use_the_tool_once(upstream)
    thinking = {"type": "thinking", "thinking": "Look it up.", "signature": "signed"}
    if native:
        replies = [message(thinking, USE, stop="tool_use"), message({"type": "text", "text": "40 euros"})]
        upstream.reply = lambda request: replies.pop(0)
    session = await connect(harness("anthropic/scripted" if native else "openai/scripted"))
    options = {
        "model": "any",
        "max_tokens": 50,
        "system": "Be brief.",
        "tools": [{"name": "fee", "input_schema": SCHEMA}],
    }
    async with session.anthropic.messages.stream(messages=user("Fee?"), **options) as stream:
        first = await stream.get_final_message()
    assert (first.stop_reason, first.content[-1].input, first.usage.output_tokens) == ("tool_use", USE["input"], 2)
    result = {"type": "tool_result", "tool_use_id": first.content[-1].id, "content": "40"}
    messages = [*user("Fee?"), {"role": "assistant", "content": first.content}, *user([result])]
    assert (await session.anthropic.beta.messages.create(messages=messages, **options)).content[0].text == "40 euros"
    assert_tool_trace(session)
    if native:
        assert (upstream.paths[1], upstream.requests[1]["messages"][1]["content"][0]) == ("/v1/messages", thinking)
        assert "Authorization" not in upstream.headers[0]
    else:
        assert upstream.requests[1]["messages"] == AFTER_THE_TOOL


async def test_structured_output_in_each_dialect(connect, harness, upstream):
    upstream.reply = lambda request: chat('{"euros": 40}')
    session = await connect(harness())
    completion = await session.openai.chat.completions.parse(model="any", messages=user("Fee?"), response_format=Fee)
    response = await session.openai.responses.parse(model="any", input="Fee?", text_format=Fee)
    reply = await session.anthropic.messages.parse(model="any", max_tokens=9, messages=user("Fee?"), output_format=Fee)
    assert completion.choices[0].message.parsed == response.output_parsed == reply.parsed_output == Fee(euros=40)
    assert [r["response_format"]["json_schema"]["schema"]["required"] for r in upstream.requests] == [["euros"]] * 3


async def test_truncation_and_errors_in_each_dialect(connect, harness, upstream):
    upstream.reply = lambda request: chat("The", "length")
    session = await connect(harness())
    assert (
        await session.openai.responses.create(model="any", input="Hi")
    ).incomplete_details.reason == "max_output_tokens"
    assert (
        await session.anthropic.messages.create(model="a", max_tokens=1, messages=user("Hi"))
    ).stop_reason == "max_tokens"
    assert [step.truncated for step in session.steps] == [True, True]
    upstream.reply = lambda request: failure(400, "Too long.")
    with pytest.raises(openai.BadRequestError, match="Too long"):
        await session.openai.responses.create(model="any", input="More", stream=True)
    with pytest.raises(anthropic.BadRequestError, match="Too long"):
        await session.anthropic.messages.create(model="any", max_tokens=1, messages=user("More"))


async def test_responses_are_forwarded_with_their_history_and_never_stored(connect, harness, upstream):
    reasoning = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"}
    said = {
        "type": "message",
        "role": "assistant",
        "content": [{"type": "output_text", "text": "ok", "annotations": []}],
    }
    usage = {"input_tokens": 10, "output_tokens": 2, "total_tokens": 12}
    upstream.reply = lambda request: {"id": "r", "output": [reasoning, said | {"id": "msg_1"}], "usage": usage}
    session = await connect(harness("openai/responses/gpt-5"))
    first = await session.openai.responses.create(model="any", input="One", store=True)
    await session.openai.responses.create(model="any", input="Two", previous_response_id=first.id)
    assert upstream.paths == ["/v1/responses"] * 2
    assert upstream.requests[1] == {
        "model": "gpt-5",
        "input": [*user("One"), reasoning, said, *user("Two")],
        "include": ["reasoning.encrypted_content"],
        "store": False,
    }
    assert (session.steps[1].output, session.steps[1].cost > 0) == ("ok", True)


@pytest.mark.parametrize("model", ["openai/text-embedding-3-small", "litellm_proxy/embedder"])
async def test_embeddings_take_their_route(connect, harness, upstream, model):
    data = [{"object": "embedding", "index": 0, "embedding": [0.5, -2.0]}]
    upstream.reply = lambda request: {"data": data, "model": "m", "usage": {"prompt_tokens": 3, "total_tokens": 3}}
    session = await connect(harness(routes={"small": {"model": model, "api_base": upstream.url}}))
    assert (await session.openai.embeddings.create(model="small", input=["Hi"])).data[0].embedding == [0.5, -2.0]
    assert (session.steps[0].kind, session.steps[0].input, session.steps[0].input_tokens) == ("embedding", ["Hi"], 3)


async def test_litellm_as_the_client(connect, harness, upstream):
    import litellm

    session = await connect(harness())
    for model, base in [("openai/any", f"{session.url}/v1"), ("anthropic/any", session.url)]:
        options = {"model": model, "api_base": base, "api_key": "x", "messages": user("Hi")}
        assert (await litellm.acompletion(**options)).choices[0].message.content == "ok"
        chunks = await litellm.acompletion(**options, stream=True)
        assert "".join([chunk.choices[0].delta.content or "" async for chunk in chunks]) == "ok"


async def test_litellm_translates_for_other_providers(connect, harness, upstream, monkeypatch, capfd):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "anthropic-key")
    replies = [failure(429, **{"Retry-After": "0"}), message(USE, stop="tool_use", cache_read_input_tokens=90)]
    upstream.reply = lambda request: replies.pop(0)
    session = await connect(harness("anthropic/claude-sonnet-4-5"))
    reply = await session.openai.chat.completions.create(model="any", messages=AFTER_THE_TOOL[:2], tools=[TOOL])
    assert reply.choices[0].message.tool_calls[0].function.name == "fee"
    assert (upstream.paths, upstream.headers[0]["x-api-key"]) == (["/v1/messages"] * 2, "anthropic-key")
    assert (session.steps[0].input_tokens, session.steps[0].cost) == (
        100,
        pytest.approx(10 * 3e-6 + 90 * 3e-7 + 2 * 15e-6),
    )

    monkeypatch.setenv("GEMINI_API_KEY", "gemini-key")
    candidate = {"content": {"role": "model", "parts": [{"text": "Hello"}]}, "finishReason": "STOP"}
    usage = {"promptTokenCount": 5, "candidatesTokenCount": 1, "thoughtsTokenCount": 4, "totalTokenCount": 10}
    upstream.reply = lambda request: {"candidates": [candidate], "usageMetadata": usage}
    session = await connect(harness("gemini/gemini-2.5-pro"))
    assert (await session.anthropic.messages.create(model="a", max_tokens=9, messages=user("Hi"))).content[
        0
    ].text == "Hello"
    assert session.steps[0].output_tokens == 5
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize("key", ["wrong", ""])
async def test_a_wrong_or_missing_key_is_named_through_litellm_too(app, harness, upstream, monkeypatch, key):
    monkeypatch.setenv("GEMINI_API_KEY", key)
    upstream.reply = lambda request: failure(400, "API key not valid. Please pass a valid API key.")
    async with open_gateway(app, harness("gemini/gemini-2.5-pro"), "run") as gateway:
        with pytest.raises(RunInterrupted, match="reharness key set gemini"):
            await ask(gateway)


async def test_a_version_and_betas_go_along_and_tell_calls_apart_but_a_label_does_not(connect, harness, upstream):
    upstream.reply = lambda request: message({"type": "text", "text": "ok"})
    for beta, label in [("one", "a"), ("one", "b"), ("two", "a")]:
        session = await connect(harness("anthropic/scripted"))
        path = f"messages?beta=true&anthropic-version=2026-10-21&anthropic-beta={beta}"
        await post(session, path, {"messages": user("Hi"), "max_tokens": 9, "user": label, "never_seen": {"a": 1}})
        await session._gateway.saved()
    assert [(h["anthropic-version"], h["anthropic-beta"]) for h in upstream.headers] == [
        ("2026-10-21", "one"),
        ("2026-10-21", "two"),
    ]
    assert (upstream.paths[0], upstream.requests[0]["never_seen"]) == ("/v1/messages?beta=true", {"a": 1})


async def test_what_recorded_exchanges_showed_of_tools_and_thinking(connect, harness, upstream):
    thought = {"type": "thinking", "thinking": [{"type": "text", "text": "See https://a.invalid"}]}
    shell = {"type": "shell_call", "call_id": "c", "action": {"commands": ["ls"]}}
    replies = [chat([thought, {"type": "text", "text": "Oslo"}]), {"id": "r", "output": [shell]}]
    upstream.reply = lambda request: replies.pop(0)
    session = await connect(harness("openai/gpt-5.6-sol"))
    messages = [{"role": "assistant", "content": [thought]}, *user("Hi")]
    await post(session, "chat/completions", {"messages": messages, "tools": [{"function": TOOL["function"]}]})
    await post(session, "responses", {"input": "Hi", "tools": [{"type": "shell", "environment": {"type": "local"}}]})
    assert upstream.requests[0]["messages"] == messages
    assert (session.steps[0].output, session.steps[1].tool_calls[0].name) == ("Oslo", "shell")


async def test_bedrock_is_called_through_litellm_in_the_manifests_region(app, harness, upstream, monkeypatch):
    for name, value in {"ACCESS_KEY_ID": "id", "SECRET_ACCESS_KEY": "key", "EC2_METADATA_DISABLED": "true"}.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    said, usage = {"role": "assistant", "content": [{"text": "ok"}]}, {"inputTokens": 5, "outputTokens": 1}
    reply = {"output": {"message": said}, "stopReason": "end_turn", "usage": usage | {"totalTokens": 6}}
    upstream.reply = lambda request: reply
    async with open_gateway(app, harness("bedrock/amazon.nova-pro-v1:0", region="eu-west-3"), "run") as gateway:
        assert (await ask(gateway)).output == "ok"
    assert (upstream.paths[0].endswith("/converse"), "/eu-west-3/" in upstream.headers[0]["Authorization"]) == (
        True,
    ) * 2
