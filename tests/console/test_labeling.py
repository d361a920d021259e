from playwright.sync_api import expect

from tests.console.harness import eventually
from tests.console.person import act, demonstrate, on_screen, open_tab, step_in_picture

QUEUE = {
    "people.mode": "queue",
    "people.overlap": 0,
    "selection.rule": "all",
    "demonstration_labels": 2,
    "labels_per_round": 12,
}


def labels_of_round_1(rows):
    later = rows["round"] == 1
    places = zip(rows["episode"][later].tolist(), rows["step"][later].tolist(), strict=True)
    return sorted(zip(places, rows["actions"][later].tolist(), strict=True))


def test_two_people_label_a_queue_with_skip_and_undo(start, visit):
    run = start("Counter", QUEUE)
    ada = visit(run.link(run.invite("Ada")))
    demonstrate(ada, ["Digit2", "Digit2"])
    expect(ada.locator(".banner")).to_contain_text("What should it do here?")
    bo = visit(run.link(run.invite("Bo")))
    assert on_screen(ada) != on_screen(bo)
    assert step_in_picture(bo) == on_screen(bo)[1]

    skipped = act(ada, "KeyX")
    mistaken = act(ada, "Digit1")
    on_screen(ada)
    ada.keyboard.press("KeyZ")
    eventually(lambda: on_screen(ada) == mistaken)
    given = {act(ada, "Digit3"): 2}

    for _ in range(2):
        on_screen(bo)
        proposal = int(bo.locator(".option.proposal .grow").inner_text().removeprefix("Action "))
        given[act(bo, "Enter")] = proposal
        given[act(ada, "Digit1")] = 0
    expect(ada.locator(".toolbar")).to_contain_text("3 saved")
    expect(bo.locator(".toolbar")).to_contain_text("2 saved")

    open_tab(bo, "People")
    expect(bo.get_by_role("row", name="Bo").get_by_role("cell").nth(1)).to_have_text("2")
    assert len(given) == 5
    assert skipped not in given
    assert labels_of_round_1(run.stop_and_export()) == sorted(given.items())


def test_an_answer_given_while_disconnected_is_saved_once(start, visit, proxy_for):
    run = start("Dials", QUEUE)
    link = proxy_for(run)
    page = visit(run.link(url=link.url))
    demonstrate(page, ["Space", "Space"])
    expect(page.locator(".banner")).to_contain_text("What should it do here?")
    page.keyboard.press("Space")
    given = {act(page, "Enter"): [0, 0]}
    expect(page.locator(".toolbar")).to_contain_text("1 saved")

    on_screen(page)
    for _ in range(20):
        page.keyboard.press("ArrowLeft")
    page.get_by_role("slider").last.focus()
    for _ in range(20):
        page.keyboard.press("Period")
    for _ in range(5):
        page.keyboard.press("Comma")
    link.cut()
    given[act(page, "Enter")] = [-1, 0.5]
    expect(page.locator("#offline")).to_be_visible()
    expect(page.locator(".toolbar")).to_contain_text("1 saved, 1 sending")

    link.mend()
    expect(page.locator(".toolbar")).to_contain_text("2 saved")
    assert labels_of_round_1(run.stop_and_export()) == sorted(given.items())
