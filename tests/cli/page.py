"""The page or the SVG in a browser, as a user handles it."""

import shlex

import pytest

from cli import views_data as data
from harness import wait_until

ROW = 19  # Of the flame graph, in pixels.
SCALE = 56  # What the timeline keeps at its left.
ESCAPE, TAB, ENTER, SHIFT = "\ue00c", "\ue004", "\ue007", "\ue008"
LEFT, UP, RIGHT, DOWN = "\ue012", "\ue013", "\ue014", "\ue015"


class Page:
    def __init__(self, driver, address):
        self.driver = driver
        driver.get(address)

    def __getitem__(self, selector):
        return self.driver.find_element("css selector", selector)

    def script(self, text, *args):
        return self.driver.execute_script(text, *args)

    def text(self, selector):
        return self.script("return document.querySelector(arguments[0]).textContent", selector)

    def click(self, title, inside="body"):
        self[inside].find_element("xpath", f'.//button[text()="{title}"]').click()

    def rows(self, selector="#table"):
        return self.script("""return [...document.querySelectorAll(arguments[0] + ' tbody tr')]
            .map((row) => [...row.cells].map((cell) => cell.textContent))""", selector)

    def mouse(self, kind, x, y, pressed=False):
        self.driver.execute_cdp_cmd("Input.dispatchMouseEvent", {
            "type": kind, "x": x, "y": y, "clickCount": 1, "button": "left" if pressed else "none"})

    def place(self, selector):
        return self.script("return document.querySelector(arguments[0]).getBoundingClientRect()", selector)

    def frame(self, share, depth, click=False):
        """Point at the flame graph, and return the name and the figures in its tooltip."""
        box = self.place("#flame")
        at = (box["x"] + share * box["width"], box["y"] + (depth + 0.5) * ROW)
        self.mouse("mouseMoved", *at)
        tip = self["#tip"].text.split("\n")[:2]
        for kind in ("mousePressed", "mouseReleased") * click:
            self.mouse(kind, *at, pressed=True)
        return tip

    def drag(self, since, until, shown=(data.START, data.END)):
        box = self.place("#timeline")
        a, b = (box["x"] + SCALE + (box["width"] - SCALE) * (time - shown[0]) / (shown[1] - shown[0])
                for time in (since, until))
        for kind, x in (("mousePressed", a), ("mouseMoved", b), ("mouseReleased", b)):
            self.mouse(kind, x, box["y"] + 40, pressed=True)

    def colour(self, share, depth):
        return self.script("""const canvas = document.getElementById('flame');
            const pixel = new OffscreenCanvas(1, 1).getContext('2d');
            pixel.drawImage(canvas, -Math.round(arguments[0] * canvas.width), -arguments[1]);
            return [...pixel.getImageData(0, 0, 1, 1).data]""", share, depth * ROW + 2)

    def keys(self, text):
        self.driver.switch_to.active_element.send_keys(text)

    def press(self, *keys):
        """Send keys to the window, as a user would, with no element chosen by the test."""
        for key in keys:
            actions = pytest.importorskip("selenium.webdriver").ActionChains(self.driver)
            if key.startswith(SHIFT):
                actions.key_down(SHIFT).send_keys(key[1:]).key_up(SHIFT).perform()
            else:
                actions.send_keys(key).perform()

    def tab_to(self, selector):
        for _ in range(40):
            if self.script("return document.activeElement.matches(arguments[0])", selector):
                return
            self.press(TAB)
        pytest.fail(f"Tab does not reach {selector}")


class LivePage(Page):
    """Each action waits until the page has all its answers."""

    def __init__(self, driver, address):
        super().__init__(driver, address)
        self.settle()

    def settle(self):
        wait_until(lambda: self.script("""return !source.refreshing &&
            [...source.requests.kept.values()].every((kept) => kept.result)"""), timeout=60, interval=0.02,
                   what="the page's answers")
        return self

    def click(self, title, inside="body"):
        super().click(title, inside)
        self.settle()

    def click_on(self, selector):
        self[selector].click()
        self.settle()

    def press(self, *keys):
        for key in keys:
            super().press(key)
            self.settle()

    def each_tab(self):
        """Open them in turn, from the menu that a phone has."""
        for tab in self.script("return [...byId('tab-menu').options].map((option) => option.value)"):
            self.script("Object.assign(byId('tab-menu'), { value: arguments[0] }).onchange()", tab)
            self.settle()
            yield tab

    def shown_range(self):
        """What the timeline spans, in seconds."""
        return self.script("const { start, end } = shownRange(); return [start / 1000, end / 1000]")

    def drag(self, since, until, shown=None):
        super().drag(since, until, self.shown_range())
        self.settle()

    def command(self, selector):
        """The words of the command line that a panel shows, after "profctl"."""
        return shlex.split(self.text(f"{selector} .command code"))[1:]
