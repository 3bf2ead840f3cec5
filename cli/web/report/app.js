// Draws the whole report from the state, and connects the controls that are on every tab.
"use strict";

const LATENCY_TAB = "Latency";

class App {
  constructor() {
    this.profiles = DATA.signals.map((data) => new ProfileTab(data));
    this.firstTab = this.profiles.find((tab) => tab.data.name === ABOUT.first)?.title;
    /** @type {Map<string, Partial<State>>} How each tab was left, for a return to it. */
    this.left = new Map();
    /** What the timeline's chart was made for. */
    this.chartKey = "";
    this.search = /** @type {HTMLInputElement} */ (byId("search"));
    this.grouping = /** @type {HTMLSelectElement} */ (byId("grouping"));
    this.timeline = new Timeline();
    this.flame = new FlameGraph();
    onStateChange = window.onresize = () => this.show();
    this.search.title = SEARCH_HELP;
    this.search.oninput = () => setState({ search: this.search.value, row: "" }, state.search !== "");
    this.grouping.onchange = () => setState({ by: this.grouping.value, row: "" });
    byId("whole").onclick = () => selectSpan(undefined);
    byId("unzoom").onclick = () => setState({ zoom: "" });
    byId("theme").onclick = () => this.setTheme(!isDark());
    window.onkeydown = (event) => this.onKey(event);
  }

  /** The open tab, unless that is Latency. */
  profile() {
    const find = (/** @type {string | undefined} */ title) =>
      this.profiles.find((tab) => tab.title === title);
    return state.tab === LATENCY_TAB ? undefined : (find(state.tab) ?? find(this.firstTab));
  }

  /** @param {string} tab */
  setTab(tab) {
    const { view, zoom, row, sort } = state;
    this.left.set(this.profile()?.title ?? LATENCY_TAB, { view, zoom, row, sort });
    setState({ tab, view: "", zoom: "", row: "", sort: "", ...this.left.get(tab) });
  }

  /** @param {boolean} dark */
  setTheme(dark) {
    document.documentElement.dataset.theme = dark ? "dark" : "light";
    byId("theme").textContent = dark ? "Light" : "Dark";
    this.show();
  }

  /**
   * Escape undoes the search, then the zoom, then the selection.
   * @param {KeyboardEvent} event
   */
  onKey(event) {
    if (event.key === "/" && event.target !== this.search) {
      event.preventDefault();
      this.search.focus();
      this.search.select();
    } else if (event.key === "Escape" && (state.search || state.row)) {
      this.search.blur();
      setState({ search: "", row: "" });
    } else if (event.key === "Escape") {
      setState(state.zoom ? { zoom: "" } : { from: "", to: "" });
    }
  }

  show() {
    const profile = this.profile();
    const call = chosenCall();
    const selection = selectedSpan();
    const span = selection ?? ABOUT;
    const titles = [...this.profiles.map((tab) => tab.title), LATENCY_TAB];
    showTabs(byId("tabs"), titles, profile?.title ?? LATENCY_TAB, (tab) => this.setTab(tab));
    if (this.search.value !== state.search) this.search.value = state.search;
    this.grouping.value = chosenGrouping();
    byId("window").textContent = selection
      ? formatSpan(span)
      : "Drag on the timeline to select a window";
    byId("whole").hidden = !selection;
    byId("notes").replaceChildren(
      ...(profile?.data ?? DATA.latency).notes.map((note) => element("p", "note", note)),
    );
    byId("profile").hidden = !profile;
    byId("latency").hidden = Boolean(profile) || !call;
    byId("total").textContent = profile?.summary(span) ?? call?.name ?? "No watched call was made";
    if (profile) profile.show(this.flame, span);
    else if (call) showLatency(call, span);
    const chartKey = JSON.stringify([profile?.title, call?.name, isDark()]);
    if (chartKey !== this.chartKey)
      this.timeline.chart = profile ? loadChart(profile.model()) : heatChart(call);
    this.chartKey = chartKey;
    byId("legend").replaceChildren(...(this.timeline.chart?.legend ?? []));
    this.timeline.draw(selection);
  }
}

function start() {
  const app = new App();
  const prefersDark = matchMedia("(prefers-color-scheme: dark)");
  byId("title").textContent = ABOUT.host ? `Profile of ${ABOUT.host}` : "Profile";
  byId("scope").textContent = [
    formatSpan(ABOUT),
    ABOUT.kernel && `Linux ${ABOUT.kernel}`,
    ABOUT.event && `${ABOUT.event} at ${ABOUT.frequency} Hz`,
    ABOUT.scope && `only the cgroup ${ABOUT.scope}`,
    ABOUT.filter.trim(),
  ]
    .filter(Boolean)
    .join(" · ");
  byId("footer").textContent =
    `Written by profctl ${ABOUT.version}. ` +
    "Click a frame to zoom. / searches and Esc undoes. Tab reaches the timeline and the graph; " +
    "arrow keys move in them, Shift widens the selection and Enter zooms.";
  prefersDark.onchange = () => app.setTheme(prefersDark.matches);
  app.setTheme(prefersDark.matches);
  performance.mark("drawn");
}

start();
