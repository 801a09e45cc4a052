"""The pages, in real Chromium. Set TOM_SCREENSHOTS to a folder to keep a picture of each screen."""

import itertools
import os
import shutil
from pathlib import Path
from urllib.parse import parse_qs

import pandas as pd
import pytest
import requests
from lab_tools import BARE, process, serving, write
from playwright.sync_api import expect, sync_playwright

from tom.studies.cli.lab import READY
from tom.studies.lab.export import Export
from tom.studies.lab.simulated import SimulatedPerson

DESKTOP = {"viewport": {"width": 1280, "height": 760}}
PHONE = {"viewport": {"width": 375, "height": 667}, "has_touch": True, "is_mobile": True, "device_scale_factor": 2}
KEYS = {"up": "ArrowUp", "down": "ArrowDown", "left": "ArrowLeft", "right": "ArrowRight", "stay": "Space"}
ENDED = ".status:is(.won, .lost)"
# The animations, whose steps last about 300 ms.
HURRY = "{const wait = setTimeout; setTimeout = (f, ms, ...more) => wait(f, ms > 260 && ms < 400 ? 20 : ms, ...more)}"
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def chromium():
    if not (program := os.environ.get("TOM_CHROMIUM") or shutil.which("chromium")):
        pytest.skip("put chromium on the PATH, or set TOM_CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def browser(chromium):
    yield chromium
    for context in chromium.contexts:
        context.close()


class Tab:
    """A page that may load nothing from elsewhere, and may not fail."""

    def __init__(self, browser, url, size, name):
        self.page, self.name, self.touch, self.faults = browser.new_context(**size).new_page(), name, size is PHONE, []
        self.home = home = url[: url.index("/", 8)]
        self.page.on(
            "request",
            lambda sent: "authorization" in sent.headers and setattr(self, "bearer", sent.headers["authorization"]),
        )
        self.page.route(lambda address: not address.startswith(home), self._elsewhere)
        self.page.on("pageerror", lambda error: self.faults.append(error))
        self.page.on("console", lambda line: "Content Security" in line.text and self.faults.append(line.text))
        self.page.add_init_script(HURRY)
        self.page.goto(url)

    def _elsewhere(self, route):
        self.faults.append(route.request)
        route.fulfill(body="")

    def press(self, label):
        button = self.page.get_by_role("button", name=label, exact=True)
        button.tap() if self.touch else button.click()

    def move(self, name):
        self.press(name) if self.touch else self.page.keyboard.press(KEYS[name])

    def after(self, turn):
        expect(self.page.locator("body")).not_to_have_attribute("data-turn", str(turn))

    def view(self):
        self.page.wait_for_selector("body[data-screen]")
        return requests.get(f"{self.home}/api/screen", headers={"Authorization": self.bearer}, timeout=30).json()

    def look(self, screen):
        assert self.page.evaluate("document.documentElement.scrollWidth <= document.documentElement.clientWidth")
        if folder := os.environ.get("TOM_SCREENSHOTS"):
            self.page.wait_for_timeout(350)
            self.page.screenshot(path=Path(folder, f"{self.name}-{screen}.png"), full_page=True)


def has_arrived(view):
    you = view["players"][-1]
    return you["path"][-1] in [cell for _, cell in you["goals"]]


def take_round(tab, view, action):
    if view["result"]:
        tab.page.wait_for_selector(ENDED)  # the server may be a step ahead of the page
        tab.look("result")
        tab.press("Continue") if tab.touch or "limit" not in view else tab.page.keyboard.press("Enter")
    elif "answers" in action:
        for number, answer in enumerate(action["answers"]):
            tab.page.locator(f"input[name='{number}'][value='{answer}']").check()
        expect(tab.page.get_by_role("button", name="Submit")).to_be_enabled()
        tab.look("round")
        tab.press("Submit")
    elif has_arrived(view):  # the page plays on by itself
        tab.page.wait_for_selector(ENDED)
    else:
        if len(view["players"][0]["path"]) == 4:
            tab.look("round")
        tab.move(action["move"])


SIZES = {"desktop": DESKTOP, "phone": PHONE}
VISITS = list(
    itertools.product(READY, SIZES) if "TOM_SCREENSHOTS" in os.environ else zip(READY, itertools.cycle(SIZES))
)


@pytest.mark.parametrize(("name", "size"), VISITS)
def test_each_task_from_consent_to_code(browser, tmp_path, name, size):
    path = write(tmp_path, name, rounds=1, code="C0DE", redirect="https://recruiter.example/done?cc={code}")
    with serving(path) as server:
        tab = Tab(browser, server.url + "?PROLIFIC_PID=abc123", SIZES[size], f"{name}-{size}")
        page, mind, sent = tab.page, SimulatedPerson(server.lab.experiment, "1"), []
        page.wait_for_selector(".card")
        tab.look("consent")
        assert not server.lab.participants
        tab.press("I agree")
        while (view := tab.view())["screen"] != "finished":
            assert "C0DE" not in page.content()
            action = mind.act(view)
            if view["screen"] == "round":
                take_round(tab, view, action)
                sent += action.get("answers", ()) if not view["practice"] else ()
            elif view["screen"] == "instructions":
                tab.look("instructions")
                for label in ["Next"] * (len(view["pages"]) - 1) + ["Begin"]:
                    tab.press(label)
            elif view["screen"] == "check":
                for answer in action["answers"]:
                    page.get_by_label(answer, exact=True).check()
                tab.look("check")
                tab.press("Check my answers")
            else:
                page.get_by_label("How old").fill("41")
                page.get_by_label("anything").fill("=1+1 <script>")
                tab.look("survey")
                tab.press("Finish")
            tab.after(view["turn"])
        expect(page.locator("#code")).to_have_text("C0DE")
        expect(page.get_by_role("link")).to_have_attribute("href", "https://recruiter.example/done?cc=C0DE")
        tab.look("finished")
        assert not tab.faults
    data = Export(path.with_suffix(".sqlite")).data
    assert data.bonuses()[["id", "status"]].values.tolist() == [["abc123", "finished"]]
    assert data.survey()[["age", "comments"]].values.tolist() == [[41, "=1+1 <script>"]]
    assert [answer for visit in data.counted for answer in visit.events[0].get("answers", ())] == sent
    assert all(visit.result for visit in data.visits)
    assert (data.actions()["ms"].dropna() >= 0).all()


@pytest.mark.parametrize("size", SIZES)
def test_play_opens_on_a_game_and_shows_what_the_ai_believes(browser, cases, size, tmp_path):
    with process("play", cases / "team" / "games.json", "--port", 0, "--data", tmp_path / "mine.sqlite") as (_, url):
        tab = Tab(browser, url, SIZES[size], f"play-{size}")
        mind = SimulatedPerson(None, "3")
        for _ in range(4):
            if not ((view := tab.view())["result"] or has_arrived(view)):
                tab.move(mind.act(view)["move"])
                tab.after(view["turn"])
        if has_arrived(tab.view()):
            tab.page.wait_for_selector(ENDED)
        tab.page.reload()
        view = tab.view()
        assert len(view["players"][1]["path"]) > 1
        shown = [int(text[:-1]) for text in tab.page.locator(".dial .ends span:first-child b").all_inner_texts()]
        latest = view["mind"][-1]
        believed = [latest["partner_goal"]["star"], latest["partner_belief"]["star"], 1 - latest["follows"]]
        assert shown == pytest.approx([100 * chance for chance in believed], abs=1)
        tab.look("round")
        tab.page.get_by_label("Show").uncheck()
        expect(tab.page.locator(".dial").first).to_be_hidden()
        assert not tab.page.locator(".hint").count()
        assert not tab.faults
    assert len(Export(tmp_path / "mine.sqlite").data.log()) == 1


def test_taps_and_swipes_on_the_board_move(browser, tmp_path):
    (tmp_path / "open.yaml").write_text(
        "{worlds: [{id: w, map: [....., ....., ....., ....., .....], goals: {door: [0, 0]}}], trials: "
        "[{id: t, world: w, path: [[2, 2]]}]}"
    )
    with serving(write(tmp_path, "walk", **BARE, rounds=1, stimuli="open.yaml")) as server:
        tab = Tab(browser, server.url, PHONE, "taps")
        tab.page.get_by_label("participant ID").fill(" typed-id ")
        tab.press("I agree")
        tab.page.locator(".floor").nth(2 * 5 + 3).tap(force=True)
        tab.page.wait_for_selector("body[data-turn='1']")
        tab.page.locator(".board").drag_to(
            tab.page.locator(".board"), source_position={"x": 99, "y": 99}, target_position={"x": 99, "y": 220}
        )
        tab.after(1)
        assert tab.view()["players"][0]["path"] == [[2, 2], [2, 3], [3, 3]]
        assert [who.recruit for who in server.lab.participants.values()] == ["typed-id"]
        for move in ["up", "left"] * 3:
            tab.move(move)
        tab.press("Continue")
        tab.press("Begin as someone else")
        expect(tab.page.get_by_label("participant ID")).to_be_visible()


def test_lost_replies_lose_no_one_and_no_move(browser, tmp_path):
    path = write(tmp_path, "walk", **BARE)
    with serving(path) as server:
        tab = Tab(browser, server.url + "?id=1", DESKTOP, "lost")
        tab.page.route("**/api/consent", lambda route: (route.fetch(), route.abort()))
        tab.press("I agree")
        expect(tab.page.locator("#notice")).to_contain_text("Reconnecting")
        tab.page.goto("about:blank")
        tab.page.unroute("**/api/consent")
        tab.page.goto(server.url + "?id=1")
        tab.page.wait_for_selector(".board")
        tab.page.route("**/api/act", lambda route: (route.fetch(), route.abort()), times=2)
        tab.move("up")
        expect(tab.page.locator("#notice")).to_contain_text("Reconnecting")
        tab.move("left")  # typed while the first is still on its way
        tab.move("down")
        tab.page.wait_for_selector("body[data-turn='3']")
        expect(tab.page.locator("#notice")).to_be_hidden()
    assert Export(path.with_suffix(".sqlite")).data.actions()["move"].tolist() == ["up", "left", "down"]


def test_mturk_previews_and_submits_and_text_stays_text(browser, tmp_path):
    evil = "<img src=x onerror=alert(1)><script>alert(1)</script>"
    survey = [{"id": "q", "question": evil, "options": [evil, "no"]}]
    consent = f"**Bold** {evil} [link](javascript:alert(1)) ![picture](https://elsewhere.example/x.png)"
    path = write(
        tmp_path, "guess", **BARE | {"survey": survey}, rounds=1, title=evil, consent=consent, conditions={evil: None}
    )
    with serving(path) as server:
        tab = Tab(browser, server.url + "?assignmentId=ASSIGNMENT_ID_NOT_AVAILABLE&hitId=H", DESKTOP, "mturk")
        page = tab.page
        expect(page.locator(".warning")).to_contain_text("accept this task")
        expect(page.locator("h1")).to_have_text(evil)
        assert page.locator("main strong").inner_text() == "Bold"
        assert not page.locator("main :is(img, script, button, [href^=javascript])").count()
        link = server.url + "?workerId=<b>W1&turkSubmitTo=https%3A%2F%2Fworkersandbox.mturk.com&assignmentId="
        page.goto(link + "RETURNED")
        tab.press("I agree")
        page.wait_for_selector(".board")
        page.goto(link + "A1")
        page.locator("input[value=star]").check()
        tab.press("Submit")
        page.get_by_label(evil, exact=True).last.check()
        tab.press("Finish")
        with page.expect_request(
            "https://workersandbox.mturk.com/mturk/externalSubmit"
        ) as posted:  # answered by the mock
            tab.press("Submit to MTurk")
        assert parse_qs(posted.value.post_data) == {"assignmentId": ["A1"], "code": [server.lab.code]}

        desk = Tab(browser, server.researcher_link, DESKTOP, "researcher")
        expect(desk.page.locator("table").last).to_contain_text(f"<b>W1{evil}finished")
        desk.look("progress")
        with desk.page.expect_download() as download:
            desk.press("Download the data")
        pd.testing.assert_frame_equal(Export(download.value.path()).scores, Export(path.with_suffix(".sqlite")).scores)
        desk.press("Preview")
        desk.page.wait_for_selector(".board")
        assert not desk.faults
