"""Fixtures: a real server on a free port, and a real browser."""

import os
import shutil
import threading
from pathlib import Path

import httpx
import pytest

from headwater import Project
from headwater.server import bundle
from headwater.server.listen import Server

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


class Served:
    """`guest` has no token, and `owner` has it."""

    def __init__(self, project, port=0, **options):
        self._server = Server(project, port, **options)
        self._thread = threading.Thread(target=self._server.run)
        self._thread.start()
        self.address, self.link, self.token = self._server.address, self._server.link, self._server.token
        self.port = int(self.address.rpartition(":")[2])
        plain = {"base_url": self.address, "trust_env": False, "verify": False, "timeout": 60}
        self.guest = httpx.Client(**plain)
        self.owner = httpx.Client(**plain, headers={"authorization": f"Bearer {self.token}"})

    def close(self):
        self.guest.close()
        self.owner.close()
        self._server.stop()
        self._thread.join()


@pytest.fixture
def serve():
    """Serves a workbench, or with None no project."""
    started = []

    def start(workbench, now=None, **options):
        started.append(Served(workbench and Project(workbench.root, now=now), **options))
        return started[-1]

    yield start
    for each in started:
        each.close()


@pytest.fixture
def shop(project):
    example = Path(__file__).parents[2] / "examples" / "shop"
    shutil.copytree(example, project.root, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*", "*.duckdb*"))
    return project


def require(is_there, what):
    if not is_there:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"this needs {what}")


@pytest.fixture(scope="session")
def built_app():
    require(bundle.is_built(), "the web app: run `npm ci && npm run build` in web/")


@pytest.fixture(scope="module")
def browser(built_app):
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("google-chrome")
    require(program, "chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def page(browser):
    """A test fails too if its page raises, breaks the content policy or asks another host for anything."""
    from playwright.sync_api import expect

    expect.set_options(timeout=20_000)
    faults, local = [], ("http://127.0.0.1:", "file:", "data:", "blob:")
    with browser.new_context(viewport={"width": 1600, "height": 900}) as context:
        opened = context.new_page()
        opened.on("pageerror", faults.append)
        opened.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
        opened.on("request", lambda request: request.url.startswith(local) or faults.append(request.url))
        yield opened
    assert faults == []
