// The state of the page, and the controls that change it.
"use strict";

const LATENCY_TAB = "Latency";

class App {
  constructor() {
    const redraw = () => this.show();
    const tabs = DATA.signals.map((data) => new ProfileTab(data, redraw));
    this.profiles = new Map(tabs.map((tab) => [tab.title, tab]));
    this.tab = tabs.find((tab) => tab.data.name === ABOUT.first)?.title ?? LATENCY_TAB;
    /** @type {Span | undefined} */
    this.selection = undefined;
    /** @type {CallData | undefined} */
    this.call = DATA.latency.calls[0];
    /** @type {Order} */
    this.callOrder = { title: "Total", reversed: false };
    this.search = /** @type {HTMLInputElement} */ (byId("search"));
    this.timeline = new Timeline((span) => this.select(span));
    this.flame = new FlameGraph((path) => this.zoom(path));
    this.search.oninput = byId("grouping").onchange = window.onresize = redraw;
    byId("whole").onclick = () => this.select(undefined);
    byId("unzoom").onclick = () => this.zoom([]);
    byId("theme").onclick = () => this.setTheme(!isDark());
    window.onkeydown = (event) => this.onKey(event);
  }

  /** @param {Span | undefined} span */
  select(span) {
    this.selection = span;
    this.show();
  }

  /** @param {number[]} path */
  zoom(path) {
    const profile = this.profiles.get(this.tab);
    if (profile) profile.zoom = path;
    this.show();
  }

  /** @param {string} tab */
  setTab(tab) {
    this.tab = tab;
    this.timeline.chart = undefined;
    this.show();
  }

  /** @param {boolean} dark */
  setTheme(dark) {
    document.documentElement.dataset.theme = dark ? "dark" : "light";
    byId("theme").textContent = dark ? "Light" : "Dark";
    this.setTab(this.tab);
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
    } else if (event.key === "Escape" && this.search.value) {
      this.search.value = "";
      this.search.blur();
      this.show();
    } else if (event.key === "Escape" && this.profiles.get(this.tab)?.zoom.length) {
      this.zoom([]);
    } else if (event.key === "Escape") {
      this.select(undefined);
    }
  }

  /** @param {Span} span */
  showCalls(span) {
    const { call } = this;
    const slices = DATA.signals[0].slices;
    byId("total").textContent = call ? call.name : "No watched call was made";
    this.timeline.chart ??= call
      ? heatChart(call, slices)
      : { slices, cells: () => [], describe: () => [], marks: [], legend: [] };
    if (!call) return;
    showLatency(call, span, this.callOrder, (chosen) => {
      this.call = chosen;
      this.setTab(LATENCY_TAB);
    });
  }

  show() {
    const profile = this.profiles.get(this.tab);
    const span = this.selection ?? ABOUT;
    showTabs(byId("tabs"), [...this.profiles.keys(), LATENCY_TAB], this.tab, (tab) =>
      this.setTab(tab),
    );
    byId("window").textContent = this.selection
      ? formatSpan(span)
      : "Drag on the timeline to select a window";
    byId("whole").hidden = !this.selection;
    byId("notes").replaceChildren(
      ...(profile?.data ?? DATA.latency).notes.map((note) => element("p", "note", note)),
    );
    byId("profile").hidden = !profile;
    byId("latency").hidden = Boolean(profile) || !this.call;
    if (profile) {
      byId("total").textContent = profile.summary(span);
      this.timeline.chart ??= loadChart(profile.model());
      profile.show(this.flame, span, this.search.value);
    } else {
      this.showCalls(span);
    }
    byId("legend").replaceChildren(...(this.timeline.chart?.legend ?? []));
    this.timeline.draw(this.selection);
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
    `Written by profctl ${ABOUT.version}. Click a frame to zoom; / searches; Esc undoes.`;
  prefersDark.onchange = () => app.setTheme(prefersDark.matches);
  app.setTheme(prefersDark.matches);
  performance.mark("drawn");
}

start();
