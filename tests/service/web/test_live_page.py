import re

import pytest
from playwright.sync_api import expect

from tests.service.web.plant import (
    COOL,
    HEAT,
    HOT,
    KINDS,
    NO_CONDITION,
    ODD_MACHINE,
    VARIANTS,
    history,
    reading,
    story,
)

pytestmark = pytest.mark.slow

expect.set_options(timeout=30_000)
ROWS = "#machines tbody tr"


@pytest.mark.parametrize("variant", [*VARIANTS, NO_CONDITION])
def test_the_most_urgent_machine_is_shown_with_its_names_as_text(start, open_page, variant):
    service = start(variant)
    service.send(story(variant, "calm", cool=9) + story(variant, ODD_MACHINE, cool=6, hot=5))
    visit = open_page(service.url)
    page, machine = visit.page, visit.page.locator("#machine")
    expect(page.locator(f"{ROWS} a")).to_have_text([ODD_MACHINE, "calm"])
    expect(machine.locator("h2")).to_have_text(ODD_MACHINE)
    expect(machine.locator("dd")).to_contain_text([COOL, HOT])
    expect(machine.locator(".chip").last).to_have_text("bad mode")
    expect(machine).to_contain_text(f"driven by {HEAT}")
    expect(machine).to_contain_text("<s>high</s>")
    assert page.locator("img, b, s, u, i:not(.swatch)").count() == 0
    assert machine.locator(".spell").count() == 2
    assert machine.locator(".curve").count() == (variant != "modes-only")
    assert ("(time)" in page.inner_text("#machines")) == (variant == "cycles")
    assert ("Retraining adds one" in page.inner_text("#notices")) == (variant == NO_CONDITION)
    assert not any(word in page.content() for word in ("NaN", "undefined", "null", "Invalid"))
    assert visit.errors == []


def test_the_condition_comes_with_since_and_why_and_only_a_healthy_machine_is_green(start, open_page):
    service = start()
    service.send([{"machine": "unread", "time": "2025-06-15T12:00:00Z", "maintenance": "oil"}])
    service.send(reading("timestamps", "stuck", step, hot=False) for step in range(14))
    service.send(story("timestamps", "well", cool=6) + story("timestamps", "runaway", cool=6))
    service.send(story("timestamps", "runaway", cool=4, start=6, off_by=70))
    visit = open_page(service.url)
    page = visit.page
    expect(page.locator(f"{ROWS} .chip")).to_have_text(["abnormal", "unknown", "no readings", "healthy"])
    expect(page.locator(f"{ROWS} .chip.ok")).to_have_text(["healthy"])
    expect(page.locator(ROWS).first).to_contain_text(re.compile(rf"20 min{HEAT} 119\.\d+, usually"))
    expect(page.locator("#condition")).to_contain_text(
        re.compile(r"Abnormal since Jun 1\d, 2025.*high since Jun")
    )
    assert (page.locator("b").count(), visit.errors) == (0, [])


def test_a_chosen_machine_and_kind_survive_a_reload(start, open_page):
    service = start()
    service.send(
        [*history("timestamps", [ODD_MACHINE], 60, seed=1), *story("timestamps", "hot", cool=6, hot=5)]
    )
    visit = open_page(service.url)
    visit.page.locator(ROWS, has_text="onerror").click()
    expect(visit.page.locator("#machine h2")).to_have_text(ODD_MACHINE)
    visit.page.get_by_role("link", name=KINDS[1]).click()
    visit.page.reload()
    expect(visit.page.locator("#machine h2")).to_have_text(ODD_MACHINE)
    expect(visit.page.locator("#machine")).to_contain_text(f"Chance of {KINDS[1]} by then")
    assert visit.errors == []


def test_ten_thousand_machines_are_a_screen_at_a_time_and_searchable(start, open_page):
    service = start()
    service.send(reading("timestamps", f"m{number}", 0, hot=False) for number in range(10_000))
    page = open_page(service.url).page
    expect(page.locator("#range")).to_have_text("1 to 20 of 10,000")
    assert page.locator("*").count() < 600
    page.get_by_role("button", name="Next").click()
    expect(page.locator("#range")).to_have_text("21 to 40 of 10,000")
    page.fill("#search", "m9876")
    expect(page.locator(f"{ROWS} a")).to_have_text(["m9876"])
    page.fill("#search", "nobody")
    expect(page.locator("#machines")).to_contain_text("No machine or mode matches")


def test_the_page_follows_the_service_and_says_what_it_cannot_show(start, open_page):
    service = start()
    visit = open_page(service.url)
    page, notices = visit.page, visit.page.locator("#notices")
    expect(page.locator("#machines")).to_contain_text("No machine has reported yet")
    expect(notices).to_be_empty()

    service.send([{"machine": "unread", "time": "2025-06-15T12:00:00Z", "maintenance": "oil"}])
    service.hold(of=3)
    service.monitor.report("waiting for the broker")
    expect(notices).to_contain_text("holds 1 of 3 partitions")
    expect(notices).to_contain_text("not ready: waiting for the broker")
    expect(page.locator("#machine")).to_contain_text("It has sent no reading yet")
    assert visit.errors == []

    service.server.close()
    expect(notices).to_contain_text("does not answer")
    expect(page.locator(f"{ROWS} a")).to_have_text(["unread"])


def test_light_and_dark_differ_and_a_phone_needs_no_sideways_scrolling(start, open_page):
    service = start()
    service.send(story("timestamps", ODD_MACHINE * 3, cool=6, hot=5))
    brightness = {}
    for scheme in ("light", "dark"):
        page = open_page(service.url, scheme, width=390).page
        expect(page.locator(".curve")).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        brightness[scheme] = [
            page.evaluate(f"Number(getComputedStyle(document.body).{colour}.match(/\\d+/)[0])")
            for colour in ("backgroundColor", "color")
        ]
    assert brightness["light"][0] > 200 > 60 > brightness["light"][1]
    assert brightness["dark"][1] > 200 > 60 > brightness["dark"][0]
