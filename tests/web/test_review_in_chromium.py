import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

from reharness.web.tokens import create_token
from tests.support import needs, slow
from tests.support.promotions import AGENT, THINK, cases, judged, reply
from tests.support.review import chromium_page, review_link

MARKUP = "<img src=x onerror=\"document.title='ran'\">"
NGINX = """\
user root; daemon off; master_process off; pid pid; events {{}}
http {{
  access_log off;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  server {{
    listen 127.0.0.1:{port} ssl; ssl_certificate cert.pem; ssl_certificate_key key.pem;
    location / {{
      proxy_pass {upstream};
      proxy_set_header Host $http_host;
      proxy_set_header X-Forwarded-Proto https;
    }}
  }}
}}
"""


@slow
async def test_a_person_overrides_and_rolls_back(client, model, make_harness):
    from playwright.async_api import expect

    model.reply = reply
    rows = [case | {"id": f"{MARKUP} {case['id']}", "input": f"{MARKUP} {case['input']}"} for case in cases(3)]
    source = AGENT.replace("\n", f"\nLIMIT = 50  # {MARKUP}\n", 1)
    harness = make_harness({"agent.py": source}, rows, '[protect]\nsymbols = ["agent:LIMIT"]')
    revision = (await client.propose("agent", THINK))["revision"]
    await client.finish("request_promotion", harness="agent", revision=revision, rationale=MARKUP)

    async with chromium_page(viewport={"width": 390, "height": 844}) as page:
        with review_link() as link:
            complaints = []
            page.on("console", lambda message: complaints.append(message.text))
            await page.goto(link)
            await page.get_by_text(MARKUP).click()
            await expect(page.locator("tr.protected")).to_contain_text(f"LIMIT = 50  # {MARKUP}")
            await page.get_by_role("button", name="Run its cases").click()
            await page.locator(".chips a.fixed").first.click(timeout=60_000)
            await expect(page.locator(".trace")).to_contain_text([f"Guess: {MARKUP}", f"Think: {MARKUP}"])
            assert await page.locator("img").count() == 0

            await page.goto(link.partition("?")[0])
            await page.get_by_text(MARKUP).click()
            await expect(page.get_by_label("Reason")).to_be_in_viewport()
            for _ in range(4):
                await page.keyboard.press("Tab")
            await expect(page.get_by_label("Reason")).to_be_focused()
            await page.keyboard.type("Three cases are all we have.")
            await page.get_by_role("button", name="Override and approve").click()
            await expect(page.get_by_role("status")).to_have_text("Wrote agent.py.")
            assert "Think" in (harness.folder / "agent.py").read_text()
            await page.get_by_role("button", name="Roll back").dblclick()
            await expect(page.locator(".badge")).to_have_text("Rolled back")
            assert (harness.folder / "agent.py").read_text() == source
            assert complaints == []

            await page.get_by_role("button", name="Sign out").click()
            await expect(page.get_by_label("Approver credential")).to_be_visible()


@contextmanager
def https_proxy(folder, upstream):
    needs(shutil.which("nginx") and shutil.which("openssl"), "nginx and openssl")
    certificate = (
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem -subj /CN=x"
    )
    subprocess.run(["openssl", *certificate.split()], cwd=folder, check=True, capture_output=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (folder / "nginx.conf").write_text(NGINX.format(port=port, upstream=upstream))
    with subprocess.Popen(["nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as nginx:
        try:
            while nginx.poll() is None:
                with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.02)
            yield port
        finally:
            nginx.terminate()


@slow
async def test_a_colleague_follows_a_link_through_an_https_proxy(app, make_harness, tmp_path):
    from playwright.async_api import expect

    request = judged(app, make_harness({"agent.py": AGENT}), {"new.py": ""})
    credential = create_token(app, "ben", harnesses=None, approver=True)
    # Chromium resolves every name under `localhost` to loopback by itself.
    with (
        review_link("--allow-host", "review.localhost") as link,
        https_proxy(tmp_path, link.partition("/?")[0]) as port,
    ):
        async with chromium_page(ignore_https_errors=True) as page:
            await page.goto(f"https://review.localhost:{port}/s/anas-session/requests/{request.id}")
            await page.get_by_label("Approver credential").fill(credential)
            await page.get_by_role("button", name="Sign in").click()
            await page.get_by_role("button", name="Approve").click()
            await expect(page.locator(".badge")).to_have_text("Approved")
            assert {(cookie["secure"], cookie["httpOnly"]) for cookie in await page.context.cookies()} == {(True, True)}
