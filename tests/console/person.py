"""What a person sees and does on the console's pages."""

from playwright.sync_api import expect

from tests.console.environments import GREY_PER_STEP

_SLOWER_THAN_SLOWEST = 7


def on_screen(page):
    """The episode and step that the stage shows, once it shows one."""
    found = page.wait_for_function(
        """() => {
            const { episode, step } = document.querySelector(".stage")?.dataset ?? {};
            return step && [Number(episode), Number(step)];
        }"""
    )
    return tuple(found.json_value())


def step_in_picture(page):
    """Read from the pixels of a `Counter`, not from anything that the page says."""
    grey = page.locator(".stage canvas").evaluate("canvas => canvas.getContext('2d').getImageData(9, 9, 1, 1).data[0]")
    return round(grey / GREY_PER_STEP)


def step_by_step(page):
    on_screen(page)
    for _ in range(_SLOWER_THAN_SLOWEST):
        page.keyboard.press("Minus")
    expect(page.get_by_role("button", name="Step", exact=True)).to_have_attribute("aria-pressed", "true")


def act(page, key):
    """Presses a key, waits until the stage has moved on, and returns the episode and step that it was for."""
    episode, step = on_screen(page)
    page.keyboard.press(key)
    same = f'.stage[data-episode="{episode}"][data-step="{step}"]'
    page.wait_for_function("same => !document.querySelector(same)", arg=same)
    return episode, step


def demonstrate(page, keys):
    """Drives round 0, one step for each key, and waits for round 1."""
    step_by_step(page)
    for key in keys:
        act(page, key)
    expect(page.get_by_role("heading", name="Round 1")).to_be_visible()


def expect_control(page, state):
    expect(page.locator(".screen")).to_have_attribute("data-state", state)


def open_tab(page, name):
    tab = page.get_by_role("link", name=name, exact=True)
    tab.click()
    expect(tab).to_have_attribute("aria-current", "page")


def switch_tab(page, *, away):
    """Headless pages always have the focus, so this does to the page what a browser does."""
    page.evaluate(
        """away => {
            Object.defineProperty(document, "hidden", { value: away, configurable: true });
            document.hasFocus = () => !away;
            dispatchEvent(new Event(away ? "blur" : "focus"));
            document.dispatchEvent(new Event("visibilitychange"));
        }""",
        away,
    )


def linger(page):
    """Gives something that must not happen the time of many frames in which to happen."""
    page.wait_for_timeout(800)
