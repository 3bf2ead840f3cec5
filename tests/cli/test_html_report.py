"""The HTML report and the SVG's script, in Chromium."""

import itertools
import random

import pytest

from cli import views_data as data
from cli.chromium import chromium, phone, prefer, requested
from cli.page import DOWN, ENTER, ESCAPE, LEFT, RIGHT, SCALE, SHIFT, UP, Page
from harness import wait_until


@pytest.fixture(scope="module")
def files(module_daemon, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    story = data.serve_story(module_daemon, folder / "story")
    hostile = data.serve_hostile(module_daemon, folder / "hostile")
    for extension in ("html", "svg"):
        story.ctl("dump", *data.WHOLE_WINDOW, "-o", folder / f"story.{extension}", env={"TZ": "UTC"})
        story.ctl("dump", "-S", "@1000", "-U", "@2000", "-o", folder / f"empty.{extension}")
        hostile.ctl("dump", *data.WHOLE_WINDOW, "-o", folder / f"hostile.{extension}")
    return folder


@pytest.fixture(scope="module")
def driver():
    with chromium() as browser:
        yield browser


@pytest.fixture
def open_page(driver, files):
    """Whatever a test does, the page may log no error and ask for nothing but itself."""
    driver.get("about:blank")
    prefer(driver, "light")
    requested(driver)
    driver.get_log("browser")
    yield lambda name="story.html", fragment="": Page(driver, (files / name).as_uri() + fragment)
    assert driver.get_log("browser") == []
    assert {url.partition("#")[0].rpartition("/")[0] for url in requested(driver) if url != "data:,"} == {files.as_uri()}


# From the left, of 80 s: [softirq] 9, batch 21, then server: cold 5, compress 30 and hot 15.
SOFTIRQ, READ, COLD, COMPRESS, HOT = 0.05, 0.2, 0.41, 0.6, 0.9


def test_the_flame_graph_zooms(open_page):
    page = open_page()
    assert page.text("#total") == "CPU time: 80.0 s, 0.267 cores on average"
    assert page.frame(HOT, 4) == ["hot", "15.0 s, 18.75% of all"]
    assert page.frame(SOFTIRQ, 3)[0] == "poll_nic"
    page.frame(COLD, 3, click=True)
    assert page.text("#focus") == "work 62.50%"
    assert page.frame(SOFTIRQ, 4) == ["cold", "5.00 s, 6.25% of all, 10.00% of the zoomed frame"]
    page.click("Reset zoom")
    assert page.frame(SOFTIRQ, 3)[0] == "poll_nic"
    colours = [page.colour(*at) for at in ((HOT, 4), (READ, 4), (SOFTIRQ, 3))]
    assert [sorted(range(3), key=colour.__getitem__) for colour in colours] == [
        [2, 1, 0], [0, 1, 2], [1, 0, 2]], "user is orange, the kernel blue and softirq purple"


@pytest.mark.wide
def test_the_inverse_starts_from_the_leaves(open_page):
    page = open_page()
    page.click("Inverted")
    assert page.frame(0.1, 1) == ["compress", "30.0 s, 37.50% of all"]
    assert [page.frame(0.1, depth)[0] for depth in (2, 3, 4)] == ["work", "main", "server"]
    page.frame(0.45, 1, click=True)
    assert page.text("#focus") == "hot 18.75%"


def test_search_marks_frames_and_counts_recursion_once(open_page):
    page = open_page()
    before = page.colour(HOT, 4)
    page.keys("/")
    page.keys("/^(hot|cold)$/")
    assert page.text("#matched") == "25.00% matches"
    assert page.colour(HOT, 4) == page.colour(COLD, 4) != before
    assert page.colour(COMPRESS, 4)[3] < 255
    page.keys(ESCAPE)
    assert (page.text("#matched"), page.colour(HOT, 4)) == ("", before)
    page["#search"].send_keys("recurse")
    assert page.text("#matched") == "11.25% matches"
    page["#search"].send_keys("(")
    assert page.text("#matched") == "0.00% matches"


@pytest.mark.wide
def test_the_table_sorts_and_groups(open_page):
    page = open_page()
    page.click("Table")
    assert page.rows()[0] == ["37.50%", "30.0 s", "37.50%", "30.0 s", "compress", "app"]
    assert ["0.00%", "0 ns", "11.25%", "9.00 s", "recurse", "app"] in page.rows()
    page.click("Total")
    assert page.rows()[0][2:5] == ["88.75%", "71.0 s", "main"]
    page.click("Function")
    names = [row[4] for row in page.rows()]
    page.click("Function")
    assert names == sorted(names) == [row[4] for row in reversed(page.rows())]
    page["option[value=dso]"].click()
    assert ["26.25%", "21.0 s", "26.25%", "21.0 s", "[kernel]"] in page.rows()
    page["option[value=process]"].click()
    page["#table tbody tr"].click()
    assert page["#flame"].is_displayed() and page.text("#matched") == "62.50% in server"


def test_dragging_selects_the_window_of_every_tab(open_page):
    page = open_page()
    page.drag(data.START + 95, data.START + 5)
    assert page.text("#window") == "2023-11-14 22:14:00 to 2023-11-14 22:15:40 UTC"
    assert page.text("#total") == "CPU time: 20.0 s, 0.2 cores on average"
    assert page.frame(HOT, 4) == ["hot", "7.50 s, 37.50% of all"]
    page.click("Locks")
    assert page.rows()[0] == ["75.00%", "30.0 ms", "60", "500 µs", "900 µs", "mmap_lock of server[7]",
                              "rwsem:W", "do_mmap+0x10"]
    page.click("Waits", inside="#tabs")
    page.click("Causes")
    assert [row[:4] for row in page.rows()] == [["75.00%", "9.00 s", "90", "NFS"],
                                                ["25.00%", "3.00 s", "30", "pipe"]]
    page.click("Latency")
    assert page.rows("#calls")[0][:4] == ["nfs_fsync", "1,000", "0", "10.0 s"]
    page.drag(data.GAP + 10, data.END - 1)
    assert page.rows("#calls")[0][1:7] == ["50", "0", "20.0 s", "398 ms", "398 ms", "400 ms"]
    page.click("Whole window")
    assert page.rows("#calls")[0][1] == "2,050"


def test_quantiles_equal_those_of_the_command_line(open_page, daemon, files, tmp_path):
    """Buckets with one call and with several, in the whole window and in each selection."""
    chance = random.Random(21)
    d = data.serve(daemon, tmp_path / "state", [
        {"start": data.START + 10 * i, "timings": [
            {"probe": "call", "ns": int(chance.lognormvariate(14, spread)), "count": chance.choice([1, 1, 1, 3])}
            for _ in range(count)]}
        for i, (count, spread) in enumerate([(21, 1), (1, 1), (200, 0.1), (7, 3)])])
    d.ctl("dump", *data.WHOLE_WINDOW, "-o", files / "quantiles.html")
    page = open_page("quantiles.html")
    for since, until in itertools.combinations(range(data.START, data.START + 50, 10), 2):
        printed = d.json("latency", "call", "-S", f"@{since}", "-U", f"@{until}")
        assert page.script("""const timing = timingOf(DATA.latency.calls.call, arguments[0]);
            return [0.5, 0.9, 0.99, 0.999].map((fraction) => quantile(timing, fraction))""",
                           {"start": since * 1000, "end": until * 1000}) == [
            printed[f"p{name}_ns"] for name in (50, 90, 99, 999)]


@pytest.mark.wide
def test_a_gap_is_shown_as_one(open_page):
    page = open_page()
    box = page.place("#timeline")
    page.mouse("mouseMoved", box["x"] + SCALE + (box["width"] - SCALE) * 220 / 340, box["y"] + 40)
    assert page.text("#tip") == "Nothing was recorded here"
    assert "gaps" in page.text("#notes")


def test_latency_has_its_histogram_and_its_why(open_page):
    page = open_page()
    page.click("Latency")
    box = page.place("#histogram canvas")
    page.mouse("mouseMoved", box["x"] + 26, box["y"] + 100)
    assert page["#tip"].text.split("\n") == ["10.0 ms to 11.5 ms", "2,000 calls, 97.56%"]
    assert "blocked 94.9% (38.0 s)" in page.text("#why")
    assert page.rows("#why")[0][1] == "NFS"
    assert "rpc_wait ← nfs_file_fsync" in page.text("#evidence")
    assert "400 ms2023-11-14 22:18:01 · server 7" in page.text("#evidence")


@pytest.mark.wide
def test_light_and_dark(open_page, driver):
    def paper():
        return int(page.script("return getComputedStyle(document.body).backgroundColor")[4:].split(",")[0])

    prefer(driver, "dark")
    page = open_page()
    dark = page.colour(HOT, 4)
    assert paper() < 50
    page.click("Light")
    assert paper() > 200 and sum(page.colour(HOT, 4)) > sum(dark)


def visit_everything(page):
    """Open each view of each tab in turn."""
    for tab in ("CPU", "Waits", "Locks"):
        page.click(tab, inside="#tabs")
        for view in range(1, 5):
            page.script(f"document.querySelector('#views :nth-child({view})').click()")
            yield tab, view
    page.click("Latency")
    yield "Latency", 0


def test_names_stay_text_in_the_page(open_page):
    page = open_page("hostile.html")
    assert page.text("h1") == "Profile of <b>&host"
    assert page.frame(0.01, 1)[0] == "#x"
    for tab, view in visit_everything(page):
        if view == 3 or (view == 4 and tab != "CPU") or tab == "Latency":
            text = page.text("#latency" if tab == "Latency" else "#table")
            assert all(data.cleaned(name) in text for name in data.HOSTILE_SYMBOLS)
        assert page.script("return document.querySelectorAll('script, img, b, i').length") == 2
    assert page.driver.title.startswith("CPU time on <b>&host")


@pytest.mark.wide
def test_an_empty_page_says_so(open_page):
    page = open_page("empty.html")
    for tab, _ in visit_everything(page):
        assert "before the oldest record" in page.text("#notes")
        assert tab == "Latency" or page["#nothing"].is_displayed()


def svg_box(page, name):
    return page.script("""return [...document.querySelectorAll('#frames title')]
        .find((title) => title.textContent.startsWith(arguments[0] + '\\n')).nextSibling""", name)


def svg_search(page, text):
    page["#search"].click()
    page.driver.switch_to.alert.send_keys(text)
    page.driver.switch_to.alert.accept()
    return page.text("#matched")


def test_the_svg_zooms_and_searches(open_page):
    page = open_page("story.svg")
    hot, whole = svg_box(page, "hot"), svg_box(page, "all").rect["width"]
    assert hot.rect["width"] / whole == pytest.approx(0.1875, abs=0.002)
    svg_box(page, "work").click()
    assert hot.rect["width"] / whole == pytest.approx(0.3, abs=0.002)
    assert svg_box(page, "poll_nic").rect["width"] == 0
    page["#reset"].click()
    assert hot.rect["width"] / whole == pytest.approx(0.1875, abs=0.002)
    assert svg_search(page, "/recurse|hot/") == "/recurse|hot/: 30.00%"


def test_names_stay_text_in_the_svg(open_page):
    page = open_page("hostile.svg")
    name = data.HOSTILE_SYMBOLS[0]
    svg_box(page, name).click()
    assert page.text("#details").startswith(name)
    assert svg_search(page, "operator[]") == "operator[]: 12.50%"
    assert page.script("return document.querySelectorAll('script, img').length") == 1


LONG_NAME = "a_function_with::a_name_that_is_much_wider::than_the_screen_of_any_phone"


def call(probe, ms, **more):
    return {"probe": probe, "comm": "app", "stack": "main;save", "at": 1, "duration_ns": ms * 10**6, **more}


@pytest.fixture(scope="module")
def odd(module_daemon, files):
    """Names that look like patterns or like each other, calls that hang, and a watched cgroup."""
    machine = {**data.MACHINE, "scope": "/watched.slice"}
    first = {
        "cpu": [data.cpu({"comm": "app", "cgroup": "/a"}, f"main;{LONG_NAME}", 40),
                data.cpu({"comm": "worker", "cgroup": "/b"}, "main;flock!0x2430", 23),
                data.cpu({"comm": "worker", "cgroup": "/b"}, "main;libz.so!main", 25),
                data.cpu({"comm": "worker", "cgroup": "/b"}, "[truncated];leaf", 2),
                data.cpu({"comm": "worker", "cgroup": "/b"}, "main;read_[k]", 10)],
        "waits": [{"comm": "app", "stack": "main;down_read_[k]", "state": "uninterruptible", "cause": "kernel lock",
                   "lock": "mmap_lock of app[7]", "type": "rwsem:R", "count": 5, "ns": 10**9}],
        "timings": [{"probe": "fsync", "ns": 900 * 10**6, "count": 30}, {"probe": "noisy", "ns": 10**9, "count": 600}],
        "calls": [call("fsync", 900)] * 30}
    second = {
        "timings": [{"probe": "fsync", "ns": 2 * 10**6, "count": 70}, {"probe": "noisy", "ns": 10**9, "count": 600}],
        "calls": [call("fsync", 2, stack="main;quick"), *[call("noisy", 1000)] * 600,
                  call("stuck", 8000, in_flight=True, at=2)]}
    d = data.serve(module_daemon, files / "odd", [
        {"start": data.START, "machine": machine, **first}, {"start": data.START + 10, "machine": machine, **second}])
    for extension in ("html", "svg"):
        d.ctl("dump", "-S", f"@{data.START + 4}", "-U", f"@{data.START + 20}", "-o", files / f"odd.{extension}")
    return d


SECOND_SLICE = f"from={(data.START + 10) * 1000}&to={(data.START + 20) * 1000}"


@pytest.mark.parametrize("extension", ["html", "svg"])
def test_a_search_for_a_name_in_brackets_is_not_run_as_a_pattern(open_page, odd, extension):
    page = open_page(f"odd.{extension}")
    for text, share in [("[kernel]", "10.00%"), ("[truncated]", "2.00%"), ("[flock+0x2430]", "23.00%"),
                        ("[other]", "0.00%"), ("LEAF", "2.00%"), ("/[/", "0.00%")]:
        if extension == "svg":
            assert svg_search(page, text) == f"{text}: {share}"
        else:
            page["#search"].clear()
            page["#search"].send_keys(text)
            assert page.text("#matched") == f"{share} matches"


@pytest.mark.wide
def test_the_svg_says_when_a_search_may_miss_frames_that_it_left_out(open_page, daemon, files, tmp_path):
    d = data.serve(daemon, tmp_path / "state", [{"start": data.START, "cpu": [
        data.cpu({"comm": "a"}, "main;hot", 100_000), data.cpu({"comm": "a"}, "main;rare", 1)]}])
    d.ctl("dump", *data.WHOLE_WINDOW, "-o", files / "pruned.svg")
    assert svg_search(open_page("pruned.svg"), "rare") == "rare: at least 0.00%"


def test_slower_than_applies_to_the_latency_tab(open_page, odd, files):
    words = (*data.WHOLE_WINDOW, "--slower-than", "50ms")
    odd.ctl("dump", *words, "-o", files / "slow.html")
    page = open_page("slow.html", "#tab=Latency&call=fsync")
    assert odd.json("latency", "fsync", *words)["count"] == 30
    assert page.text("#histogram h2") == "Latency of fsync · 30 calls"


@pytest.mark.parametrize("grouping, name, share", [
    ("process", "app", "40.00%"), pytest.param("dso", "app", "100.00%", marks=pytest.mark.wide),
    pytest.param("function", "main", "25.00%", marks=pytest.mark.wide)])
def test_a_chosen_row_marks_its_own_frames_and_not_their_namesakes(open_page, odd, grouping, name, share):
    page = open_page("odd.html", f"#view=Table&by={grouping}")
    index, row = next((i, row) for i, row in enumerate(page.rows()) if row[4] == name)
    page[f"#table tbody tr:nth-child({index + 1})"].click()
    assert page.text("#matched") == f"{row[2]} in {name}" == f"{share} in {name}"
    page.click("Cgroups", inside="#views")
    assert [row[0] for row in page.rows()] == ["60.00%", "40.00%"]


def test_a_call_that_hangs_leads(open_page, odd):
    page = open_page("odd.html", "#tab=Latency")
    assert [row[:3] for row in page.rows("#calls")] == [
        ["stuck", "1", "8.00 s"], ["noisy", "0", "-"], ["fsync", "0", "-"]]
    assert page.text("#total") == "stuck" and "Still in flight" in page.text("#evidence")


def test_a_selection_has_its_own_slowest_calls(open_page, odd):
    """They are neither among the window's 20 slowest, nor among the slice's 500 slowest of any name."""
    page = open_page("odd.html", f"#tab=Latency&call=fsync&{SECOND_SLICE}")
    assert "2.00 ms" in page.text("#evidence") and "quick ← main" in page.text("#evidence")
    assert "900 ms" not in page.text("#evidence")


def test_the_report_has_the_notes_and_columns_of_the_command_line(open_page, odd):
    page = open_page("odd.html")
    notices = odd.json("top", "-S", f"@{data.START + 4}", "-U", f"@{data.START + 20}")["notices"]
    [widened] = (notice for notice in notices if "widened" in notice)
    for tab in ("CPU", "Latency", "Waits"):
        page.click(tab, inside="#tabs")
        assert widened in page.text("#notes")
    page.click("Causes")
    assert page.rows()[0][-2:] == ["mmap_lock of app[7]", "rwsem:R"]
    assert "only the cgroup /watched.slice" in open_page("odd.svg").text("#head")


@pytest.mark.wide
def test_the_address_holds_the_view(open_page, driver):
    def view():
        return [page.text(part) for part in ("#total", "#window", "#focus", "#matched", "#views [aria-selected=true]")]

    page = open_page()
    page.click("Waits", inside="#tabs")
    page.drag(data.START + 95, data.START + 5)
    page.click("Inverted")
    unzoomed = view()
    page.frame(0.1, 1, click=True)
    page["#search"].send_keys("rpc")
    chosen = view()
    assert chosen[2:] == ["rpc_wait 75.00%", "75.00% matches", "Inverted"]
    driver.refresh()
    assert view() == chosen and page["#search"].get_attribute("value") == "rpc"
    address = driver.current_url
    driver.back()
    driver.back()
    wait_until(lambda: view() == unzoomed, what="Back to undo the search and the zoom")
    driver.get("about:blank")
    driver.get(address)
    assert view() == chosen


@pytest.mark.parametrize("fragment", [
    "#tab=nope&view=nope&by=constructor&row=length&zoom=x.-1.1e9&from=NaN&to=1&sort=-&call=__proto__",
    "#row=99999&from=1&to=1e300&zoom=%", "#view=Table&sort=-nope"])
@pytest.mark.wide
def test_a_mangled_address_shows_the_whole_window(open_page, fragment):
    assert open_page(fragment=fragment).text("#total").startswith("CPU time: 80.0 s")


@pytest.mark.wide
def test_the_svg_keeps_its_zoom_and_search_in_the_address_and_takes_keys(open_page, driver):
    page = open_page("story.svg")
    page.press(UP, RIGHT, RIGHT, UP, UP)
    assert page.text("#details").startswith("work  app: 50.0 s")
    page.press(ENTER)
    svg_search(page, "hot")
    driver.refresh()
    assert page.text("#matched") == "hot: 18.75%" and svg_box(page, "poll_nic").rect["width"] == 0


def test_the_keyboard_alone_selects_a_time_and_zooms(open_page):
    page = open_page()
    page.tab_to("#timeline")
    page.press(RIGHT, RIGHT, SHIFT + RIGHT, SHIFT + RIGHT, SHIFT + LEFT)
    assert page.text("#window") == "2023-11-14 22:14:10 to 2023-11-14 22:14:30 UTC"
    page.tab_to("#flame")
    page.press(DOWN, DOWN, DOWN, DOWN, LEFT)
    assert page["#tip"].text.startswith("cold\n") and page["#cursor"].is_displayed()
    page.press(UP, ENTER)
    assert page.text("#focus") == "work 50.00%"
    page.press(ESCAPE, ESCAPE)
    assert page.text("#focus") == "" and page.text("#total").startswith("CPU time: 80.0 s")


@pytest.fixture
def on_a_phone(driver):
    with phone(driver):
        yield


@pytest.mark.parametrize("fragment, table", [
    ("#view=Table", "#table"), pytest.param("#view=Cgroups", "#table", marks=pytest.mark.wide),
    pytest.param("#tab=Latency", "#calls", marks=pytest.mark.wide)])
def test_on_a_phone_each_name_is_whole_and_beside_its_share(open_page, odd, on_a_phone, fragment, table):
    page = open_page("odd.html", fragment)
    name, share = (page.place(f"{table} tbody .{kind}") for kind in ("wide", "share"))
    assert 0 <= share["left"] and share["right"] <= name["left"] and name["right"] <= 390
    assert name["top"] == share["top"]
    assert page.script("""return [document.documentElement, ...document.querySelectorAll(arguments[0])]
        .every((it) => it.scrollWidth <= it.clientWidth)""", f"{table}, {table} td")


def test_scrolling_with_a_finger_on_the_timeline_keeps_the_selection(open_page, driver, on_a_phone):
    page = open_page(fragment=f"#view=Table&{SECOND_SLICE}")
    selected, box = page.text("#window"), page.place("#timeline")
    for kind, rise in [("touchStart", 0), *(("touchMove", rise) for rise in range(20, 140, 20)), ("touchEnd", None)]:
        driver.execute_cdp_cmd("Input.dispatchTouchEvent", {
            "type": kind, "touchPoints": [] if rise is None else [{"x": 200, "y": box["y"] + 60 - rise}]})
    wait_until(lambda: page.script("return scrollY") > 0, what="the page to scroll")
    assert "22:14:10 to 2023-11-14 22:14:20" in page.text("#window") == selected


@pytest.mark.wide
def test_events_are_shown_as_events_and_two_kinds_do_not_spoil_the_report(open_page, daemon, files, tmp_path):
    def events(name, count):
        return [{"comm": "a", "event": name, "stack": "main;touch", "count": 5, "value": count}]

    d = data.serve(daemon, tmp_path / "state", [
        {"start": data.START, **data.EARLY, "event": events("major-faults", 12_000)},
        {"start": data.START + 10, **data.EARLY, "event": events("cache-misses", 7)}])
    first = ("-S", f"@{data.START}", "-U", f"@{data.START + 10}", "--signal", "event")
    assert d.ctl("dump", *first).stdout == "a;main;touch 12000\n"
    assert d.json("dump", *first)["stacks"][0]["total_events"] == 12_000
    for name, words in [("events.html", first), ("events.svg", first), ("mixed.html", data.WHOLE_WINDOW)]:
        d.ctl("dump", *words, "-o", files / name)
    page = open_page("events.html")
    assert page.text("#total") == "major-faults: 12,000, 1,200 events/s on average"
    assert page.frame(0.5, 3) == ["touch", "12,000, 100.00% of all"] and "cpu-clock at 100 Hz" in page.text("#scope")
    assert "major-faults on box12,000, " in open_page("events.svg").text("#head").replace("\n", "")
    page = open_page("mixed.html")
    assert page.text("#total").startswith("CPU time: 4.00 s")
    page.click("Perf events")
    assert "major-faults" in page.text("#notes") and "cache-misses" in page.text("#notes")
    assert "Perf events" not in open_page().text("#tabs")
