"""The live page of `profctl web`, in Chromium, against the command line's figures."""

import json

import pytest

from cli import views_data as data
from cli.chromium import chromium, phone, prefer, requested
from cli.page import DOWN, ENTER, ESCAPE, RIGHT, SCALE, SHIFT, LivePage, Page
from cli.web import serving
from harness import TOP, require, run, wait_until

EARLY = f"from={data.START}000&to={data.GAP}000"
LATE = f"from={data.LATE}000&to={data.END}000"
DAY = 86400


@pytest.fixture(scope="module")
def driver():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def story(module_daemon, tmp_path_factory):
    return data.serve_story(module_daemon, tmp_path_factory.mktemp("story"))


@pytest.fixture(scope="module")
def server(story):
    with serving("--socket", story.socket) as running:
        yield running


@pytest.fixture
def open_page(driver, server):
    """Whatever a test does, no script may fail, and nothing may be asked of another site."""
    def opened(fragment="", at=server):
        origins.add(at.origin)
        driver.get("about:blank")
        return LivePage(driver, at.address + fragment)

    origins = set()
    prefer(driver, "light")
    requested(driver)
    driver.get_log("browser")
    yield opened
    driver.get("about:blank")
    assert [entry for entry in driver.get_log("browser") if entry["source"] != "network"] == []
    assert {"/".join(url.split("/")[:3]) for url in requested(driver) if url.startswith("http")} <= origins


def percent(value):
    return f"{value:.2f}%"


def printed(profctl, page, selector):
    """What the command that a panel shows prints with --json."""
    return json.loads(profctl(*page.command(selector), "--json").stdout)


def test_the_first_screen_says_that_nothing_is_wrong_and_who_is_busy(open_page, profctl):
    page = open_page()
    assert page.text(".verdict h2") == "No incidents in this window"
    assert page.text("#legend") == "serverbatch[softirq]"
    busiest = "#panels .card:first-child"
    assert [[row[0], row[2]] for row in page.rows("#panels > .columns > :first-child")] == [
        [percent(row["self_percent"]), row["comm"]] for row in printed(profctl, page, busiest)["rows"]]
    page.click_on(f"{busiest} tbody tr")
    assert (page.text("#filters"), page.text("#total")) == ("Processserver", "CPU time: 50.0 s, 0.167 cores on average")
    page.click_on("#filters button")
    assert page.text("#total").startswith("CPU time: 80.0 s")


def test_every_view_follows_a_drag_and_has_the_figures_of_the_command_that_it_shows(open_page, profctl):
    page = open_page("#tab=CPU&view=Table")
    page.drag(data.START + 95, data.START + 5)
    assert page.text("#window") == "2023-11-14 22:14:00 to 2023-11-14 22:15:40 UTC"
    top = printed(profctl, page, "#profile")
    assert top["total_ns"] == 20 * 10**9
    assert sorted((row[4], row[0], row[2]) for row in page.rows()) == sorted(
        (row["symbol"], percent(row["self_percent"]), percent(row["children_percent"])) for row in top["rows"])
    page.click("Flame graph")
    assert page.frame(0.9, 4) == ["hot", "7.50 s, 37.50% of all"]
    page.frame(0.9, 4, click=True)
    page.click("Callers")
    assert [(row[0], row[-1].split()[-1]) for row in page.rows()] == [
        (percent(row["percent"]), row["symbol"]) for row in printed(profctl, page, "#profile")["rows"]]
    for tab, view, key, figures in [("Waits", "Causes", "cause", ["75.00%", "25.00%"]), ("Locks", "Locks", "lock", ["60", "20"])]:
        page.click(tab, inside="#tabs")
        page.click(view, inside="#views")
        rows = printed(profctl, page, "#profile")["rows"]
        assert len(rows) == 2 and all(
            row[key] in shown and figure in shown for row, shown, figure in zip(rows, page.rows(), figures))
    page.click("Latency")
    [call] = printed(profctl, page, "#calls")["rows"]
    assert (call["count"], page.rows("#calls")[0][:5]) == (1000, ["nfs_fsync", "1,000", "0", "10.0 s", "10.0 ms"])
    assert page.text("#histogram h2") == "Latency of nfs_fsync · 1,000 calls" and page.rows("#why")[0][1] == "NFS"


@pytest.mark.wide
def test_a_few_drags_lead_from_two_weeks_to_one_interval(open_page, daemon, tmp_path):
    spike = data.START + 9 * DAY
    quiet = [{"start": data.START + day * DAY, "cpu": [data.cpu(data.BATCH, "main;idle", 1)]} for day in (0, 14)]
    d = data.serve(daemon, tmp_path / "state", [
        quiet[0], {"start": spike - 10, **data.EARLY}, {"start": spike, **data.LATER}, {"start": spike + 10, **data.EARLY}, quiet[1]])
    with serving("--socket", d.socket) as running:
        page = open_page("#tab=CPU&last=14d", at=running)
        for _ in range(3):
            page.drag(spike + 5, spike + 5)
        assert page.text("#window") == "2023-11-23 22:14:00 to 2023-11-23 22:14:10 UTC"
        assert page.text("#total").startswith("CPU time: 4.00 s")
        start, end = page.shown_range()
        page.click("Zoom out")
        assert page.shown_range()[0] < start and page.shown_range()[1] > end


def test_two_windows_are_compared(open_page, profctl):
    page = open_page(f"#tab=CPU&{EARLY}")
    page.click_on("#compare option[value=pin]")
    page.drag(data.LATE + 5, data.END - 5)
    # Of 60 s on both sides: [softirq] 6, batch 14, then cold 2.5, compress 30 and hot 7.5.
    assert page.frame(0.6, 4) == ["compress", "30.0 s, was 0 ns (new)"]
    assert page.frame(0.95, 4) == ["hot", "0 ns, was 7.50 s (-100.00%)"]
    assert page.frame(0.6, 3) == ["work", "30.0 s, was 10.0 s (+200.00%)"]
    (red, _, blue, _), gone, same = page.colour(0.6, 4), page.colour(0.95, 4), page.colour(0.05, 3)
    assert red > blue + 80 and gone[2] > gone[0] + 80 and same[0] == same[2]
    page.click("Table")
    changes = {row["symbol"]: row["change_ns"] for row in printed(profctl, page, "#profile")["rows"]}
    assert (changes["compress"], changes["hot"]) == (30 * 10**9, -7.5 * 10**9)
    assert [(row[0], row[6]) for row in (page.rows()[0], page.rows()[-1])] == [("+30.0 s", "compress"), ("-7.50 s", "hot")]
    page.click("Changes")
    assert "compress" in page.text("#panels") and "nfs_fsync" in page.text("#panels")


def test_the_address_holds_the_view_and_a_copied_link_lacks_the_secret(open_page, driver, server):
    def view():
        page.settle()
        return [page.text(part) for part in ("#total", "#window", "#focus", "#filters", "#matched")]

    page = open_page("#tab=CPU")
    page.drag(data.START + 95, data.START + 5)
    page.click_on("#legend button")
    unzoomed = view()
    page.frame(0.9, 4, click=True)
    chosen = view()
    assert chosen[2:4] == ["hot 75.00%", "Processserver"]
    driver.refresh()
    assert view() == chosen
    page.script("navigator.clipboard.writeText = async (text) => window.copied = text")
    page.click_on("#share summary")
    page.click("Copy a link")
    link = page.script("return copied")
    assert server.secret not in link + driver.current_url
    driver.back()
    wait_until(lambda: view() == unzoomed, what="Back to undo the zoom")
    driver.get("about:blank")
    driver.get(link)
    assert view() == chosen
    page.script("localStorage.clear()")
    driver.refresh()
    assert "lacks the secret" in page.settle().text("#banner") and "box" not in page.text("body")


def test_a_late_answer_never_replaces_a_newer_one(open_page):
    page = open_page("#tab=CPU")
    page.script("""const fetchNow = fetch;
        window.fetch = async (address, options) => {
            if (window.release || !address.includes("stacks")) return fetchNow(address, options);
            const held = new Promise((resolve) => window.release = resolve);
            const answer = await (await fetchNow(address, { headers: options.headers })).json();
            await held;
            return { ok: true, headers: new Headers(), json: async () => (window.delivered = answer) };
        }""")
    Page.drag(page, data.START + 5, data.START + 195)
    assert page["#profile"].get_attribute("aria-busy") == "true" and page.text("#total") == "CPU time"
    page.drag(data.LATE + 5, data.LATE + 45)
    page.script("release()")
    wait_until(lambda: page.script("return window.delivered"), what="the late answer")
    page.script("redraw()")
    assert page.text("#total").startswith("CPU time: 20.0 s") and page["#profile"].get_attribute("aria-busy") == "false"


@pytest.mark.wide
def test_an_empty_window_and_a_refused_query_say_so_and_offer_a_way_out(open_page):
    page = open_page("#since=1000000&until=2000000")
    assert page.text(".verdict h2") == "Nothing was recorded in this window"
    for tab in page.each_tab():
        assert page.script("return [...document.querySelectorAll('#view .nothing')].some((it) => it.offsetParent)"), tab
    page.click("CPU")
    page.click("Show all that is stored", inside="#nothing")
    assert page.text("#total").startswith("CPU time: 80.0 s")
    page = open_page("#tab=CPU&pid=seven")
    assert "refused" in page.text("#profile .status") and "--pid takes numbers" in page.text("#profile .status")
    page.click("Remove the filters", inside="#profile")
    assert page["#flame"].is_displayed()


@pytest.mark.wide
def test_the_page_says_that_the_daemon_or_the_server_is_down_and_recovers(open_page, daemon, tmp_path):
    d = data.serve_story(daemon, tmp_path / "state")
    with serving("--socket", d.socket) as running:
        page = open_page("#tab=CPU", at=running)
        d.stop()
        page.click("Waits", inside="#tabs")
        assert "profd is down" in page.text("#banner") and not page["#flame"].is_displayed()
        d.start()
        wait_until(lambda: page.text("#total").startswith("Waiting time: 36.0 s"), timeout=60, what="the page to recover")
        assert not page["#banner"].is_displayed()
    page.click("Locks", inside="#tabs")
    assert "The server does not answer" in page.text("#banner")


def test_a_view_is_saved_as_a_page_and_as_a_snapshot(open_page, driver, profctl, tmp_path):
    def save(title, pattern):
        page.click_on("#share summary")
        page.click(title)
        return wait_until(lambda: list(tmp_path.glob(pattern)), timeout=60, what=pattern)[0]

    driver.execute_cdp_cmd("Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(tmp_path)})
    page = open_page(f"#tab=CPU&{LATE}&comm=server&view=Callers&fn=compress")
    callers = page.rows()
    snapshot, saved = save("Save a snapshot", "box-*.profd"), save("Save as a page", "box-*.html")
    assert json.loads(profctl("--file", snapshot, "top", "--json").stdout)["total_ns"] == 40 * 10**9
    assert page.script("return storedSecret()") not in saved.read_text()
    offline = Page(driver, saved.as_uri())
    assert offline.rows() == callers and len(callers) == 3
    offline.click("Flame graph")
    assert offline.text("#total").startswith("CPU time: 30.0 s") and "--comm server" in offline.text("#scope")


@pytest.mark.wide
def test_the_keyboard_alone_filters_selects_and_zooms(open_page):
    page = open_page()
    page.tab_to("#filter summary")
    page.press(ENTER)
    page.tab_to("#filter-value")
    page.press("serv*", ENTER)
    page.tab_to("#timeline")
    page.press(RIGHT, SHIFT + RIGHT)
    assert page.text("#window") == "2023-11-14 22:14:00 to 2023-11-14 22:14:20 UTC"
    page.tab_to("#panels tbody tr")
    page.press(ENTER)
    page.tab_to("#flame")
    page.press(DOWN, DOWN, DOWN, DOWN, ENTER)
    assert (page.text("#focus"), page.text("#total")[:16]) == ("hot 75.00%", "CPU time: 2.00 s")
    page.press(ESCAPE, ESCAPE)
    assert page.text("#total").startswith("CPU time: 50.0 s")


@pytest.mark.parametrize("fragment", [
    "#tab=nope&last=constructor&since=9e99&until=1e300&from=NaN&to=1&base=__proto__&incident=--help",
    "#tab=CPU&view=Callers&base=5-&zoom=%&by=length&row=1&fn="])
@pytest.mark.wide
def test_a_mangled_address_shows_the_usual_window(open_page, fragment):
    assert open_page(fragment).text("#window") == "2023-11-14 22:14:00 to 2023-11-14 22:19:40 UTC"


def test_names_stay_text_in_every_view_and_in_its_command(open_page, daemon, profctl, tmp_path):
    d = data.serve_hostile(daemon, tmp_path / "state")
    with serving("--socket", d.socket) as running:
        page = open_page(at=running)
        for _ in page.each_tab():
            assert page.script("return document.querySelectorAll('script, img, b, i').length") == 1
        for changes in ({"comm": 'q"u\'o\\te', "view": "Table"}, {"comm": "", "view": "Callers", "fn": "-dash"}):
            page.script("openTab('CPU', arguments[0])", changes)
            words = page.settle().command("#profile")
            rows = json.loads(profctl("--json", *words).stdout)["rows"]
            assert len(rows) == len(page.rows()) == 2
        page = open_page("#tab=CPU&comm=a%03%0Dreboot%0A", at=running)
        assert page.text("#profile .command code").endswith("--comm 'a\ufffd\ufffdreboot\ufffd'")


@pytest.fixture(scope="module")
def incident(module_daemon, tmp_path_factory):
    d = data.serve_incident(module_daemon, tmp_path_factory.mktemp("incident"))
    with serving("--socket", d.socket) as running:
        running.daemon = d
        yield running


def test_the_cause_is_one_click_from_the_first_screen_and_its_code_is_two(open_page, incident, profctl):
    page = open_page(at=incident)
    assert page.text(".verdict h2") == "1 incident in this window" and "shop" in page.text("button.incident")
    page.click_on("button.incident")
    [finding] = printed(profctl, page, "#panels .foot")["findings"]
    assert page.text(".finding h3") == finding["summary"].replace("`", "")
    assert page.text(".cause .culprit") == finding["causes"][0]["function"] == "rebuild_index"
    assert page.text("#window") == "2023-11-14 22:16:00 to 2023-11-14 22:17:00 UTC"
    page.click_on(".cause .primary")
    assert (page.text("#filters"), page.text("#matched")) == ("Process id12", "100.00% matches")
    assert page.frame(0.5, 1)[0] == "python3 shop.py" and page.text("#total") == "CPU time: 60.0 s, 1 core on average"
    assert page.place("#search")["top"] < page.place("#views")["bottom"]
    page.click("Source")
    assert page.rows() == [["100.00%", "100.00%", "6,000", "9", ""]]


def test_an_event_inside_an_incident_has_its_own_mark_on_the_timeline(open_page, incident, profctl):
    page = open_page(at=incident)
    event = printed(profctl, page, "#panels > .card > .foot")["rows"][0]
    (start, end), box = page.shown_range(), page.place("#timeline")
    share = (page.script("return Date.parse(arguments[0]) / 1000", event["time"]) - start) / (end - start)
    for kind in "mousePressed", "mouseReleased":
        page.mouse(kind, box["x"] + SCALE + share * (box["width"] - SCALE), box["y"] + 14, pressed=True)
    assert page.settle().script("return chosenTab().title") == "Events"


def test_a_holder_that_sleeps_is_shown_among_the_waits(open_page, daemon, tmp_path):
    d = data.serve_incident(daemon, tmp_path / "state", asleep=True)
    with serving("--socket", d.socket) as running:
        page = open_page(at=running)
        page.click_on("button.incident")
        page.click_on(".cause .primary")
        assert (page.text("#total")[:20], page.text("#matched")) == ("Waiting time: 8m 00s", "12.50% matches")


def test_source_shows_the_hot_line_and_its_instructions(open_page, daemon, profctl, public_tmp):
    program = f"{public_tmp}/hot"
    run([require("gcc"), "-O1", "-g", f"{TOP}/tests/workloads/hot_loop.c", "-o", program])
    d = daemon("--frequency", "999")
    d.run([program, "0.3"])
    with serving("--socket", d.socket) as running:
        page = open_page("#tab=CPU&view=Table&search=two_loops", at=running)
        page.click_on("#table tbody tr")
        page.click("Source")
        rows = printed(profctl, page, "#profile")["rows"]
        assert "the hot line" in page.text("#table")
        assert [(row[0], row[2], row[4]) for row in page.rows() if row[0].endswith("%")] == [
            (percent(row["percent"]), f"{row['address']:x}", row["text"]) for row in rows if row["samples"]] != []


def test_processes_memory_blockers_events_and_the_machine_follow_the_window(open_page, incident, profctl):
    page = open_page(f"#tab=Processes&from={data.STALL}000&to={data.STALL + 60}000", at=incident)
    assert [row["cpu_ns"] for row in printed(profctl, page, "#panels")["rows"]] == [3 * 10**9, 1.2 * 10**9]
    assert [row[:2] for row in page.rows("#panels")] == [["12", "3.00 s"], ["7", "1.20 s"]]
    for tab, part, expected in [("Memory", ".entry", "+6.00 MBpython3 shop.py (12)"), ("Blockers", ".entry", "7m 00s"),
                                ("Machine", ".tile", "busy25%"), ("Events", "#panels", "<b>rolled back</b>")]:
        page.click(tab, inside="#tabs")
        assert expected in page.script("return [...document.querySelectorAll(arguments[0])].find((it) => it.offsetParent).textContent", part)
    page.click("Processes", inside="#tabs")
    page.click_on("#panels td.link")
    assert (page.text("#filters"), page.text("#total")[:16]) == ("Unitshop.service", "CPU time: 60.0 s")


def test_a_wait_leads_to_its_blocker(open_page, incident):
    page = open_page(f"#tab=Waits&view=Summary&from={data.STALL}000&to={data.STALL + 60}000", at=incident)
    assert page.text(".behind") == "7m 00s behind python3 (12 in shop), computing in rebuild_index"
    page.click_on(".behind button")
    assert "waited 7m 00s for python3 (mutex)" in page["main"].text and "[unassigned]" not in page["main"].text


def test_a_saved_explanation_opens_on_the_finding_and_has_the_other_views(open_page, incident, driver, tmp_path):
    d, saved = incident.daemon, tmp_path / "incident.html"
    d.ctl("explain", d.json("incidents", *data.WHOLE_WINDOW)["rows"][0]["id"], "-o", saved)
    assert "ffffffff81234567" in d.ctl("events", *data.WHOLE_WINDOW).stdout and "ffffffff81234567" not in saved.read_text()
    page = Page(driver, saved.as_uri())
    assert page.text(".cause .culprit") == "rebuild_index"
    page.click("Compare with the time before")
    assert page.frame(0.6, 4) == ["rebuild_index", "60.0 s, was 0 ns (new)"]
    for tab, expected in [("Overview", "1 incident"), ("Events", "rolled back"), ("Processes", "python3 shop.py"),
                          ("Memory", "remember"), ("Blockers", "rebuild_index"), ("Machine", "25%")]:
        page.click(tab, inside="#tabs")
        assert expected in page["main"].text


@pytest.mark.wide
def test_every_tab_fits_a_phone(open_page, incident, driver):
    with phone(driver):
        page = open_page(at=incident)
        assert page.place("button.incident")["bottom"] < 500
        for tab in page.each_tab():
            assert page.script("return [chosenTab().title, document.documentElement.scrollWidth]") == [tab, 390]


def test_a_large_flame_graph_is_an_estimate_only_until_the_exact_one_comes(open_page, daemon, tmp_path):
    light = [data.cpu({"comm": "a"}, f"main;{'left' if i % 4 else 'right'};f{i}", 1) for i in range(16_000)]
    d = data.serve(daemon, tmp_path / "state", [{"start": data.START, "cpu": [*light, data.cpu({"comm": "a"}, "main;heavy", 4000)]}])
    with serving("--socket", d.socket) as running:
        page = open_page(at=running)
        page.script("""const fetchNow = fetch, held = new Promise((resolve) => window.release = resolve);
            window.fetch = async (address, options) => {
                if (address.includes("stacks") && !address.includes("preview")) await held;
                return fetchNow(address, options);
            };
            openTab("CPU")""")
        wait_until(page["#estimate"].is_displayed, timeout=60, what="the preview")
        assert page.text("#total").startswith("CPU time: 3m 20s") and page.frame(0.1, 3) == ["heavy", "40.0 s, 20.00% of all"]
        assert float(page.frame(0.5, 3)[1].split()[-3].rstrip("%")) == pytest.approx(60, abs=2)
        page.script("release()")
        wait_until(lambda: not page["#estimate"].is_displayed(), timeout=60, what="the exact profile")
        assert page.frame(0.5, 3) == ["left", "2m 00s, 60.00% of all"]
