import anyio
import httpx
import pytest
from starlette.testclient import TestClient

from reharness.evaluation.runs.worker import wait_for
from reharness.harnesses.registry import sync_harness
from reharness.promotion.decisions import approve, find_request, measure_anyway
from reharness.web.review.app import review_app
from reharness.web.review.rendering import excerpt
from reharness_policies.access import Caller
from reharness_store.results import save_results
from reharness_store.runs import RunRow
from tests.support import fees
from tests.support.client import run_cli
from tests.support.promotions import AGENT, cases, commit_all, git, judged, store_revision
from tests.support.review import Tab, review_link
from tests.support.traces import result_of


@pytest.fixture
def waiting(app, make_harness):
    return judged(app, make_harness({"agent.py": AGENT}), {"agent.py": AGENT + "# \u202e\n"}, requester="ana")


@pytest.fixture
def approvers():
    return {
        "ana's": Caller("ana", operator=True),
        "ben's": Caller("ben", operator=True),
        "di's": Caller("di", operator=True),
        "cy's": Caller("cy", harnesses=frozenset({"other"}), operator=True),
        "an agent's": Caller("agent"),
    }


@pytest.fixture
def web(app, approvers):
    with TestClient(review_app(app, approvers.get, link_key="secret"), base_url="http://127.0.0.1:8000") as web:
        yield web


def test_the_link_works_once_and_nothing_shows_without_it(web, waiting):
    for refused in (web.get("/"), web.get("/?key=wróng"), web.post("/", data={"credential": "an agent's"})):
        assert refused.status_code == 401
    home = web.get("/?key=secret")
    assert waiting.id in home.text
    assert "default-src 'none'" in home.headers["content-security-policy"]
    # Any local server is sent the cookies of `/`, so they must open nothing.
    again = web.get("/")
    assert (again.status_code, again.request.headers["cookie"].count("=")) == (401, 1)
    assert web.get("/?key=secret").status_code == 401
    assert web.get(home.url, headers={"host": "elsewhere.test:8000"}).status_code == 400
    web.cookies.clear()
    assert web.get(home.url).status_code == 401


def test_a_decision_needs_the_pages_own_form(app, web, waiting):
    tab = Tab(web, "ben's", waiting)
    assert "# &lt;U+202E&gt;" in tab.text
    assert tab.click("approve", csrf="").status_code == 403
    elsewhere = {"origin": "http://127.0.0.1:9000"}
    assert web.post(tab.url, data=tab.form | {"action": "approve"}, headers=elsewhere).status_code == 403
    assert tab.click("approve", reason="x" * 100_000).status_code == 403
    assert find_request(app, waiting.id).decision is None
    assert "Approved by ben" in tab.click("approve").text


def test_approvers_are_held_to_their_name_their_harnesses_and_their_credential(app, web, waiting, approvers):
    assert "someone else" in Tab(web, "ana's", waiting).click("approve").text
    assert "no request" in Tab(web, "cy's", waiting).text
    tab = Tab(web, "ben's", waiting)
    del approvers["ben's"]
    assert tab.click("approve").status_code == 401
    assert find_request(app, waiting.id).decision is None


def test_the_command_takes_approver_credentials_but_no_mcp_token(waiting):
    token = run_cli("token", "create", "ana", "--all-harnesses").stdout.strip()
    credential = run_cli("token", "create", "ben", "--approver").stdout.strip()
    with review_link() as link, httpx.Client(follow_redirects=True, trust_env=False) as web:
        web.base_url, web.timeout = link.partition("?")[0], 60
        assert web.post("/", data={"credential": token}).status_code == 401
        assert "Approved by ben" in Tab(web, credential, waiting).click("approve").text


@pytest.mark.both_stores
@pytest.mark.parametrize("meanwhile", [["reject"], ["approve", "rollback"]])
def test_an_old_tab_overrides_no_colleague(app, web, waiting, meanwhile):
    old, colleague = Tab(web, "ben's", waiting), Tab(web, "di's", waiting)
    for action in meanwhile:
        colleague.reload().click(action, reason="It leaks prices.")
    refusal = old.click("approve", reason="Looks good.")
    assert refusal.status_code == 409
    assert "Since you opened it, di has" in refusal.text
    assert find_request(app, waiting.id).note == "It leaks prices."
    history = old.reload().click("approve", reason="Fixed upstream.").text
    assert history.count("“It leaks prices.”") == len(meanwhile)
    assert history.index("by di") < history.index("Approved by ben")
    assert waiting.id in web.get(old.home, params={"q": "UPSTREAM"}).text.partition("Requests that match")[2]


def test_a_double_click_shows_the_decided_request(app, web, make_harness):
    approve(app, judged(app, make_harness({"agent.py": AGENT}), {"first.py": ""}).id)
    harness = sync_harness(app, "agent", "read")
    tab = Tab(web, "ben's", judged(app, harness, {"second.py": ""}))
    for action, outcome in [("reject", "Rejected"), ("approve", "Approved"), ("rollback", "Rolled back")]:
        tab.reload().click(action, reason="Why not.")
        second = tab.click(action, reason="Why not.")
        assert (second.status_code, second.text.count(f"{outcome} by ben")) == (200, 1)
    assert (harness.folder / "first.py").exists()


def test_a_refusal_gives_the_form_back_with_its_cause(app, web, make_harness):
    tab = Tab(web, "ben's", judged(app, make_harness({"agent.py": AGENT}), {"new.py": ""}, "inconclusive"))
    unreasoned = tab.click("approve").text
    assert "give a reason" in unreasoned
    assert "Override and approve" in unreasoned
    assert f">{'x' * 2001}</textarea>" in tab.click("approve", reason="x" * 2001).text
    assert "Approved by ben" in tab.click("approve", reason="abc\r\n" * 500).text  # 2,000 as a browser counts
    for address in (f"{tab.home}nowhere", f"{tab.home}requests/nothing", "/nowhere"):
        assert "Back to the requests" in web.get(address).text


def test_a_typo_in_the_folder_leaves_the_rollback_within_reach(app, web, make_harness):
    harness = make_harness({"agent.py": AGENT}, cases(2))
    request, other = (judged(app, harness, {name: ""}) for name in ("a.py", "b.py"))
    approve(app, request.id)
    (harness.folder / "cases.jsonl").write_text("half a line {")
    tab = Tab(web, "ben's", request)
    assert "The harness folder has a fault" in tab.text
    assert request.id in web.get(tab.home).text
    assert "Rolled back by ben" in tab.click("rollback").text
    assert 'value="approve"' not in Tab(web, "ben's", other).text


def test_a_decision_on_a_branch_keeps_saying_what_to_merge(app, web, make_harness):
    harness = make_harness({"agent.py": AGENT}, manifest_extra="[promotion]\nbranch = true")
    commit_all(harness.folder)
    request = judged(app, harness, {"new.py": ""})
    tab = Tab(web, "ben's", request)
    for action, branch in [("approve", "promote"), ("rollback", "roll-back")]:
        tab.click(action)
        assert f"Merge branch reharness/{branch}-{request.id} for this to take effect" in tab.reload().text
        assert "Nothing is waiting" not in web.get(tab.home).text
        git(harness.folder, "merge", f"reharness/{branch}-{request.id}")
        assert "to take effect" not in tab.reload().text


def test_a_commit_that_fails_after_the_files_are_written_stays_on_the_page(app, web, make_harness):
    harness = make_harness({"agent.py": AGENT})
    commit_all(harness.folder)
    (harness.folder / ".git/refs/heads/main.lock").touch()
    tab = Tab(web, "ben's", judged(app, harness, {"new.py": ""}))
    tab.click("approve")
    assert "Wrote new.py, but you need to commit that yourself" in tab.reload().text
    assert (harness.folder / "new.py").exists()


def test_every_request_stays_reachable(app, web, waiting):
    harness = sync_harness(app, "agent", "read")
    oldest = judged(app, harness, {"old.py": ""}, "refused", rationale="100% sure")
    approve(app, waiting.id)
    for number in range(31):
        judged(app, harness, {f"try_{number}.py": ""}, "refused")
    home = Tab(web, "ben's", waiting).home
    first = web.get(home).text
    assert (waiting.id in first, oldest.id in first, "page=1" in first) == (True, False, True)
    assert oldest.id in web.get(home, params={"page": 1}).text
    assert web.get(home, params={"q": "%"}).text.partition("Requests that match")[2].count("/requests/") == 1


def test_a_link_leads_through_signing_in_and_signing_out_ends_the_session(web, waiting):
    asked = web.get(f"/s/someone-elses/requests/{waiting.id}")
    assert f'name="destination" value="/requests/{waiting.id}"' in asked.text
    for destination, end in [(f"/requests/{waiting.id}", waiting.id), ("//elsewhere.test", "/")]:
        arrived = web.post("/", data={"credential": "ben's", "destination": destination})
        assert (arrived.url.host, arrived.url.path.endswith(end)) == ("127.0.0.1", True)
    tab = Tab(web, "ben's", waiting)
    cookies = web.get(tab.url).request.headers["cookie"]
    web.post(f"{tab.home}sign-out", data=tab.form)
    assert web.get(tab.url, headers={"cookie": cookies}).status_code == 401


def test_the_chart_leaves_out_unfinished_runs_and_keeps_its_split(app, web, waiting):
    harness = sync_harness(app, "agent", "read")

    def measured(revision, split, count, status="finished"):
        run = f"run_{revision}_{split}"
        fields = {"harness": "agent", "kind": "promotion", "request_key": run, "caller": {}, "setup": {}}
        results = [result_of(revision, split, case=f"c{n}", score=1, calls=1, tokens=9) for n in range(count)]
        with app.store.write() as session:
            session.add(RunRow(id=run, parameters={}, status=status, **fields))
            save_results(session, "agent", run, results)
        return revision[:8]

    for split in ("heldout", "selection"):
        measured(waiting.live, split, 10)
        measured(waiting.revision, split, 10)
    others = [store_revision(app, harness, {f"other_{n}.py": ""}) for n in range(3)]
    cancelled, whole = measured(others[0], "heldout", 9, "cancelled"), measured(others[1], "heldout", 10)
    for other in others:
        measured(other, "selection", 10)
    page = Tab(web, "ben's", waiting).text
    assert "Held-out score against cost" in page
    assert (f"{whole}: 1.000" in page, f"{cancelled}: 1.000" in page) == (True, False)


def test_a_diff_labels_what_its_lines_cannot_show(app, web, make_harness):
    files = {"gone.py": "A = 1\n", "end.py": "B = 2\n", "dos.py": "C = 3\r\n"}
    harness = make_harness(files | {"agent.py": AGENT + "import dos, end, gone\n"})
    changes = {"gone.py": None, "end.py": "B = 2", "dos.py": "C = 3\n", "new.py": 'D = "שלום עולם" < "مرحبا"\n'}
    request = judged(app, harness, changes)
    page = Tab(web, "ben's", request).text
    for shown in ("deleted file", "B = 2<small>no newline at end of file", "C = 3<small>CRLF", "C = 3<small>LF"):
        assert shown in page
    assert "&#34;<bdi>שלום עולם</bdi>&#34; &lt; &#34;<bdi>مرحبا</bdi>" in page


def test_long_steps_are_cut_around_their_difference():
    old, new = ("same " * 9000 + word + " tail" * 9000 for word in ("before", "after"))
    assert "before" in excerpt(old, new)
    assert "after" in excerpt(new, old)
    assert len(excerpt(old, new)) < 20_100
    assert excerpt(old, old).startswith("same")


async def test_a_case_shows_its_expected_effect_and_its_breach_and_costs_are_in_dollars(app, client, web, make_harness):
    files, _, manifest = fees.harness()
    files["agent.py"] = files["agent.py"].replace('return "cancelled"', "pass")
    files["agent.py"] += "\n\ndef main(request, ctx):\n    ctx.llm('Hello')\n    return answer(request, ctx)\n"
    paid = [{"call": "pay", "arguments": {"euros": 21}}]
    rows = [{"id": "refund", "input": 20, "effects": paid, "guards": {"agent:confirm": True}, "split": "heldout"}]
    make_harness(files, rows, manifest, entrypoint="agent:main", executor="input_price = 1e3\noutput_price = 1e3")
    revision = (await client.propose("agent", ("agent.py", "Hello", "Good day")))["revision"]
    await client.finish("request_promotion", harness="agent", revision=revision, rationale="Politer.")
    request = find_request(app, revision)
    await client.finish("get_run", run=measure_anyway(app, request.id))
    tab = Tab(web, "ben's", request)
    assert "$0.012" in tab.text
    assert ("<h3>Breached" in tab.text, 'value="approve"' in tab.text) == (True, False)
    expected, _, sides = web.get(f"{tab.url}/cases/0").text.partition('<div class="sides">')
    assert ("Expected effect" in expected, ">null<" in expected) == (True, False)
    assert "agent:pay has " in sides
    assert 'class="callout bad"' in sides


def test_the_page_resumes_a_run_that_was_abandoned(app, web, make_harness):
    request = judged(app, make_harness({"agent.py": AGENT}, cases(1)), {"agent.py": AGENT + "# new\n"}, "inconclusive")
    run = measure_anyway(app, request.id)
    tab = Tab(web, "ben's", request)
    assert "cases are running" in tab.text
    anyio.run(wait_for, app, run, 20, None)
    assert "cases are running" not in tab.reload().text
