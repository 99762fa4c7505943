import re
import shutil
import subprocess
from contextlib import contextmanager

import anyio
import httpx
import pytest
from starlette.testclient import TestClient

from reharness.evaluation.runs.worker import wait_for
from reharness.promotion.decisions import find_request, measure_anyway
from reharness.web.review.app import review_app
from reharness.web.tokens import create_token
from reharness_policies.access import Caller
from tests.support import needs
from tests.support.client import REHARNESS
from tests.support.promotions import AGENT, THINK, cases, judged, reply

MARKUP = "<img src=x onerror=\"document.title='ran'\">"


@pytest.fixture
def waiting(app, make_harness):
    return judged(app, make_harness({"agent.py": AGENT}), {"agent.py": AGENT + "# \u202e\n"}, requester="ana")


@pytest.fixture
def approvers():
    return {
        "ana's": Caller("ana", operator=True),
        "ben's": Caller("ben", operator=True),
        "cy's": Caller("cy", harnesses=frozenset({"other"}), operator=True),
        "an agent's": Caller("agent"),
    }


@pytest.fixture
def web(app, approvers):
    with TestClient(review_app(app, approvers.get, link_key="secret"), base_url="http://127.0.0.1:8000") as web:
        yield web


def open_request(web, credential, request):
    url = f"{web.post('/', data={'credential': credential}).url}requests/{request.id}"
    page = web.get(url)
    return url, page, "".join(re.findall(r'name="csrf" value="([^"]+)"', page.text))


def test_the_link_works_once_and_nothing_shows_without_it(web, waiting):
    for refused in (web.get("/"), web.get("/?key=wróng"), web.post("/", data={"credential": "an agent's"})):
        assert refused.status_code == 401
    home = web.get("/?key=secret")
    assert waiting.id in home.text
    assert "default-src 'none'" in home.headers["content-security-policy"]
    assert "cookie" not in web.get("/").request.headers
    assert web.get("/?key=secret").status_code == 401
    assert web.get(home.url, headers={"host": "elsewhere.test:8000"}).status_code == 400
    web.cookies.clear()
    assert web.get(home.url).status_code == 401


def test_a_decision_needs_the_pages_own_form(app, web, waiting):
    url, page, csrf = open_request(web, "ben's", waiting)
    assert "# &lt;U+202E&gt;" in page.text
    form = {"action": "approve", "csrf": csrf}
    assert web.post(url, data=form | {"csrf": ""}).status_code == 403
    assert web.post(url, data=form, headers={"origin": "http://127.0.0.1:9000"}).status_code == 403
    assert web.post(url, data=form | {"reason": "x" * 100_000}).status_code == 403
    assert find_request(app, waiting.id).decision is None
    assert "Approved by ben" in web.post(url, data=form).text


def test_approvers_are_held_to_their_name_their_harnesses_and_their_credential(app, web, waiting, approvers):
    url, _, csrf = open_request(web, "ana's", waiting)
    assert "someone else" in web.post(url, data={"action": "approve", "csrf": csrf}).text
    assert "no request" in open_request(web, "cy's", waiting)[1].text
    url, _, csrf = open_request(web, "ben's", waiting)
    del approvers["ben's"]
    assert web.post(url, data={"action": "approve", "csrf": csrf}).status_code == 401
    assert find_request(app, waiting.id).decision is None


@contextmanager
def review_link(*options):
    with subprocess.Popen([REHARNESS, "review", *options], stdout=subprocess.PIPE, text=True) as server:
        try:
            yield next(line.strip() for line in server.stdout if line.startswith("http"))
        finally:
            server.terminate()


def test_the_command_takes_approver_credentials_but_no_mcp_token(app, waiting):
    token, ana, ben = (
        create_token(app, name, harnesses=None, approver=n > 0) for n, name in enumerate(["ana", "ana", "ben"])
    )
    with (
        review_link("--allow-host", "review.test") as link,
        httpx.Client(follow_redirects=True, trust_env=False) as web,
    ):
        web.base_url, web.timeout = link.partition("?")[0], 60
        assert web.post("/", data={"credential": token}).status_code == 401
        assert web.get("/style.css", headers={"host": "review.test"}).status_code == 200
        for credential, outcome in [(ana, "someone else"), (ben, "Approved by ben")]:
            url, _, csrf = open_request(web, credential, waiting)
            assert outcome in web.post(url, data={"action": "approve", "csrf": csrf}).text


async def test_a_person_overrides_and_rolls_back_in_chromium(client, model, make_harness):
    from playwright.async_api import async_playwright, expect

    needs(chromium := shutil.which("chromium"), "Chromium")
    model.reply = reply
    rows = [case | {"id": f"{MARKUP} {case['id']}", "input": f"{MARKUP} {case['input']}"} for case in cases(3)]
    source = AGENT.replace("\n", f"\nLIMIT = 50  # {MARKUP}\n", 1)
    harness = make_harness({"agent.py": source}, rows, '[protect]\nsymbols = ["agent:LIMIT"]')
    revision = (await client.propose("agent", THINK))["revision"]
    await client.finish("request_promotion", harness="agent", revision=revision, rationale=MARKUP)
    expect.set_options(timeout=60_000)

    async with async_playwright() as playwright:
        with review_link() as link:
            page = await (await playwright.chromium.launch(executable_path=chromium)).new_page()
            complaints = []
            page.on("console", lambda message: complaints.append(message.text))
            await page.goto(link)
            await page.get_by_text(MARKUP).click()
            await expect(page.locator("tr.protected")).to_contain_text(f"LIMIT = 50  # {MARKUP}")
            await page.get_by_role("button", name="Run its cases").click()
            await page.locator(".chips a.fixed").first.click(timeout=60_000)
            await expect(page.locator(".trace")).to_contain_text([f"Guess: {MARKUP}", f"Think: {MARKUP}"])
            assert await page.locator("img").count() == 0
            await page.go_back()

            await page.get_by_label("Reason").fill("Three cases are all we have.")
            await page.get_by_role("button", name="Override and approve").click()
            await expect(page.get_by_role("status")).to_have_text("Wrote agent.py.")
            assert "Think" in (harness.folder / "agent.py").read_text()
            await page.get_by_role("button", name="Roll back").click()
            await expect(page.locator(".badge")).to_have_text("Rolled back")
            assert (harness.folder / "agent.py").read_text() == source
            assert complaints == []


def test_the_page_resumes_a_run_that_was_abandoned(app, web, make_harness):
    request = judged(app, make_harness({"agent.py": AGENT}, cases(1)), {"agent.py": AGENT + "# new\n"}, "inconclusive")
    run = measure_anyway(app, request.id)
    assert "cases are running" in open_request(web, "ben's", request)[1].text
    anyio.run(wait_for, app, run, 20, None)
    assert "cases are running" not in open_request(web, "ben's", request)[1].text
