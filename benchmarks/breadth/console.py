"""The console in headless Chromium, from an empty cache, beside a page with nothing else on it."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from http.client import HTTPConnection

from playwright.sync_api import Browser

from benchmarks.breadth.bare_server import bare_server
from benchmarks.breadth.http_calls import fetch
from benchmarks.breadth.rows import Row, Timing
from benchmarks.breadth.stage import Stage
from benchmarks.people.browser import chromium

TITLE = "The console on a run of 100 rounds, and of 1,000"

_POLLS = 2
_PAGE = """<!doctype html><div id="chart"></div>{head}<script type="module">
const read = async () => (await fetch("/status")).json();
const {{ rounds }} = await read();
{draw};
document.body.className = "done";
setInterval(read, 1000);
</script>"""
_TEXT, _CHART = "a page that fetches the status", "the same, with one Plotly curve"
_BARE = {
    _TEXT: _PAGE.format(head="", draw="chart.textContent = rounds.length"),
    _CHART: _PAGE.format(
        head='<script src="/plotly.js"></script>',
        draw="await Plotly.newPlot(chart, [{ y: rounds.map((r) => r.score) }])",
    ),
}
# Each has its address, what shows that it is complete, and its limit.
_PAGES = {
    "Runs": ("runs", "document.querySelector('a.name')", _TEXT),
    "Watch": ("runs/RUN/watch", "document.querySelectorAll('.chart:has(.trace)').length >= 4", _CHART),
    "Episodes": ("runs/RUN/episodes", "document.querySelector('.facts')?.childElementCount", _TEXT),
    "People": ("runs/RUN/people", "document.querySelector('td')", _TEXT),
}
_PAINTED = "new Promise((resolve) => requestAnimationFrame(() => setTimeout(() => resolve(performance.now()))))"


def measure(stage: Stage) -> Iterator[Row]:
    timings = defaultdict(list)
    with bare_server(stage.new_folder()) as (bare, _), chromium() as browser:
        for folder in stage.finished:
            with stage.live(folder) as live:
                link, limits = live.link, {}
                with closing(HTTPConnection(link.http.removeprefix("http://"))) as ours:
                    for name, path in (("status", f"/api/runs/{link.run}"), ("plotly.js", "/vendor/plotly.min.js")):
                        _hand_over(bare, name, fetch(ours, "GET", path, token=link.token))
                for limit, text in _BARE.items():
                    _hand_over(bare, "page.html", text.encode())
                    url = f"http://{bare}/page.html"
                    limits[limit] = min(_visit(browser, url, "document.body?.className", limit == _CHART) for _ in "12")
                for name, (route, shown, limit) in _PAGES.items():
                    url = f"{link.http}/?token={link.token}#/{route.replace('RUN', str(link.run))}"
                    loading, polling, heap = _visit(browser, url, shown, limit == _CHART)
                    timings[f"Opening {name}", limit].append(Timing(loading, limits[limit][0], heap))
                    if polling:
                        timings[f"Each second on {name}", limit].append(Timing(polling, limits[limit][1], heap))
    return (Row(feature, "Chromium", limit, found) for (feature, limit), found in timings.items())


def _hand_over(bare: str, name: str, data: bytes) -> None:
    with closing(HTTPConnection(bare)) as connection:
        fetch(connection, "PUT", f"/{name}", data)


def _visit(browser: Browser, url: str, shown: str, stay: bool) -> tuple[float, float, int]:
    """Seconds until it is on screen; if it is to `stay`, its busy seconds in each second; and the size of its heap."""
    with browser.new_context(viewport={"width": 1280, "height": 800}, bypass_csp=True) as context:
        devtools = context.new_cdp_session(page := context.new_page())
        devtools.send("Performance.enable")

        def metrics() -> dict[str, float]:
            return {one["name"]: one["value"] for one in devtools.send("Performance.getMetrics")["metrics"]}

        page.goto(url, wait_until="commit")
        page.wait_for_function(shown)
        loading, before = page.evaluate(_PAINTED) / 1000, metrics()
        if stay:
            time.sleep(_POLLS + 0.5)
        after = metrics()
        return loading, stay * (after["TaskDuration"] - before["TaskDuration"]) / _POLLS, int(after["JSHeapTotalSize"])
