import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from typer.testing import CliRunner

from reharness.cli.main import cli
from reharness.errors import ReharnessError
from reharness.evaluation.request import run_evaluation
from reharness.evaluation.runs.worker import run_to_end
from reharness.harnesses.revisions.points import accept_points, points_of
from reharness.promotion.review_report import review_report
from tests.support import slow
from tests.support.conversations import traces_of
from tests.support.http import serving
from tests.support.promotions import ask

SERVER = '''\
import os
from mcp.server.mcpserver import MCPServer

server, orders = MCPServer("orders"), {"A": "open"}

def state():
    return orders

@server.tool()
def status(order: str) -> str:
    """Tell an order's status."""
    return orders[order] + os.environ.get("SUFFIX", "")

@server.tool()
def refund(order: str) -> str:
    orders[order] = "refunded"
    return "done"

if __name__ == "__main__":
    server.run()
'''
MCP_AGENT = """\
import sys
from mcp import Client, StdioServerParameters

PLACES = {
    "http": "https://orders.example/mcp",
    "command": StdioServerParameters(command="npx", args=["orders-server", "--quiet"]),
    "script": StdioServerParameters(command=sys.executable, args=["orders_server.py"]),
    "module": StdioServerParameters(command="python", args=["-u", "-m", "orders_server"]),
    "shell": StdioServerParameters(command="sh", args=["-c", "python orders_server.py"]),
    "wrapped": StdioServerParameters(command="sh", args=["-c", f"cd . && {sys.executable} orders_server.py"]),
}

async def answer(place):
    async with Client(PLACES[place]) as client:
        said = [(await client.list_tools()).tools[0].description]
        for tool in ("refund", "status"):
            said.append((await client.call_tool(tool, {"order": "A"})).content[0].text)
        return " ".join(said)
"""
APP = """\
import json

orders = {}

def state():
    return orders

async def app(scope, receive, send):
    if scope["type"] == "http":
        orders[scope["path"]] = json.loads((await receive())["body"])
        await send({"type": "http.response.start", "status": 201, "headers": [(b"content-type", b"text/plain")]})
        await send({"type": "http.response.body", "body": scope["query_string"]})
"""
WSGI_APP = (
    APP.partition("async def")[0]
    + """\
def app(environ, start_response):
    orders[environ["PATH_INFO"]] = json.load(environ["wsgi.input"])
    start_response("201 Created", [("Content-Type", "text/plain")])
    return [environ["QUERY_STRING"].encode()]
"""
)
HTTP_AGENT = """\
import urllib.request
import aiohttp, httpx, requests, urllib3

URL, BODY = "https://shop.example/v1/refunds/A?why=late", {"euros": 5}

async def answer(client):
    if client == "aiohttp":
        async with aiohttp.ClientSession("https://shop.example") as session:
            return await (await session.post("/v1/refunds/A?why=late", json=BODY)).text()
    if client == "urllib":
        request = urllib.request.Request(URL, b'{"euros": 5}', {"Content-Type": "application/json"})
        return urllib.request.urlopen(request).read()
    if client == "urllib3":
        return urllib3.request("POST", URL, json=BODY).data
    return globals()[client].post(URL, json=BODY).text
"""
SEARCHING_AGENT = """\
import http.client

def answer(path):
    connection = http.client.HTTPConnection("127.0.0.1", 4141)
    connection.request("POST", "/services/docs" + path, "query", {"X-Agent": "1", "Content-Type": "text/plain"})
    reply = connection.getresponse()
    return reply.read() if reply.status == 200 else reply.status
"""


class Store(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.asked.append((self.path, dict(self.headers)))
        self.send_response(self.server.status)
        self.send_header("Location", "/elsewhere")
        self.send_header("Set-Cookie", "seen=1; Path=/")
        self.end_headers()
        self.wfile.write(body + b" with " + self.headers["api-key"].encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def store(monkeypatch):
    CliRunner().invoke(cli, ["key", "service", "docs"], input="open-sesame\n")
    monkeypatch.setattr("reharness.gateway.services.RETRY_SECONDS", (0,))
    with ThreadingHTTPServer(("127.0.0.1", 0), Store) as server:
        server.asked, server.status = [], 200
        server.settings = (
            f'[services.docs]\nhttp = "http://127.0.0.1:{server.server_port}"\nallow = ["POST /sets/*/search"]\n'
            'headers = { api-key = "{key}" }'
        )
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}).start()
        yield server
        server.shutdown()


def cases(inputs, **fields):
    return [{"input": text, "split": "feedback", **fields} for text in inputs]


async def evaluate(app, revision=None):
    return await run_to_end(app, run_evaluation(app, "agent", revision))


def actions(trace):
    return [(step.kind, step.name) for step in trace.steps if step.kind in ("effect", "tool")]


@slow
async def test_the_world_stands_in_for_an_mcp_server_on_http_and_on_stdio(app, make_harness):
    settings = """[world]\nmodule = "world.py"
[services.web]\nmcp = "https://orders.example/mcp"
[services.local]\nmcp = ["npx", "orders-server"]
[[effects]]\ncall = "web:refund"
[[effects]]\ncall = "local:refund"
"""
    checks = {"effects": [{"call": "refund"}], "final_state": {"A": "refunded"}}
    rows = cases(["command", "http"], expected="Tell an order's status. done refunded", **checks)
    make_harness({"agent.py": MCP_AGENT, "world.py": SERVER}, rows, settings)
    traces = traces_of(app, await evaluate(app))
    assert [(trace.error, trace.score) for trace in traces] == [(None, 1)] * 2
    assert actions(traces[1]) == [("effect", "web:refund"), ("tool", "web:status")]


async def test_a_server_in_the_folder_has_its_effects_intercepted(app, make_harness):
    rows = cases(
        ["module", "script", "shell", "wrapped"],
        expected="Tell an order's status. faked open",
        effects=[{"call": "refund"}],
    )
    settings = '[[effects]]\ncall = "orders_server:refund"\nreturns = "faked"'
    make_harness({"agent.py": MCP_AGENT, "orders_server.py": SERVER}, rows, settings)
    traces = traces_of(app, await evaluate(app))
    assert [(trace.error, trace.score) for trace in traces[:3]] == [(None, 1)] * 3
    assert actions(traces[1]) == [("effect", "orders_server:refund"), ("tool", "status")]
    assert "would run there unseen" in traces[3].error


async def test_the_descriptions_of_a_server_in_the_folder_can_be_revised(client, make_harness):
    server = SERVER.replace('    orders[order] = "refunded"', '    """Pay it back."""\n    orders[order] = "refunded"')
    make_harness({"agent.py": MCP_AGENT, "orders_server.py": server}, (), '[[effects]]\ncall = "orders_server:refund"')
    edits = {"Tell an order's status": "accepted", "Pay it back": "accepted", '"refunded"': "rejected"}
    for old, status in edits.items():
        proposal = await client.propose(
            "agent", ("orders_server.py", old, old.replace("e", "ee", 1).replace("it", "all"))
        )
        assert proposal["status"] == status, proposal["violations"]


@slow
async def test_only_allowed_tools_reach_a_real_mcp_server(app, make_harness, tmp_path, monkeypatch):
    monkeypatch.setenv("ORDERS_API_KEY", "open-sesame")
    (tmp_path / "real.py").write_text(SERVER)
    command = [sys.executable, str(tmp_path / "real.py")]
    agent = MCP_AGENT.replace('"npx", args=["orders-server", "--quiet"]', f'"{command[0]}", args={command[1:]}')
    settings = f"""[services.orders]\nmcp = {json.dumps(command)}\nallow = ["status"]\nenv = {{ SUFFIX = " {{key}}" }}
[[effects]]\ncall = "orders:refund"\nreturns = "faked"
"""
    make_harness({"agent.py": agent}, cases(["command"], effects=[{"call": "refund"}]), settings)
    assert traces_of(app, await evaluate(app))[0].output == "Tell an order's status. faked open [key]"
    (tmp_path / "real.py").unlink()
    assert traces_of(app, await evaluate(app))[0].steps[-1].replayed


@slow
@pytest.mark.parametrize(("path", "status"), [("/mcp", "finished"), ("/mcp/", "incomplete")])
async def test_a_real_mcp_server_on_http_is_reached_without_a_redirect(app, make_harness, path, status):
    real = {"__name__": "real"}
    exec(SERVER, real)
    with serving(real["server"].streamable_http_app()) as address:
        settings = f'[services.orders]\nmcp = "{address}{path}"\nallow = ["status"]'
        agent = MCP_AGENT.replace("https://orders.example/mcp", address + path)
        make_harness({"agent.py": agent}, cases(["http"], expected="open"), f'scorer = "contains"\n{settings}')
        run = await evaluate(app)
    assert (run.status, run.score, real["orders"]) == (status, 1 if status == "finished" else None, {"A": "open"})


@pytest.mark.parametrize("world", [APP, pytest.param(WSGI_APP, marks=slow)], ids=["asgi", "wsgi"])
async def test_unchanged_http_clients_reach_the_world(app, make_harness, world):
    settings = """[world]\nmodule = "world.py"\n[services.shop]\nhttp = "https://shop.example/v1"
[[effects]]\ncall = "shop:POST /v1/refunds/*"
"""
    effect = {"call": "POST /v1/refunds/*", "arguments": {"euros": 5, "why": "late", "path": "/v1/refunds/A"}}
    checks = {"expected": "why=late", "effects": [effect], "final_state": {"/v1/refunds/A": {"euros": 5}}}
    rows = cases(["aiohttp", "httpx", "requests", "urllib", "urllib3"], **checks)
    make_harness({"agent.py": HTTP_AGENT, "world.py": world}, rows, settings)
    assert [(trace.error, trace.score) for trace in traces_of(app, await evaluate(app))] == [(None, 1)] * 5


async def test_a_read_only_service_gets_allowed_routes_alone_and_is_replayed(app, make_harness, store):
    refused = ["/sets/a/delete", "/sets/../search", "/sets/%2e%2e/search", "/sets/a%2Fb/search", "/sets/a/b/search"]
    rows = cases(["/sets/a/search?k=3"], expected="query with [key]") + cases(refused, expected=400)
    make_harness({"agent.py": SEARCHING_AGENT}, rows, store.settings)
    assert [(await evaluate(app)).score for _ in range(2)] == [1, 1]
    ((path, headers),) = store.asked
    assert (path, headers["api-key"], headers["content-type"]) == ("/sets/a/search?k=3", "open-sesame", "text/plain")
    assert "x-agent" not in str(headers).lower()


async def test_no_cookie_and_no_other_method_reaches_a_service(app, make_harness, store):
    rows = cases(["/sets/a/search", "/sets/b/search"], expected="query with [key]")
    rows += cases(["/sets/c/search?_method=DELETE"], expected=400)
    agent = SEARCHING_AGENT.replace('"X-Agent": "1"', '"X-HTTP-Method-Override": "DELETE"')
    make_harness({"agent.py": agent}, rows, f"{store.settings}\n[limits]\ncases_at_once = 1")
    assert ((await evaluate(app)).score, len(store.asked)) == (1, 2)
    assert not any(word in str(store.asked).lower() for word in ("cookie", "delete"))


@pytest.mark.parametrize("status", [307, 401, 503])
async def test_a_service_that_fails_or_redirects_gives_no_score(app, make_harness, store, status):
    make_harness({"agent.py": SEARCHING_AGENT}, cases(["/sets/a/search"], expected="x"), store.settings)
    store.status = status
    run = await evaluate(app)
    assert (run.status, run.score, {path for path, _ in store.asked}) == ("incomplete", None, {"/sets/a/search"})
    assert f"HTTP {status}" in run.message


async def test_a_revision_that_is_held_for_review_gets_replay_only(app, client, make_harness, store, monkeypatch):
    rows = cases(["/sets/a/search", "/sets/b/search"], expected="query with [key]")
    make_harness(
        {
            "agent.py": SEARCHING_AGENT.replace("def answer", "SET = 'b'\n\ndef answer").replace(
                "+ path", "+ path.replace('/b', '/' + SET)"
            )
        },
        rows,
        store.settings,
    )
    revision = (await client.propose("agent", ("agent.py", "SET = 'b'", "SET = 'c'")))["revision"]
    with monkeypatch.context() as patch:
        patch.setattr("reharness.evaluation.stage.is_held", lambda *arguments: True)
        await evaluate(app, revision)
    assert sorted(path for path, _ in store.asked) == ["/sets/a/search", "/sets/b/search"]
    assert ((await evaluate(app, revision)).score, store.asked[-1][0]) == (1, "/sets/c/search")


async def test_a_request_waits_for_acceptance_where_a_held_revision_needs_the_real_service(
    app, client, make_harness, store
):
    rows = cases([f"/sets/{n}/search" for n in range(8)], expected="query with [key]", split="heldout")
    harness = make_harness({"agent.py": SEARCHING_AGENT}, rows, store.settings)
    doubtful = "import subprocess\n\ndef date():\n    subprocess.run(['date'])\n\ndef answer"
    proposal = await client.propose("agent", ("agent.py", '"query"', '"other"'), ("agent.py", "def answer", doubtful))
    revision = proposal["revision"]
    run = await ask(client, revision=revision)
    assert (proposal["status"], run["status"], run.get("verdict")) == ("needs_review", "incomplete", None)
    assert "reharness accept" in run["message"]

    accept_points(app, harness, revision, [point.id for point in points_of(app, harness, revision)])
    scores = review_report(app, (await ask(client, revision=revision))["run"]).evidence.scores
    assert [(row.score, row.errors) for row in scores[:2]] == [(0, 0), (1, 0)]


@pytest.mark.parametrize(
    ("effect", "message"),
    [
        ("billing:POST /refunds", r"without \[services.billing\]"),
        ("docs:refund", "cannot be intercepted"),
        ("docs:POST /sets/*/search", "cannot be in `allow`"),
        ("server:refund", "not defined"),
    ],
)
def test_an_effect_that_cannot_be_intercepted_stops_registration(make_harness, store, effect, message):
    with pytest.raises(ReharnessError, match=message):
        make_harness(
            {"agent.py": SEARCHING_AGENT, "server.js": ""}, (), f'{store.settings}\n[[effects]]\ncall = "{effect}"'
        )
