"""How soon `profctl web` shows two weeks of history, and how smoothly its flame graph zooms."""

import random
import statistics

from bench.bench_store import fourteen_days, kept_store
from bench.bench_views import STACKS, serve_many_stacks
from cli.chromium import chromium
from cli.page import LivePage
from cli.web import serving

ROUNDS = 3
# Changes the state, and resolves in the frame after the page has painted what was waited for.
UNTIL_PAINTED = """const [changes, exact, done] = arguments, started = changes ? performance.now() : 0;
    if (changes) setState(changes);
    const asking = () => [...source.requests.kept.values()].some((kept) => !kept.result);
    const loading = () => [...document.querySelectorAll("[aria-busy=true]")].some((it) => it.offsetParent);
    const check = () => source.refreshing || (exact ? asking() : loading()) ? setTimeout(check, 4)
        : requestAnimationFrame(() => setTimeout(() => done(performance.now() - started)));
    check()"""


def change_ms(driver, exact=True, **changes):
    """With no changes, the time since the page was opened. Unless `exact`, a flame graph's estimate will do."""
    changes = {key: str(value) for key, value in changes.items()} or None
    elapsed = driver.execute_async_script(UNTIL_PAINTED, changes, exact)
    assert driver.execute_script("return [...source.requests.kept.values()].filter((it) => it.result?.kind).length") == 0
    return elapsed


def bench_web_on_fourteen_days_of_16_cores(daemon, report, tmp_path):
    """Each round asks for windows that the page has not seen, so none comes from its cache."""
    state, (_, full) = kept_store(fourteen_days, tmp_path)
    end = full["store"]["until_ns"] // 10**6
    d = daemon("--no-collect", state_dir=state)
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
        for name, length, step in [("five minutes", 300_000, 60_000), ("an hour", hour, hour), ("a day", 24 * hour, hour),
                                   ("14 days", (14 * 24 - ROUNDS - 1) * hour, hour)]:
            ends = [end // step * step - i * step for i in range(ROUNDS + 1)]
            windows = [{"since": until - length, "until": until} for until in ends]
            for tab in ("Overview", "CPU"):
                driver.execute_script("source.requests.drop(() => true)")
                times = [change_ms(driver, exact=False, tab=tab, **window) for window in windows[:-1]]
                report(f"web: {tab} of a new window of {name}", statistics.median(times), "ms", at_most=300)
            report(f"web: its exact flame graph, of {name}", change_ms(driver, **windows[-1]), "ms")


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
