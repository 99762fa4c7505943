import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reharness.core.manifest import Model
from reharness.gateway.call import Call
from reharness.gateway.dialects.chat import CHAT
from reharness.gateway.dialects.gemini import GEMINI, GEMINI_EMBEDDINGS
from reharness.gateway.dialects.responses import Responses
from reharness.gateway.gateway import open_gateway
from reharness.gateway.provider import Provider
from reharness.gateway.wire import OTHERS
from reharness.sandbox.contract import CallRefused
from tests.support.replies import ask, post, user

HI = {"messages": user("Hi")}


def refusals(url):
    """Every URL is the test's own provider, which records any request that reaches it."""
    image = {"type": "image", "source": {"type": "url", "url": url}}
    controls = ("api_base", "base_url", "api_key", "mock_response", "extra_headers", "extra_body", "success_callback")
    yield from (
        ("chat/completions", HI | {name: url}, name) for name in (*controls, "fallbacks", "custom_llm_provider")
    )
    for name, value in {"service_tier": "priority", "models": ["dear"], "provider": {}, "plugins": [{}]}.items():
        yield "chat/completions", HI | {name: value}, f"`{name}`.*`parameters`"
    yield from (("chat/completions", HI | {name: [1]}, name) for name in ("Tools", "ſtream", "maxTokens", "MODEL"))
    yield "chat/completions", HI | {"never_seen": {"deep": [url]}}, "never_seen"
    yield "chat/completions", {"messages": user([{"type": "text", "text": "", "image_url": {"url": url}}])}, "URL"
    yield "chat/completions", {"messages": [{"role": "assistant", "audio": {"id": "a"}}]}, "URL or id"
    yield "chat/completions", HI | {"web_search_options": {}}, "web_search"
    yield "chat/completions", HI | {"tools": [{"type": "mcp", "server_url": url}]}, "provider_tools"
    yield "chat/completions", HI | {"max_tokens": -1}, "positive"
    yield "chat/completions", {"messages": user([{"type": "image_url", "image_url": {"url": url}}])}, "URL"
    yield "chat/completions", {"messages": user([{"type": "file", "file": {"file_data": url}}])}, "URL"
    yield "chat/completions", {"messages": user([{"type": "video_url", "video_url": url}])}, "URL"
    yield "chat/completions", {"messages": user([{"type": "image_url", "image_url": f"data:,{url}"}])}, "URL"
    yield "chat/completions", {"messages": "Hi"}, "malformed"
    yield "responses", {"input": "Hi", "tools": [{"type": "web_search"}]}, "web_search"
    yield "responses", {"input": "Hi", "previous_response_id": "resp_of_the_owner"}, "of this case"
    yield "responses", {"input": "Hi", "conversation": "conv_1"}, "conversation"
    yield "responses", {"input": [{"id": "msg_of_the_owner"}]}, "item_reference"
    yield "responses", {"input": user([{"type": "input_file", "file_url": url}])}, "URL"
    hosted = [{"type": "mcp", "server_url": url}]
    yield "responses", {"input": "Hi", "tools": [{"type": "namespace", "tools": hosted}]}, "mcp"
    yield "responses", {"input": [{"type": "additional_tools", "tools": hosted}]}, "mcp"
    yield "responses", {"input": [{"type": "configuration_update", "tools": {"add": hosted}}]}, "mcp"
    yield "responses", {"input": "Hi", "tools": [{"type": "shell", "environment": {"type": "container_auto"}}]}, "shell"
    added = {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": {"type": "web_fetch_1"}}}
    yield "messages", {"messages": user([added])}, "web_fetch"
    yield from (("messages", HI | {name: "x"}, name) for name in ("speed", "inference_geo", "container", "fallbacks"))
    yield "messages?anthropic-beta=a%0D%0Ax-api-key:+b", HI, "cannot be one"
    gemini, said = "models/any:generateContent", {"contents": [{"parts": [{"text": "Hi"}]}]}
    yield from ((gemini, said | {"tools": [{name: {}}]}, "url_context") for name in ("urlContext", "url_context"))
    yield gemini, said | {"cachedContent": "cachedContents/1"}, "cachedContent"
    yield gemini, said | {"generationConfig": {"maxOutputTokens": 1, "max_output_tokens": 9}}, "both spellings"
    for part in ({"fileData": {"fileUri": url}}, {"functionResponse": {"name": "f", "parts": [{"file_data": {}}]}}):
        yield gemini, {"contents": {"parts": part}}, "URL"
    yield "api/pull", {"model": "dear"}, "no network"
    yield "messages", HI | {"mcp_servers": [{"url": url}]}, "mcp"
    yield "messages", HI | {"tools": [{"type": "web_fetch_20250910", "name": "web_fetch"}]}, "web_fetch"
    yield "messages", {"messages": user([{"type": "tool_result", "tool_use_id": "t", "content": [image]}])}, "URL"
    yield "embeddings", {"model": "small", "input": "Hi"}, 'executor.routes."small"'
    yield "files", {}, "no network"
    yield "messages", [], "JSON object"


@pytest.mark.parametrize("model", ["openai/scripted", "openai/responses/scripted", "anthropic/scripted", "gemini/x"])
async def test_a_request_for_more_than_an_answer_never_leaves(app, harness, upstream, model):
    async with open_gateway(app, harness(model), "run") as gateway:
        for path, request, reason in refusals(upstream.url):
            status, body = await post(gateway.session("case", 0, None), path, request)
            assert status in (400, 404), request
            assert re.search(reason, body["error"]["message"])
    assert upstream.requests == []


async def test_a_text_that_litellm_would_open_as_a_file_is_not_embedded(app, harness, upstream):
    routes = {"small": {"model": "litellm_proxy/embedder", "api_base": upstream.url}}
    async with open_gateway(app, harness(routes=routes), "run") as gateway:
        status, _ = await post(
            gateway.session("case", 0, None), "embeddings", {"model": "small", "input": "files/report"}
        )
    assert (status, upstream.requests) == (400, [])


async def test_the_manifest_alone_chooses_the_model(app, harness, upstream):
    routes = {"mini": {"model": "openai/routed", "api_base": upstream.url}}
    async with open_gateway(app, harness(routes=routes), "run") as gateway:
        names = [(await ask(gateway, model=model, store=True)).name for model in ("dearest", "mini")]
    assert names == ["openai/scripted", "openai/routed"]
    assert upstream.requests == [{"model": "scripted", **HI}, {"model": "routed", **HI}]


async def test_the_operator_can_allow_a_provider_side_tool_whose_cost_is_then_unknown(app, harness, upstream):
    allowing = harness(provider_tools=["web_search"], input_price=1, output_price=1)
    async with open_gateway(app, allowing, "run") as gateway:
        assert (await ask(gateway, web_search_options={})).cost is None
        assert (await ask(gateway)).cost > 0
    assert "web_search_options" in upstream.requests[0]


WORDS = "type role content text user message function name tool_result tool_use_id image source function_call call_id"
WORDS += " parts functionResponse inlineData"
WORD = st.sampled_from(WORDS.split())
VALUE = st.recursive(
    st.none() | st.integers() | WORD,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORD, inner),
    max_leaves=8,
)


@settings(max_examples=200)
@given(st.data(), st.sampled_from([CHAT, Responses(), GEMINI, GEMINI_EMBEDDINGS, *OTHERS]))
def test_any_request_is_prepared_or_refused(tmp_path_factory, data, dialect):
    folder = tmp_path_factory.getbasetemp()
    provider = Provider(Model(model="local/none"), folder, folder)
    request = {
        min(dialect.fields & {"input", "messages", "contents", "content", "prompt"}): data.draw(
            st.just(user("Hi")) | VALUE.map(user)
        )
    }
    request |= data.draw(st.dictionaries(st.sampled_from(sorted(dialect.fields)), VALUE, max_size=2))
    try:
        call = Call.prepare(provider, dialect, request, [])
    except CallRefused:
        return
    assert call.request.keys() <= call.dialect.fields
    assert call.question.model_dump_json()
