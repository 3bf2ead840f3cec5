// Draws the whole page from the state, and keeps a live one up to date.
"use strict";

const RETRY_MS = 2000;
const REFRESH_MS = 30000;
/** The keys of the state that a checkbox of the same id sets. */
const SWITCHES = /** @type {const} */ (["all", "merged"]);

/** @param {boolean} dark */
function setTheme(dark) {
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  byId("theme").textContent = dark ? "Light" : "Dark";
  redraw();
}

/** Escape undoes the search, then the zoom, then the selection. */
function undo() {
  if (closeMenus()) return;
  byId("search").blur();
  if (state.search || state.row) setState({ search: "", row: "" });
  else setState(state.zoom ? { zoom: "" } : selectionState(undefined));
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  if (event.key === "Escape" && ABOUT) undo();
  if (event.key !== "/" || event.target instanceof HTMLInputElement || !byId("search").offsetParent)
    return;
  event.preventDefault();
  byId("search").focus();
  inputById("search").select();
}

/**
 * Replacing children with the same ones would take the focus from them.
 * @param {HTMLElement} holder
 * @param {HTMLElement[]} children
 */
function keepChildren(holder, children) {
  if (
    children.length !== holder.children.length ||
    children.some((it, i) => it !== holder.children[i])
  )
    holder.replaceChildren(...children);
}

class App {
  constructor() {
    this.live = LIVE ? new LiveSource() : undefined;
    source = this.live ?? new SavedSource();
    this.timeline = new Timeline();
    this.history = new Panel(byId("history"));
    this.retryTimer = 0;
    const search = inputById("search");
    redraw = window.onresize = () => this.show();
    search.title = SEARCH_HELP;
    search.oninput = () => setState({ search: search.value, row: "" }, state.search !== "");
    for (const key of SWITCHES)
      byId(key).onchange = () => setState({ [key]: inputById(key).checked ? "1" : "", zoom: "" });
    byId("grouping").onchange = () => setState({ by: menuById("grouping").value, row: "" });
    byId("whole").onclick = () => selectSpan(undefined);
    byId("zoom-out").onclick = zoomOut;
    byId("unzoom").onclick = () => setState({ zoom: "" });
    byId("theme").onclick = () => setTheme(!isDark());
    byId("skip").onclick = () => byId("view").focus();
    window.onkeydown = onKey;
    connectToolbar();
  }

  /** @param {Shown} shown */
  showTimeline(shown) {
    const selection = selectedSpan();
    const hint = LIVE ? formatSpan(shownRange()) : "Drag on the timeline to select a window";
    const chart = this.history.load(shown.chart ?? (() => source.chart("cpu")));
    const { markers, count } = timelineMarkers();
    const baseline = chosenTab().compares ? baselineSpan() : undefined;
    byId("total").textContent = shown.title ?? "CPU cores in use";
    byId("window").textContent = selection ? formatSpan(selection) : hint;
    byId("whole").hidden = !selection;
    byId("zoom-out").hidden = !canZoomOut();
    Object.assign(this.timeline, { markers, baseline, range: shownRange() }, chart && { chart });
    if (chart) keepChildren(byId("legend"), chart.legend);
    // An answer that comes during a drag must not wipe out what is being selected.
    if (this.timeline.anchor === undefined) this.timeline.draw(selection);
    showTabList(count);
  }

  showTab() {
    const tab = chosenTab();
    const focused = document.activeElement;
    drawing.notes.clear();
    drawing.commands.length = 0;
    byId("layout").hidden = false;
    for (const id of ["profile", "latency"]) byId(id).hidden = id !== tab.part;
    if (inputById("search").value !== state.search) inputById("search").value = state.search;
    menuById("grouping").value = chosenGrouping();
    for (const key of SWITCHES) inputById(key).checked = Boolean(state[key]);
    showToolbar();
    const shown = tab.view().show();
    keepChildren(byId("lead"), shown.lead ?? []);
    keepChildren(byId("panels"), shown.panels ?? []);
    showNotes(byId("notes"), shown.notes ?? []);
    this.showTimeline(shown);
    if (LIVE) document.title = `${tab.title} · ${ABOUT.host || "profd"}`;
    // What had the keyboard's focus may be gone, and Tab should not start again from the top.
    if (
      focused instanceof HTMLElement &&
      focused !== document.body &&
      !focused.getClientRects().length
    )
      byId("view").focus({ preventScroll: true });
  }

  /** @param {Failure | undefined} outage */
  showOutage(outage) {
    const banner = byId("banner");
    const text = outage
      ? `${capital(outage.message.trim().replace(/\.?$/, "."))} This page keeps trying.`
      : "";
    banner.hidden = !outage;
    if (banner.lastChild?.textContent !== text)
      banner.replaceChildren(element("strong", "", outage?.title ?? ""), text);
    if (outage && !this.retryTimer)
      this.retryTimer = setTimeout(() => {
        this.retryTimer = 0;
        source.refresh();
      }, RETRY_MS);
  }

  show() {
    if (ABOUT) this.showTab();
    if (!this.live) return;
    this.live.requests.sweep();
    this.showOutage(this.live.failure ?? this.live.requests.outage());
  }
}

/**
 * Only the first screen follows the clock, and not while the keyboard is in it. No other view
 * changes while it is being read.
 * @param {LiveSource} live
 */
function followClock(live) {
  const follows = ABOUT?.status?.collecting && chosenTab().title === "Overview" && chosenPreset();
  const inUse = document.querySelector("main :focus-visible:not(#view)");
  if (follows && !inUse && !document.hidden && Date.now() - live.refreshedAt > REFRESH_MS)
    live.refresh();
}

function start() {
  const prefersDark = matchMedia("(prefers-color-scheme: dark)");
  const { live } = new App();
  document.body.classList.toggle("saved", !LIVE);
  byId("footer").textContent =
    (LIVE ? "" : `Written by profctl ${ABOUT.version}. `) +
    "Drag on the timeline to select a time, and click a frame to zoom. / searches and Esc undoes. " +
    "In the timeline and the graph, the arrow keys move, Shift widens the selection and Enter zooms.";
  prefersDark.onchange = () => setTheme(prefersDark.matches);
  setTheme(prefersDark.matches);
  if (!live) return;
  live.refresh();
  setInterval(followClock, SECOND, live);
}

start();
