import json
import os
import re
import subprocess
import sys
from pathlib import Path

import anyio
import httpx2
import pytest
from mcp import MCPError
from mcp.types import ResourceTemplateReference

from reharness.errors import sole_error
from reharness.web.http import http_app
from reharness.web.tokens import create_token, revoke_token
from reharness_policies.access import SCOPES, RateLimit
from reharness_store.audit import recent_entries
from tests.support import fees, one_call
from tests.support.client import run_cli
from tests.support.http import connect_http, serving

PING = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
EXAMPLE = Path(__file__).parents[2] / "docs/examples/self_revising_agent.py"


@pytest.fixture
def url(app):
    with serving(http_app(app)) as url:
        yield url


def post(url, token, **headers):
    headers |= {"Accept": "application/json, text/event-stream"} | (
        {"Authorization": f"Bearer {token}"} if token else {}
    )
    return httpx2.post(url, json=PING, headers=headers)


def test_only_a_live_client_token_is_let_in(app, url):
    good, revoked = (create_token(app, name, harnesses=None) for name in ("good", "revoked"))
    revoke_token(app, "revoked")
    expired = create_token(app, "expired", harnesses=None, days=0)
    approver = create_token(app, "approver", harnesses=None, approver=True)
    for path in ("/register", "/.well-known/oauth-protected-resource/mcp", "/.well-known/oauth-authorization-server"):
        assert {httpx2.get(url + path).status_code, post(url + path, None).status_code} == {404}
    for path in ("/mcp", "/v1/traces"):
        assert {post(url + path, token).status_code for token in (None, "guess", revoked, expired, approver)} == {401}
    assert post(f"{url}/mcp", good).status_code == 200
    assert post(f"{url}/mcp", good, Origin="https://elsewhere.example").status_code == 403
    assert post(f"{url}/v1/traces", good).status_code == 403
    assert httpx2.get(f"{url}/health").json() == {"status": "ok"}


async def test_an_mcp_client_shows_why_it_was_turned_away(app, url):
    good = create_token(app, "good", harnesses=None)
    for address, token, advice in [(url, "guess", "reharness token create"), (f"{url}/sse", good, "the path /mcp")]:
        with pytest.raises(MCPError, match=advice), sole_error():
            async with connect_http(address, token) as client:
                await client.call("list_harnesses")


def test_a_token_past_its_rate_waits_and_others_do_not(app, url):
    slow, other = (
        create_token(app, "slow", harnesses=None, requests_per_minute=1),
        create_token(app, "b", harnesses=None),
    )
    replies = [post(f"{url}/mcp", token) for token in (slow, slow, other)]
    assert [reply.status_code for reply in replies] == [200, 429, 200]
    assert 0 < int(replies[1].headers["Retry-After"]) <= 60


def test_the_rate_refills_evenly():
    limit = RateLimit(per_minute=2)
    assert [limit.seconds_to_wait(now) for now in (100, 100, 100, 115, 130, 130)] == [0, 0, 30, 15, 0, 30]


@pytest.mark.parametrize("era", [{}, {"mode": "legacy"}])
async def test_an_agent_sees_nothing_of_another(app, url, make_harness, era):
    tokens = {}
    for name in ("ours", "theirs"):
        make_harness(one_call.FILES, one_call.cases(1, prefix=f"{name} secret"), name=name)
        tokens[name] = create_token(app, f"{name}-agent", harnesses=[name], scopes=SCOPES)
    async with connect_http(url, tokens["theirs"], **era) as them, connect_http(url, tokens["ours"], **era) as us:
        run = (await them.finish("run_evaluation", harness="theirs"))["run"]
        trace = (await them.call("list_traces", harness="theirs"))["traces"][0]["trace"]
        assert [row["name"] for row in (await us.call("list_harnesses"))["harnesses"]] == ["ours"]
        for tool, arguments in [
            ("get_harness", {"harness": "theirs"}),
            ("run_evaluation", {"harness": "theirs"}),
            ("list_traces", {"harness": "theirs"}),
            ("get_run", {"run": run}),
            ("cancel_run", {"run": run}),
            ("diagnose", {"run": run}),
            ("get_trace", {"trace": trace}),
            ("diagnose", {"trace": trace}),
            ("replay_step", {"trace": trace, "step": 1}),
            ("add_case", {"harness": "ours", "trace": trace, "expected": "ok"}),
        ]:
            assert re.search("[Nn]o (harness|run|trace)", await us.error(tool, **arguments))
        assert (await us.call("list_traces", harness="ours", query="secret"))["traces"] == []
        await us.attempt("list_traces", harness="ours", run=run)
        assert "theirs secret" not in "".join(us.seen)
        for path in ("harnesses/theirs", "harnesses/theirs/live/agent.py", f"runs/{run}", f"traces/{trace}"):
            with pytest.raises(MCPError):
                await us.client.read_resource(f"reharness://{path}")
        assert [resource.name for resource in (await us.client.list_resources()).resources] == ["ours"]
        reference = ResourceTemplateReference(uri="reharness://runs/{run}")
        for name in ("run", "trace", "path", "revision"):
            suggested = await us.client.complete(reference, {"name": name, "value": ""}, {"harness": "theirs"})
            assert suggested.completion.values == []
    with app.store.read() as session:
        assert recent_entries(session, 1)[0].actor == "theirs-agent"


async def test_scopes_and_a_tokens_own_budget_hold(app, url, make_harness, model):
    make_harness(one_call.FILES, one_call.cases(5))
    async with connect_http(url, create_token(app, "reader", harnesses=None)) as reader:
        assert "`evaluate`" in await reader.error("run_evaluation", harness="agent")
        assert "`propose`" in await reader.error("propose_revision", harness="agent", rationale="x", patch="x")
        assert "`request`" in await reader.error("request_promotion", harness="agent", revision="x", rationale="x")
    async with connect_http(
        url, create_token(app, "poor", harnesses=None, scopes=["evaluate"], calls_per_day=2)
    ) as poor:
        run = await poor.finish("run_evaluation", harness="agent")
    assert (run["status"], len(model.prompts)) == ("incomplete", 2)
    assert "token's daily budget" in run["message"]


async def test_the_example_agent_asks_for_its_own_promotion(app, url, make_harness, model):
    make_harness(*fees.harness())
    edit = {
        "rationale": "Use the passage.",
        "edits": [dict(zip(("path", "old", "new"), fees.PASSAGES_EDIT, strict=True))],
    }
    model.reply = lambda prompt: json.dumps(edit) if "evidence_lost" in prompt else fees.reply(prompt)
    token = create_token(app, "agent", harnesses=["agent"], scopes=["read", "propose", "evaluate", "request"])
    environment = {**os.environ, "REHARNESS_TOKEN": token, "OPENAI_BASE_URL": model.url}
    done = await anyio.run_process(
        [sys.executable, EXAMPLE, f"{url}/mcp", "agent", "scripted"], env=environment, stderr=subprocess.STDOUT
    )
    assert done.stdout == b"0.50 -> 1.00: awaiting_approval\n"


def test_tokens_at_the_command_line_are_never_stored_or_listed(app):
    secret = run_cli(
        "token", "create", "bot", "--all-harnesses", "--scopes", "read,propose", "--days", "7"
    ).stdout.strip()
    assert secret.startswith("rh_")
    assert run_cli("token", "revoke", "bot").returncode == 0
    assert run_cli("token", "list").stdout.startswith("bot  revoked  propose,read  all harnesses  until ")
    assert not any(secret.encode() in path.read_bytes() for path in app.home.glob("reharness.db*"))
    assert "in the clear" in run_cli("serve", "--http", "--host", "0.0.0.0").stderr
