"""Which key goes to which address. Where that is a provider's own, the test stops at working it out."""

import os
import ssl
import stat
import subprocess

import pytest
import truststore
from aiohttp import web

from reharness.core.manifest import Model
from reharness.core.vendors import VENDORS
from reharness.errors import ReharnessError, RunInterrupted
from reharness.gateway.endpoint import Endpoint
from reharness.gateway.gateway import open_gateway
from reharness.gateway.keys import find_key, known_vendor, store_key
from reharness.gateway.shell_settings import apply_shell_settings, save_shell_settings, unsaved_shell_settings
from reharness.gateway.translation import litellm_module
from tests.support import needs
from tests.support.client import run_cli
from tests.support.replies import ask

pytestmark = pytest.mark.filterwarnings("ignore:.*ReadOnly")  # pydantic, about litellm's types
OPENAI = VENDORS["openai"]


@pytest.fixture(autouse=True)
def own_environment(monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())


async def test_a_stored_key_is_private_and_comes_before_the_environments(app, harness, upstream):
    done = run_cli("key", "set", "OpenAI", input="stored-key\r\n")
    assert (done.returncode, "stored-key" in done.stdout + done.stderr) == (0, False)
    for text, base in [("export KEY=x", None), ("", None), ("key", "proxy.invalid")]:
        with pytest.raises(ReharnessError, match="Nothing was stored"):
            store_key(app.home, OPENAI, text, base)
    (path,) = (app.home / "keys").iterdir()
    assert (path.name, stat.S_IMODE(path.stat().st_mode)) == ("openai", 0o600)
    async with open_gateway(app, harness(), "run") as gateway:
        await ask(gateway)
    assert upstream.headers[0]["Authorization"] == "Bearer stored-key"


def test_a_key_is_stored_only_for_a_provider_that_exists():
    assert [known_vendor(name).name for name in ("GOOGLE_API_KEY", "ollama_chat", "nebius")] == [
        "gemini",
        "ollama",
        "nebius",
    ]
    for name, advice in [("opneai", "Did you mean `openai`"), ("../openai", "No provider")]:
        with pytest.raises(ReharnessError, match=advice):
            known_vendor(name)


async def test_a_proxys_key_goes_to_the_proxy_alone(app, harness, upstream):
    del os.environ["OPENAI_API_KEY"]
    store_key(app.home, OPENAI, "proxy-key", upstream.url)
    assert find_key(app.home, OPENAI, OPENAI.base) is find_key(app.home, OPENAI, "http://127.0.0.1:1/v1") is None
    store_key(app.home, OPENAI, "real-key")
    async with open_gateway(app, harness(), "run") as gateway:
        await ask(gateway)
    assert upstream.headers[0]["Authorization"] == "Bearer proxy-key"


def test_a_desktop_clients_server_gets_the_shells_address(app, tmp_path):
    def base():
        return Endpoint(Model(model="openai/any"), tmp_path).base

    os.environ |= {"OPENAI_BASE_URL": "http://127.0.0.1:1/v1", "SSL_CERT_FILE": "/ca.pem"}
    save_shell_settings(app.home)
    del os.environ["OPENAI_BASE_URL"], os.environ["SSL_CERT_FILE"]
    assert unsaved_shell_settings(app.home) == ["OPENAI_BASE_URL", "SSL_CERT_FILE"]
    save_shell_settings(app.home, only_for=VENDORS["anthropic"])
    apply_shell_settings(app.home)
    assert (base(), os.environ["SSL_CERT_FILE"]) == ("http://127.0.0.1:1/v1", "/ca.pem")
    assert "test-key" not in (app.home / "shell.json").read_text()
    del os.environ["OPENAI_BASE_URL"]
    os.environ["OPENAI_API_BASE"] = "http://127.0.0.1:2/v1"
    apply_shell_settings(app.home)
    assert base() == "http://127.0.0.1:2/v1"


@pytest.mark.parametrize("vendor", ["sambanova", "deepinfra", "groq"])
async def test_openais_key_never_stands_in_for_another_providers(app, harness, upstream, vendor):
    async with open_gateway(app, harness(f"{vendor}/any"), "run") as gateway:
        await ask(gateway)
    assert "test-key" not in str(upstream.headers[0])


def test_the_vendors_addresses_are_litellms():
    theirs = {name: litellm_module().get_llm_provider(f"{name}/any")[3] for name in VENDORS}
    assert all(base in (None, VENDORS[name].base) for name, base in theirs.items())
    assert sum(base is not None for base in theirs.values()) > 5


def test_litellm_trusts_the_systems_store_too():
    os.environ |= {"SSL_CERT_FILE": "", "SSL_CERT_DIR": ""}
    handler = litellm_module().llms.custom_httpx.http_handler
    assert isinstance(handler.get_ssl_configuration(cached=False), truststore.SSLContext)


async def test_a_certificate_is_trusted_only_if_the_system_or_the_shell_names_it(app, harness, upstream, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout {key} -out {certificate}".split()
    needs(subprocess.run(["which", "openssl"], capture_output=True).stdout, "openssl")
    subprocess.run([*command, "-addext", "subjectAltName=IP:127.0.0.1"], check=True, capture_output=True)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(certificate, key)
    runner = web.ServerRunner(web.Server(upstream.handle), shutdown_timeout=0.01)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=context).start()
    secure = harness(api_base=f"https://127.0.0.1:{runner.addresses[0][1]}/v1")
    try:
        for file, error in [("", "failed the TLS check"), (str(key), "no file of certificates")]:
            os.environ |= {"SSL_CERT_FILE": file, "SSL_CERT_DIR": ""}
            async with open_gateway(app, secure, "run") as gateway:
                with pytest.raises(RunInterrupted, match=error):
                    await ask(gateway)
        os.environ["SSL_CERT_FILE"] = str(certificate)
        async with open_gateway(app, secure, "run") as gateway:
            assert (await ask(gateway)).output == "ok"
    finally:
        await runner.cleanup()
    assert len(upstream.requests) == 1
