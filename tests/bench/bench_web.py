"""How soon `profctl web` shows two weeks of history, and how smoothly its flame graph zooms."""

import random
import statistics

from bench.bench_store import fourteen_days
from bench.bench_views import STACKS, serve_many_stacks
from cli.chromium import chromium
from cli.page import LivePage
from cli.web import serving

ROUNDS = 5
# Runs a script, and resolves in the frame after the page has all its answers and has painted them.
UNTIL_PAINTED = """const [script, done] = arguments, started = script ? performance.now() : 0;
    if (script) setState(script);
    const waiting = () => source.refreshing || [...source.requests.kept.values()].some((kept) => !kept.result);
    const check = () => waiting() ? setTimeout(check, 2)
        : requestAnimationFrame(() => setTimeout(() => done(performance.now() - started)));
    check()"""


def change_ms(driver, **changes):
    """With no changes, the time since the page was opened."""
    return driver.execute_async_script(UNTIL_PAINTED, {key: str(value) for key, value in changes.items()} or None)


def bench_web_on_fourteen_days_of_16_cores(daemon, report, tmp_path):
    """Each round asks for windows that the page has not seen, so none comes from its cache."""
    _, full = fourteen_days(tmp_path / "state")
    end = full["store"]["until_ns"] // 10**6
    d = daemon("--no-collect", state_dir=tmp_path / "state")
    with serving("--socket", d.socket) as server, chromium() as driver:
        LivePage(driver, server.address)  # The browser's own start is not the page's.
        painted, whole = [], []
        for _ in range(ROUNDS):
            driver.get("about:blank")
            driver.get(server.address)
            whole.append(change_ms(driver))
            painted.append(driver.execute_script("return performance.getEntriesByName('first-contentful-paint')[0].startTime"))
        assert driver.find_elements("css selector", "#panels tbody tr")
        report("web: first paint", statistics.median(painted), "ms", at_most=500)
        report("web: the first screen, with all its figures", statistics.median(whole), "ms", at_most=500)
        hour = 3600_000
        for tab in ("Overview", "CPU"):
            for name, length, step in [("five minutes", 300_000, 60_000), ("an hour", hour, hour), ("a day", 24 * hour, hour),
                                       ("14 days", 14 * 24 * hour - ROUNDS * hour, hour)]:
                ends = [end // step * step - i * step for i in range(ROUNDS)]
                times = [change_ms(driver, tab=tab, since=until - length, until=until) for until in ends]
                report(f"web: {tab} of a new window of {name}", statistics.median(times), "ms", at_most=300)


def bench_web_zoom_with_many_stacks(daemon, report, tmp_path):
    """A zoom is smooth if it takes no longer than a few frames of the screen."""
    d, chance = serve_many_stacks(daemon, tmp_path / "state"), random.Random(1)
    with serving("--socket", d.socket) as server, chromium() as driver:
        page = LivePage(driver, server.address)
        report(f"web: flame graph of {STACKS:,} stacks", change_ms(driver, tab="CPU"), "ms")
        assert page.text("#total").startswith("CPU time: 16m 40s")
        zooms = page.script("""const path = (box) => box.parent ? [...path(box.parent), keyOf(box.func)] : [];
            return profileParts().flame.rows.flat().filter((it) => it.width > 20).map((it) => path(it.box).join("."))""")
        times = [change_ms(driver, zoom=zoom) for chosen in chance.choices(zooms, k=15) for zoom in (chosen, "")]
    report("web: a zoom in or out of it, median", statistics.median(times), "ms", at_most=50)
    report("web: a zoom in or out of it, longest", max(times), "ms", at_most=100)
