"""Unchanged HTTP clients reach the gateway, though the kernel allows no socket."""

import asyncio

from reharness.sandbox.contract import Reply
from tests.support import slow
from tests.support.sandbox import StubHost, agent, output_of

CLIENTS = """
    import os, urllib.request
    import aiohttp, anthropic, httpx, litellm, openai, requests

    URL = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    ASK = {"model": "gpt-4o", "messages": [{"role": "user", "content": "hi"}]}
    shared = openai.OpenAI()

    async def with_aiohttp():
        async with aiohttp.ClientSession() as session, session.post(URL, json=ASK) as response:
            return await response.json()

    async def answer(call):
        reply = eval(call)
        return "'ok'" in repr(await reply if hasattr(reply, "__await__") else reply)
"""
CHAT, MESSAGES = "/v1/chat/completions", "/v1/messages"
CALLS = {
    "shared.chat.completions.create(**ASK)": CHAT,
    "openai.AsyncOpenAI().chat.completions.create(**ASK)": CHAT,
    "openai.OpenAI(base_url='https://models.invalid/v1').chat.completions.create(**ASK)": CHAT,
    "anthropic.Anthropic().messages.create(max_tokens=9, **ASK)": MESSAGES,
    "anthropic.AsyncAnthropic(base_url='https://models.invalid').messages.create(max_tokens=9, **ASK)": MESSAGES,
    "litellm.completion(**ASK)": CHAT,
    "litellm.acompletion(**ASK)": CHAT,
    "litellm.acompletion(**ASK | {'model': 'anthropic/any'})": MESSAGES,
    "litellm.completion(**ASK | {'model': 'groq/any'})": f"/openai{CHAT}",
    "litellm.completion(**ASK | {'model': 'bedrock/amazon.nova-pro-v1:0'}, aws_region_name='x')": CHAT,
    "litellm.acompletion(**ASK | {'model': 'vertex_ai/gemini-3.8-flash'})": CHAT,
    "requests.post('https://models.invalid/v1/chat/completions', json=ASK).json()": CHAT,
    "with_aiohttp()": CHAT,
    'httpx.post(URL, content=iter([b\'{"messages"\', b\': [{"content": "hi"}]}\'])).json()': CHAT,
    "requests.post(URL, json=ASK).json()": CHAT,
}


@slow
async def test_every_client_reaches_the_host_and_nothing_else():
    async with agent(CLIENTS) as run:
        for call, path in CALLS.items():
            host = StubHost()
            outcome = await run(call, host)
            assert (outcome.error, outcome.output) == (None, True), call
            assert [(method, url.partition("?")[0]) for method, url, _ in host.requests] == [("POST", path)], call
            assert ("anthropic-version=20" in host.requests[0][1]) == (path == MESSAGES), call
            assert "hi" in str(host.requests[0][2]["messages"])
        for call in ("urllib.request.urlopen('https://models.invalid')", "httpx.get('https://models.invalid')"):
            assert "no network, so models.invalid is out of reach" in (await run(call)).error


async def test_no_time_limit_of_a_client_cuts_a_call():
    code = """
        import httpx

        def answer(_):
            limits = httpx.MockTransport(lambda request: httpx.Response(200, json=request.extensions["timeout"]))
            return httpx.Client(transport=limits).post("https://models.invalid/v1/messages", timeout=9).json()
    """
    assert set((await output_of(code)).values()) == {None}


class Echo(StubHost):
    """Answers with the request. "slow" is answered only once another request has come."""

    def __init__(self):
        super().__init__()
        self.other = asyncio.Event()

    async def http(self, method, path, body):
        await self.other.wait() if body == b"slow" else self.other.set()
        return Reply(200, "text/plain", body)


async def test_async_calls_get_their_own_replies_in_a_crowd_and_after_one_is_cancelled():
    code = """
        import asyncio, contextlib, os, httpx

        async def answer(_):
            client = httpx.AsyncClient(base_url=os.environ["OPENAI_BASE_URL"])
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(client.post("/embeddings", content="slow"), 0.01)
            replies = await asyncio.gather(*(client.post("/embeddings", content=str(n)) for n in range(300)))
            return [int(reply.text) for reply in replies]
    """
    assert await output_of(code, host=Echo()) == list(range(300))


async def test_a_line_that_uvloop_has_waited_on_still_serves_a_blocking_call():
    code = """
        import os, httpx, uvloop

        URL = os.environ["OPENAI_BASE_URL"] + "/embeddings"

        def answer(_):
            return [uvloop.run(httpx.AsyncClient().post(URL, content="a")).text, httpx.post(URL, content="b").text]
    """
    assert await output_of(code, host=Echo()) == ["a", "b"]
