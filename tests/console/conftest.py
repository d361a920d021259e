from contextlib import ExitStack, closing
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.console import environments
from tests.console.harness import CHROMIUM, PATIENCE, chromium, running
from tests.console.proxy import Proxy
from tests.needs import require

TINY = {
    "expert": "human",
    "rounds": 3,
    "rollout.envs": 1,
    "train.steps": 20,
    "policy.hidden": [8],
    "evaluation.episodes": 2,
}


# No wider: Playwright keeps an event loop running in this thread, and other tests start their own.
@pytest.fixture(scope="module")
def browser():
    require(CHROMIUM, "Chromium is not on PATH.")
    expect.set_options(timeout=1000 * PATIENCE)
    with chromium() as launched:
        yield launched


@pytest.fixture
def stack(browser):
    with ExitStack() as exits:
        yield exits


@pytest.fixture
def start(stack, tmp_path):
    """Starts a tiny run on one of `environments.py`'s classes."""

    def start(environment, settings, name="run"):
        return stack.enter_context(
            running(tmp_path / name, {"env": f"{environments.__file__}:{environment}"} | TINY | settings)
        )

    return start


@pytest.fixture
def proxy_for(stack):
    return lambda run: stack.enter_context(closing(Proxy(run.url)))


@pytest.fixture
def visit(browser, stack):
    """Opens a link as another person would. A page error, or a request to another origin, fails the test."""
    faults = []

    def visit(link, **options):
        context = stack.enter_context(browser.new_context(**options))
        context.set_default_timeout(1000 * PATIENCE)
        page = context.new_page()

        def check_origin(request):
            if urlsplit(request.url).netloc not in ("", urlsplit(link).netloc):
                faults.append(f"A request to {request.url}")

        page.on("request", check_origin)
        page.on("websocket", check_origin)
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.goto(link)
        return page

    yield visit
    assert faults == []
