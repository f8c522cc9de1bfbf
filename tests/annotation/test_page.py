"""The page in a real browser, with real keys and a real mouse."""

import os
import shutil
import threading

import numpy as np
import pytest

from spikemot_snn.annotation import open_project
from spikemot_snn.annotation.server import create_server
from spikemot_snn.boxes import make_boxes
from spikemot_snn.cli import main
from spikemot_snn.events import open_recording

from .clip import FRAMES, HIDDEN, SIZE, TIMES, car, table, truth, walker


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if chromium is None:
        required = os.environ.get("CI") or os.environ.get("SPIKEMOT_BROWSER_TESTS")
        (pytest.fail if required else pytest.skip)("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


class Person:
    def __init__(self, page, server):
        self.page, self.server = page, server

    def wait(self):
        self.page.wait_for_selector("body[aria-busy=false]")

    def press(self, *keys):
        for key in keys:  # without waiting between them, as a quick typist would
            self.page.keyboard.press(key)
        self.wait()

    def hold(self, key, repeats):
        for _ in range(repeats + 1):
            self.page.keyboard.down(key)
            self.wait()
        self.page.keyboard.up(key)

    def drag(self, start, end):
        stage = self.page.locator("#stage").bounding_box()
        scale = min((stage["width"] - 16) / SIZE[0], (stage["height"] - 8) / SIZE[1])
        middle = np.array([stage["x"] + stage["width"] / 2, stage["y"] + stage["height"] / 2])
        for point, act in ((start, self.page.mouse.down), (end, self.page.mouse.up)):
            self.page.mouse.move(*(middle + (np.array(point) - np.array(SIZE) / 2) * scale))
            act()
        self.wait()

    def reads(self, part):
        return self.page.inner_text(f"#{part}")


@pytest.fixture
def visit(browser):
    """Opens a project's page. The test fails if a script does, or if the page asks another server for anything."""
    page, errors, asked, servers = browser.new_page(viewport={"width": 1100, "height": 700}), [], [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: asked.append(request.url))

    def visit(project):
        servers.append(server := create_server(project))
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        page.goto(f"http://127.0.0.1:{server.port}/")
        person = Person(page, server)
        person.wait()
        return person

    yield visit
    page.close()
    servers[0].shutdown()
    assert errors == []
    assert [url for url in asked if not url.startswith(f"http://127.0.0.1:{servers[0].port}/")] == []


def test_a_clip_is_labelled_reloaded_and_fine_tuned_on(project, visit, tmp_path):
    person, labels = visit(project), project.folder / "gt.txt"
    person.press("Enter", "Enter")
    person.hold("Enter", 9)  # stops by itself where the car's chain ends
    assert table(labels) == {(n, 1): (*car(n), 0) for n in range(8)}
    assert "No proposal fits car 1" in person.reads("prompt")
    person.press("s", "n", "a")  # the car is hidden; on to the pedestrian, and past it to the ghost
    person.press("d")
    assert person.page.input_value("#frame") == str(HIDDEN.stop + 1)
    person.press("r", "Shift+Enter")  # the car is back
    person.press("n", "Shift+Enter", "Home", "ArrowRight", "Delete", "Control+z", "n")
    assert "No proposal is left" in person.reads("prompt")
    expected = {(n, 1): (*car(n), 0) for n in range(FRAMES) if n not in HIDDEN}
    expected |= {(n, 2): (*walker(n), 1) for n in range(FRAMES)}
    assert table(labels) == expected

    person.drag((100, 80), (140, 95))  # a new box
    person.drag((140, 95), (150, 99))  # by its corner
    person.drag((120, 90), (110, 85))  # by its middle
    person.press("3")
    drawn = table(labels)
    assert drawn.pop((1, 3)) == pytest.approx((90, 75, 50, 19, 2), abs=0.6)
    assert drawn == expected

    before = [person.reads(part) for part in ("followed", "time")]
    person.page.reload()
    person.wait()
    assert [person.reads(part) for part in ("followed", "time")] == before
    rows = person.page.locator("#tracks button").all_text_contents()  # which, unlike inner text, needs no paint
    assert rows == ["car 1" + "14 boxes", "pedestrian 2" + "24 boxes", "bicycle 3" + "1 box"]
    person.press(*["Control+z"] * 4)
    assert table(labels) == expected

    from safetensors.numpy import load_file

    from spikemot_snn.models.weights import SHIPPED

    config = tmp_path / "quick.toml"
    config.write_text("[train]\nbatch = 1\nmemory = 1\nworkers = 0\n")
    words = [
        "train",
        "tracker",
        project.folder,
        "--fine-tune",
        "--steps=1",
        "--config",
        config,
        "--out",
        tmp_path / "w",
    ]
    assert main([*map(str, words), "--device=cpu"]) == 0
    shipped, tuned = (load_file(folder / "tracker.safetensors") for folder in (SHIPPED, tmp_path / "w"))
    moved = [np.abs(tuned[name] - shipped[name]).max() for name in shipped if shipped[name].ndim == 4]
    assert 0 < max(moved) < 0.02


def test_a_review_flags_mends_and_accepts_and_shows_text_as_text(recording, folder, visit, tmp_path):
    markup = "<img src=x><b>bold"
    named = open_recording(shutil.copy(recording.path, tmp_path / ("<b>clip.h5" if os.name == "posix" else "clip.h5")))
    rows = np.concatenate([truth(), make_boxes(TIMES[3], 1, walker(9))])
    with open_project(folder, named, labels=rows, times=TIMES) as project:
        person = visit(project)
        person.page.click("text=Review")
        person.page.fill("#reviewer", markup)
        person.press("Escape", "Enter")
        assert "two boxes in one frame" in person.reads("prompt")
        assert "Identity used twice\nframe 4" in person.reads("findings")
        person.press("f")
        person.page.keyboard.type(f"fix {markup}")
        person.press("Enter", "Enter")
        assert [track.verdict for track in project.labels.tracks.values()] == ["flagged", "accepted"]
        person.press("ArrowUp")
        assert person.reads("remark") == f"Flagged by {markup}: fix {markup}"
        assert (person.reads("name"), person.page.locator("b, [src=x]").count()) == (named.path.name, 0)

        person.press("n")
        person.drag((175, 130), (175, 130))
        person.press("Delete", "Shift+ArrowRight", "x")
        assert sorted({identity for _, identity in table(folder / "gt.txt")}) == [1, 2, 3]
        person.press("j")
        person.page.click("#tracks >> text=car 1")
        person.press("Enter")
        assert person.reads("tally") == "2 of 2 accepted, 0 flagged"
        assert table(folder / "gt.txt")[3, 1] == (*car(3), 0)
        assert len(project.labels) == len(truth())

        person.server.shutdown()
        person.server.server_close()
        person.press("Shift+Delete")
        assert person.reads("saved") == "The last edit was NOT saved"
