import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reharness.core.manifest import Model
from reharness.gateway.call import Call
from reharness.gateway.dialects.chat import CHAT
from reharness.gateway.dialects.embeddings import EMBEDDINGS
from reharness.gateway.dialects.messages import MESSAGES
from reharness.gateway.dialects.responses import Responses
from reharness.gateway.gateway import open_gateway
from reharness.gateway.provider import Provider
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
    yield "chat/completions", HI | {"web_search_options": {}}, "web_search"
    yield "chat/completions", HI | {"tools": [{"type": "mcp", "server_url": url}]}, "provider_tools"
    yield "chat/completions", HI | {"max_tokens": -1}, "positive"
    yield "chat/completions", {"messages": user([{"type": "image_url", "image_url": {"url": url}}])}, "URL"
    yield "chat/completions", {"messages": user([{"type": "file", "file": {"file_data": url}}])}, "URL"
    yield "chat/completions", {"messages": user([{"type": "video_url", "video_url": url}])}, "video_url"
    yield "chat/completions", {"messages": user([{"type": "image_url", "image_url": f"data:,{url}"}])}, "URL"
    yield "chat/completions", {"messages": "Hi"}, "malformed"
    yield "responses", {"input": "Hi", "tools": [{"type": "web_search"}]}, "web_search"
    yield "responses", {"input": "Hi", "previous_response_id": "resp_of_the_owner"}, "of this case"
    yield "responses", {"input": "Hi", "conversation": "conv_1"}, "conversation"
    yield "responses", {"input": [{"id": "msg_of_the_owner"}]}, "item_reference"
    yield "responses", {"input": user([{"type": "input_file", "file_url": url}])}, "URL"
    yield "messages", HI | {"mcp_servers": [{"url": url}]}, "mcp"
    yield "messages", HI | {"tools": [{"type": "web_fetch_20250910", "name": "web_fetch"}]}, "web_fetch"
    yield "messages", {"messages": user([{"type": "tool_result", "tool_use_id": "t", "content": [image]}])}, "URL"
    yield "embeddings", {"model": "small", "input": "Hi"}, 'executor.routes."small"'
    yield "files", {}, "no network"
    yield "messages", [], "JSON object"


@pytest.mark.parametrize("model", ["openai/scripted", "openai/responses/scripted", "anthropic/scripted"])
async def test_a_request_for_more_than_an_answer_never_leaves(app, harness, upstream, model):
    async with open_gateway(app, harness(model), "run") as gateway:
        for path, request, reason in refusals(upstream.url):
            status, body = await post(gateway.session("case", 0, None), path, request)
            assert status in (400, 404), request
            assert reason in body["error"]["message"]
    assert upstream.requests == []


async def test_a_text_that_litellm_would_open_as_a_file_is_not_embedded(app, harness, upstream):
    routes = {"small": {"model": "hosted_vllm/embedder", "api_base": upstream.url}}
    async with open_gateway(app, harness(routes=routes), "run") as gateway:
        status, _ = await post(
            gateway.session("case", 0, None), "embeddings", {"model": "small", "input": "files/report"}
        )
    assert (status, upstream.requests) == (400, [])


async def test_the_manifest_alone_chooses_the_model(app, harness, upstream):
    routes = {"mini": {"model": "openai/routed", "api_base": upstream.url}}
    async with open_gateway(app, harness(routes=routes), "run") as gateway:
        names = [(await ask(gateway, model=model, service_tier="priority")).name for model in ("dearest", "mini")]
    assert names == ["openai/scripted", "openai/routed"]
    assert upstream.requests == [{"model": "scripted", **HI}, {"model": "routed", **HI}]


async def test_the_operator_can_allow_a_provider_side_tool_whose_cost_is_then_unknown(app, harness, upstream):
    allowing = harness(provider_tools=["web_search"], input_price=1, output_price=1)
    async with open_gateway(app, allowing, "run") as gateway:
        assert (await ask(gateway, web_search_options={})).cost is None
        assert (await ask(gateway)).cost > 0
    assert "web_search_options" in upstream.requests[0]


WORDS = "type role content text user message function name tool_result tool_use_id image source function_call call_id"
WORD = st.sampled_from(WORDS.split())
VALUE = st.recursive(
    st.none() | st.integers() | WORD,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORD, inner),
    max_leaves=8,
)


@settings(max_examples=150)
@given(st.data(), st.sampled_from([CHAT, Responses(), MESSAGES, EMBEDDINGS]))
def test_any_request_is_prepared_or_refused(tmp_path_factory, data, dialect):
    folder = tmp_path_factory.getbasetemp()
    provider = Provider(Model(model="local/none"), folder, folder)
    request = {"input" if "input" in dialect.fields else "messages": data.draw(st.just(user("Hi")) | VALUE.map(user))}
    request |= data.draw(st.dictionaries(st.sampled_from(sorted(dialect.fields)), VALUE, max_size=2))
    try:
        call = Call.prepare(provider, dialect, request, [])
    except CallRefused:
        return
    assert call.request.keys() <= call.dialect.fields
    assert call.question.model_dump_json()
