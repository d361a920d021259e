import pytest
from playwright.sync_api import expect

from tests.console.environments import LENGTH
from tests.console.harness import eventually
from tests.console.person import (
    act,
    demonstrate,
    expect_control,
    linger,
    on_screen,
    open_tab,
    step_by_step,
    step_in_picture,
    switch_tab,
)


def test_demonstrations_over_a_slow_link_belong_to_the_frame_on_screen(start, visit, proxy_for):
    run = start("Counter", {"labels_per_round": 6, "rounds": 1})
    eventually(lambda: (status := run.get())["state"] == "waiting" and status["waiting"] == 1)
    link = proxy_for(run)
    page = visit(run.link(url=link.url))
    expect(page.locator(".banner")).to_contain_text("Show the learner how")
    assert run.token not in page.url

    link.delay = 0.15
    for _ in range(6):
        on_screen(page)
        act(page, f"Digit{step_in_picture(page) % 3 + 1}")

    rows = run.finish_and_export()
    assert rows["observations"].ravel().tolist() == [0, 1, 2, 3, 4, 5]
    assert rows["actions"].tolist() == rows["executed"].tolist() == [0, 1, 2, 0, 1, 2]
    assert set(rows["driver"]) == {"person"}


def test_only_what_is_done_on_purpose_is_recorded(start, visit, proxy_for):
    run = start("Dials", {"labels_per_round": 500})
    link = proxy_for(run)
    page = visit(run.link(url=link.url))
    on_screen(page)
    expect(page.locator(".value b")).to_have_text("0")
    linger(page)
    assert (on_screen(page)[1], run.get()["labels"]) == (0, 0)

    act(page, "Space")
    linger(page)
    assert on_screen(page)[1] == 1

    # The page never hears this key come up.
    page.keyboard.down("ArrowRight")
    page.wait_for_function("() => document.querySelector('.stage').dataset.step >= 4")
    page.evaluate("() => document.addEventListener('rondel:answer', () => (window.answers += 1))")
    switch_tab(page, away=True)
    page.evaluate("() => (window.answers = 0)")
    expect_control(page, "away")
    linger(page)
    switch_tab(page, away=False)
    expect_control(page, "asked")
    linger(page)
    assert page.evaluate("() => window.answers") == 0
    page.keyboard.up("ArrowRight")
    left_at = on_screen(page)

    link.cut()
    expect(page.locator("#offline")).to_be_visible()
    expect(page.locator(".banner")).to_contain_text("Disconnected")
    page.keyboard.press("ArrowUp")
    link.mend()
    expect(page.locator("#offline")).to_be_hidden()
    assert on_screen(page) == left_at
    act(page, "ArrowDown")

    rows = run.stop_and_export()
    assert (rows["episode"][-1], rows["step"][-1]) == left_at
    nothing, ramping, *held, last = rows["actions"].tolist()
    assert (nothing, ramping, last) == ([0, 0], [0.5, 0], [0, -0.5])
    assert held == [[1, 0]] * len(held)


def test_takeovers_are_marked_on_each_step_of_whole_episodes(start, visit):
    run = start("Counter", {"demonstration_labels": LENGTH, "labels_per_round": 500})
    page = visit(run.link())
    demonstrate(page, ["Digit2"] * LENGTH)
    expect(page.locator(".banner")).to_contain_text("to watch the learner")

    taken = (3, 4, 5, 8)
    shown = [act(page, "Digit3" if step in taken else "Enter") for _ in range(3) for step in range(LENGTH)]
    episodes = [episode for episode, step in shown if step == 0]

    # At speed, a tap counts once, and then the learner drives on by itself.
    page.keyboard.press("KeyP")
    page.keyboard.press("Equal")
    act(page, "Digit1")
    expect_control(page, "learner")
    eventually(lambda: on_screen(page)[1] > 1)
    page.keyboard.press("KeyP")
    expect_control(page, "paused")

    run.wait_for_labels(LENGTH + 3 * len(taken) + 1)
    assert len(set(episodes)) == 3
    for episode in episodes:
        replay = run.get(f"/episodes/{episode}")
        assert replay["driver"] == ["person" if step in taken else "learner" for step in range(LENGTH)]
        assert replay["label"] == [[2] if step in taken else None for step in range(LENGTH)]

    open_tab(page, "Episodes")
    page.get_by_role("button", name=f"Episode {episodes[1]} ").click()
    expect(page.locator(".stage")).to_have_attribute("data-episode", str(episodes[1]))
    expect(page.locator(".stripe .person")).to_have_count(2)
    page.keyboard.press("Period")
    expect(page.locator(".banner")).to_contain_text("A person drives")
    assert step_in_picture(page) == 3
    page.keyboard.press("KeyX")
    page.keyboard.press("Enter")
    expect(page.locator(".toast")).to_have_text("Retracted 1 label.")

    rows = run.stop_and_export()
    assert [rows["step"][rows["episode"] == episode].tolist() for episode in episodes] == [
        [3, 4, 5, 8],
        [4, 5, 8],
        [3, 4, 5, 8],
    ]
    assert rows["actions"][rows["episode"] > episodes[-1]].tolist() == [0]


def test_a_call_for_help_waits_until_the_person_hands_back(start, visit):
    gate = {"people.mode": "gate", "selection.rule": "uniform", "selection.rate": 1, "selection.spacing": 0}
    run = start("Counter", gate | {"demonstration_labels": 2, "labels_per_round": 500})
    page = visit(run.link())
    demonstrate(page, ["Digit2", "Digit2"])
    page.keyboard.press("Equal")
    expect(page.locator(".banner")).to_contain_text("The learner needs help")

    helped = act(page, "Digit3")
    waiting = on_screen(page)
    linger(page)
    assert act(page, "Enter") == waiting

    rows = run.stop_and_export()
    later = rows["round"] == 1
    assert list(zip(rows["episode"][later], rows["step"][later], strict=True)) == [helped]


def test_two_people_drive_apart_by_touch_and_by_gamepad(start, visit):
    run = start("Dials", {"labels_per_round": 500, "rollout.envs": 2})
    ada = visit(run.link(run.invite("Ada")), has_touch=True, viewport={"width": 820, "height": 1180})
    bo = visit(run.link(run.invite("Bo")))
    for page in (ada, bo):
        step_by_step(page)
    (adas, _), (bos, _) = on_screen(ada), on_screen(bo)
    expect(ada.get_by_role("button", name="Stop")).to_have_count(0)

    size = ada.locator(".pad").bounding_box()
    ada.locator(".pad").tap(position={"x": 0.25 * size["width"], "y": 0.25 * size["height"]})
    bo.evaluate("() => { navigator.getGamepads = () => [{ mapping: 'standard', axes: [1, 1, 0, 0], buttons: [] }] }")
    for page in (ada, bo):
        expect(page.locator(".stage")).to_have_attribute("data-step", "1")

    rows = run.stop_and_export()
    assert dict(zip(rows["episode"].tolist(), rows["actions"].tolist(), strict=True)) == {
        adas: pytest.approx([-0.5, 0.5], abs=0.03),
        bos: [1, -1],
    }
    assert len(rows["step"]) == 2
