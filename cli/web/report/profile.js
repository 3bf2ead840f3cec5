// The tab of one signal: its flame graph, the inverse, and its tables.
"use strict";

const [FLAME_VIEW, INVERTED_VIEW, TABLE_VIEW] = ["Flame graph", "Inverted", "Table"];

/** @param {string} text */
function capital(text) {
  return text[0].toUpperCase() + text.slice(1);
}

class ProfileTab {
  /**
   * @param {SignalData} data
   * @param {() => void} redraw
   */
  constructor(data, redraw) {
    this.data = data;
    this.redraw = redraw;
    this.title = data.name === "cpu" ? "CPU" : capital(data.name);
    this.groupsView = `${capital(data.labels[0].key)}s`;
    this.model = once(() => new Model(data));
    this.view = data.hasMax ? this.groupsView : FLAME_VIEW;
    /** @type {number[]} */
    this.zoom = [];
    /** @type {Order} */
    this.order = { title: "", reversed: false };
    /** @type {{span: Span, view: string, root: Box} | undefined} The tree that was last drawn. */
    this.drawn = undefined;
  }

  /** @param {Span} span */
  summary(span) {
    const model = this.model();
    model.select(span);
    const { title, rateName } = this.data;
    const rate = formatRate(model.rate(model.total[0], model.observed));
    return `${title}: ${model.format(model.total[0])}, ${rate} ${rateName} on average`;
  }

  /** @param {string} view */
  setView(view) {
    this.view = view;
    this.zoom = [];
    this.order = { title: "", reversed: false };
    this.redraw();
  }

  /**
   * @param {FlameGraph} flame
   * @param {Span} span
   * @param {boolean[] | undefined} marked
   */
  showFlame(flame, span, marked) {
    const { view } = this;
    const model = this.model();
    if (this.drawn?.span !== span || this.drawn.view !== view)
      this.drawn = { span, view, root: view === FLAME_VIEW ? model.callees() : model.callers() };
    const focus = flame.draw(model, this.drawn.root, this.zoom, marked);
    if (focus.parent)
      byId("focus").textContent =
        `${model.functions[focus.func].name} ${formatShare(focus.value, model.total[0])}`;
  }

  /** @param {(name: string) => boolean} matches */
  showFunctions(matches) {
    const { format, total } = this.model();
    const [whole, valueName] = [total[0], this.data.valueTitle.toLowerCase()];
    const grouping = /** @type {HTMLSelectElement} */ (byId("grouping")).value;
    /** @type {Column<FlatRow>[]} */
    const columns = [
      shareColumn("Self", (row) => row.self, whole),
      { title: `Self ${valueName}`, value: (row) => row.self, format },
      shareColumn("Total", (row) => row.total, whole),
      { title: `Total ${valueName}`, value: (row) => row.total, format },
      {
        title: grouping === "dso" ? "File" : capital(grouping),
        value: (row) => row.name,
        colour: (row) =>
          kindColour(
            row.kind === KIND.softirq || row.kind === KIND.hardirq ? KIND.kernel : row.kind,
          ),
        wide: true,
      },
    ];
    if (grouping === "function") columns.push({ title: "File", value: (row) => row.dso });
    showTable(byId("table"), {
      columns,
      order: this.order,
      rows: this.model()
        .flat(grouping)
        .filter((row) => matches(row.name) || matches(row.dso)),
      choose: (row) => {
        /** @type {HTMLInputElement} */ (byId("search")).value =
          `^${row.name.replace(/[^\w ]/g, "\\$&")}$`;
        this.setView(FLAME_VIEW);
      },
    });
  }

  /**
   * Returns the value of the rows that match.
   * @param {Span} span
   * @param {(name: string) => boolean} matches
   */
  showGroups(span, matches) {
    const { format } = this.model();
    const rows = this.model()
      .groups(span)
      .filter((row) => row.labels.some(matches));
    /** @type {Column<GroupRow>[]} */
    const columns = [
      shareColumn("Share", (row) => row.value, this.model().total[0]),
      { title: this.data.valueTitle, value: (row) => row.value, format },
      { title: this.data.countTitle, value: (row) => row.count, format: formatCount },
    ];
    if (this.data.hasMax) {
      columns.push({ title: "Mean", value: (row) => row.value / Math.max(row.count, 1), format });
      columns.push({ title: "Max", value: (row) => row.max, format });
    }
    this.data.labels.forEach(({ key }, i) =>
      columns.push({ title: capital(key), value: (row) => row.labels[i] }),
    );
    showTable(byId("table"), { columns, rows, order: this.order });
    return rows.reduce((value, row) => value + row.value, 0);
  }

  /**
   * @param {FlameGraph} flame
   * @param {Span} span
   * @param {string} search
   */
  show(flame, span, search) {
    const model = this.model();
    const matches = matcherFor(search);
    const marked = search
      ? model.functions.map(({ name, dso }) => matches(name) || (dso !== "" && matches(dso)))
      : undefined;
    const graph = this.view === FLAME_VIEW || this.view === INVERTED_VIEW;
    const empty = model.total[0] === 0;
    let matched = marked ? model.valueThrough(marked) : 0;
    showTabs(
      byId("views"),
      [FLAME_VIEW, INVERTED_VIEW, TABLE_VIEW, this.groupsView],
      this.view,
      (view) => this.setView(view),
    );
    byId("nothing").hidden = !empty;
    byId("flame").hidden = empty || !graph;
    byId("table").hidden = empty || graph;
    byId("grouping").hidden = this.view !== TABLE_VIEW;
    byId("unzoom").hidden = this.zoom.length === 0;
    byId("focus").textContent = "";
    if (graph) this.showFlame(flame, span, marked);
    else if (this.view === TABLE_VIEW) this.showFunctions(matches);
    else matched = this.showGroups(span, matches);
    byId("matched").textContent = search ? `${formatShare(matched, model.total[0])} matches` : "";
  }
}
