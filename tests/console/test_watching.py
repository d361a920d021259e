import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from tests.console import environments
from tests.console.harness import eventually, serving
from tests.console.person import act, on_screen, open_tab, step_by_step

HOSTILE = "<img src=x onerror=alert(1)><b>bold"


def test_a_scripted_run_opens_on_its_curve_which_grows(start, visit):
    run = start("Counter", {"expert": f"{environments.__file__}:expert", "rounds": 100_000, "labels_per_round": 20})
    page = visit(run.link())
    expect(page.locator(".tabs a")).to_have_text(["Watch", "Episodes", "People"])
    expect(page.locator(".tall .annotation")).to_have_text(["expert", "random"])
    drawn = "() => document.querySelector('.tall .plot').data[1].y"
    before = page.evaluate(drawn)
    scores = eventually(lambda: len(now := page.evaluate(drawn)) > len(before) and now)
    assert scores == [one["score"] for one in run.get()["rounds"] if one["episodes"]][: len(scores)]


def test_an_admin_controls_a_run_and_then_looks_back_at_it(start, visit, stack):
    run = start("Counter", {"labels_per_round": 500}, name=HOSTILE)
    page = visit(run.link())
    step_by_step(page)
    for _ in range(3):
        act(page, "Digit2")
    page.keyboard.press("BracketLeft")
    expect(page.locator(".stat", has_text="Labels").locator("strong, small")).to_have_text(["3", "1 state waiting"])

    page.keyboard.press("Shift+KeyP")
    expect(page.locator(".pill")).to_have_text("Paused")
    assert run.get()["state"] == "paused"
    page.get_by_role("button", name="Resume run").click()
    expect(page.locator(".pill")).to_have_text("Waiting for people")

    page.get_by_role("button", name="Close round").click()
    expect(page.locator(".tall .scatterlayer .point")).to_have_count(1)
    assert run.get()["rounds"][0]["labels"] == 3

    page.keyboard.press("Shift+KeyX")
    expect(page.get_by_role("dialog")).to_contain_text("Stop this run?")
    page.keyboard.press("Escape")
    assert not run.get()["stopping"]
    page.get_by_role("button", name="Stop").click()
    page.get_by_role("button", name="Stop run").click()
    assert run.exit_code() == 0

    served = stack.enter_context(serving(run.folder, "serve", str(run.folder)))
    page = visit(served.link())
    expect(page.locator(".pill")).to_have_text("Finished")
    expect(page.locator(".stat", has_text="Final return")).to_be_visible()
    expect(page.get_by_role("button", name="Stop")).to_be_hidden()

    page.keyboard.press("Shift+Digit0")
    page.get_by_role("checkbox").check()
    expect(page.locator(".legendtext")).to_have_text(HOSTILE)
    expect(page.locator("a.name")).to_have_text(HOSTILE)

    page.keyboard.press("Shift+KeyM")
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    page.keyboard.press("?")
    expect(page.get_by_role("dialog")).to_contain_text("Light or dark")


def test_an_invited_person_is_retracted_and_revoked_and_their_name_stays_text(start, visit):
    run = start("Counter", {"labels_per_round": 500})
    admin = visit(run.url)
    admin.get_by_label("Token").fill("wrong")
    admin.keyboard.press("Enter")
    expect(admin.get_by_text("That token was refused")).to_be_visible()
    admin.get_by_label("Token").fill(run.link())
    admin.keyboard.press("Enter")
    expect(admin.locator("a.name")).to_be_visible()
    admin.goto(f"{run.url}/#/runs/{run.id}/people")

    admin.get_by_role("button", name="Invite").click()
    admin.get_by_label("Name").fill(HOSTILE)
    admin.keyboard.press("Enter")
    guest = visit(admin.get_by_label("Invitation link").input_value())
    admin.get_by_role("button", name="Done").click()
    act(guest, "Digit1")
    expect(guest.locator(".me")).to_contain_text(HOSTILE)

    admin.get_by_role("button", name="Retract all").click()
    admin.get_by_label("Note").fill(f"<script>alert(2)</script>{HOSTILE}")
    admin.keyboard.press("Enter")
    expect(admin.get_by_role("cell", name=f"<script>alert(2)</script>{HOSTILE}")).to_be_visible()
    expect(admin.get_by_role("cell", name=HOSTILE, exact=True)).to_have_count(2)
    expect(admin.locator("main :is(img, b, script)")).to_have_count(0)
    assert run.get()["labels"] == 0
    admin.get_by_role("button", name="Undo").click()
    eventually(lambda: run.get()["labels"] == 1)

    admin.get_by_role("button", name="Revoke").click()
    admin.keyboard.press("Enter")
    expect(guest.get_by_text("That token was refused")).to_be_visible()

    viewer = visit(run.link(run.invite("Vi", "viewer")))
    expect(viewer.locator(".tabs a")).to_have_text(["Watch", "Episodes", "People"])
    open_tab(viewer, "People")
    expect(viewer.locator("main button, .actions")).to_have_count(0)


@pytest.fixture
def other_origin():
    class Blank(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Blank) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_another_origin_gets_nothing_even_with_the_token(start, visit, browser, stack, other_origin):
    run = start("Counter", {"labels_per_round": 500})
    attempts = """async ([api, token]) => {
        const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
        const outcome = (request) => request.then((response) => response.ok, () => false);
        const socket = new WebSocket(`${api.replace("http", "ws")}/live`);
        socket.onopen = () => socket.send(JSON.stringify({ token }));
        const live = await new Promise((resolve) => {
            socket.onmessage = ({ data }) => resolve(JSON.parse(data).type !== "error");
            socket.onclose = () => resolve(false);
        });
        const read = await outcome(fetch(api, { headers }));
        const pause = { method: "POST", headers, body: '{"command": "pause"}' };
        return { live, read, write: await outcome(fetch(`${api}/control`, pause)) };
    }"""
    arguments = [run.url + run.api, run.token]
    own = visit(run.link())
    on_screen(own)

    stranger = stack.enter_context(browser.new_context()).new_page()
    stranger.goto(other_origin)
    assert stranger.evaluate(attempts, arguments) == {"live": False, "read": False, "write": False}
    assert run.get()["state"] == "waiting"
    assert own.evaluate(attempts, arguments) == {"live": True, "read": True, "write": True}
