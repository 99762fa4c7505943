"""The review page, as a person's browser meets it."""

import re
import shutil
import subprocess
from contextlib import asynccontextmanager, contextmanager

from tests.support import needs
from tests.support.client import REHARNESS


class Tab:
    """A request's page, or the one at `path`, as it was when it was opened."""

    def __init__(self, web, credential, request=None, path=""):
        self.web, self.home = web, str(web.post("/", data={"credential": credential}).url)
        self.url = self.home + (path or f"requests/{request.id}")
        self.reload()

    def reload(self):
        self.text = self.web.get(self.url).text
        self.form = dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', self.text))
        return self

    def click(self, action, **fields):
        return self.web.post(self.url, data=self.form | {"action": action} | fields)


@contextmanager
def review_link(*options):
    with subprocess.Popen([REHARNESS, "review", *options], stdout=subprocess.PIPE, text=True) as server:
        try:
            yield next(line.strip() for line in server.stdout if line.startswith("http"))
        finally:
            server.terminate()


@asynccontextmanager
async def chromium_page(**options):
    from playwright.async_api import async_playwright, expect

    needs(chromium := shutil.which("chromium"), "Chromium")
    expect.set_options(timeout=60_000)
    async with async_playwright() as playwright:
        yield await (await playwright.chromium.launch(executable_path=chromium)).new_page(**options)
