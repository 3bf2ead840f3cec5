// The tab of one signal: its flame graph, the inverse, and its tables.
"use strict";

const [FLAME_VIEW, INVERTED_VIEW, TABLE_VIEW] = ["Flame graph", "Inverted", "Table"];

/** @param {string} text */
function capital(text) {
  return text[0].toUpperCase() + text.slice(1);
}

function chosenGrouping() {
  return ["dso", "process"].includes(state.by) ? state.by : "function";
}

/** @param {string} view @param {Partial<State>} [more] */
function setView(view, more) {
  setState({ view, zoom: "", sort: "", ...more });
}

class ProfileTab {
  /** @param {SignalData} data */
  constructor(data) {
    this.data = data;
    this.title = data.name === "cpu" ? "CPU" : capital(data.name);
    this.views = [FLAME_VIEW, INVERTED_VIEW, TABLE_VIEW, `${capital(data.labels[0].key)}s`];
    this.model = once(() => new Model(data));
    /** @type {{key: string, root: Box} | undefined} The tree that was last drawn. */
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

  /**
   * @param {FlameGraph} flame
   * @param {string} view
   * @param {boolean[] | undefined} marked
   */
  showFlame(flame, view, marked) {
    const model = this.model();
    const key = `${view} ${model.span?.start} ${model.span?.end}`;
    if (this.drawn?.key !== key)
      this.drawn = { key, root: view === FLAME_VIEW ? model.callees() : model.callers() };
    const focus = flame.draw(model, this.drawn.root, marked);
    if (focus.parent)
      byId("focus").textContent =
        `${model.functions[focus.func].name} ${formatShare(focus.value, model.total[0])}`;
  }

  /** @param {(name: string) => boolean} matches */
  showFunctions(matches) {
    const { format, total } = this.model();
    const [whole, valueName] = [total[0], this.data.valueTitle.toLowerCase()];
    const grouping = chosenGrouping();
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
      rows: this.model()
        .flat(grouping)
        .filter((row) => matches(row.name) || matches(row.dso)),
      choose: (row) => {
        setView(FLAME_VIEW, { row: String(row.id), search: "" });
        byId("flame").focus({ preventScroll: true });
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
      columns.push({ title: capital(key), value: (row) => row.labels[i], wide: i === 0 }),
    );
    showTable(byId("table"), { columns, rows });
    return rows.reduce((value, row) => value + row.value, 0);
  }

  /**
   * The functions that the search finds, or else exactly those of the row that was chosen.
   * @param {(name: string) => boolean} matches
   */
  marks(matches) {
    const model = this.model();
    if (state.search) {
      const marked = model.functions.map(({ name, dso }) => matches(name) || matches(dso));
      return { marked, caption: "matches" };
    }
    if (!state.row) return undefined;
    const { rows, rowOf } = model.flatRows(chosenGrouping());
    const row = rows[Number(state.row)];
    return row && { marked: rowOf.map((id) => id === row.id), caption: `in ${row.name}` };
  }

  /**
   * @param {FlameGraph} flame
   * @param {Span} span
   */
  show(flame, span) {
    const model = this.model();
    const matches = matcherFor(state.search);
    const groupsView = this.views[3];
    const usualView = this.data.hasMax ? groupsView : FLAME_VIEW;
    const view = this.views.includes(state.view) ? state.view : usualView;
    const graph = view === FLAME_VIEW || view === INVERTED_VIEW;
    const marks = graph || state.search ? this.marks(matches) : undefined;
    const empty = model.total[0] === 0;
    let matched = marks ? model.valueThrough(marks.marked) : 0;
    showTabs(byId("views"), this.views, view, setView);
    byId("nothing").hidden = !empty;
    byId("flame").hidden = empty || !graph;
    byId("table").hidden = empty || graph;
    byId("grouping").hidden = view !== TABLE_VIEW;
    byId("unzoom").hidden = !state.zoom;
    byId("focus").textContent = "";
    if (graph) this.showFlame(flame, view, marks?.marked);
    else if (view === TABLE_VIEW) this.showFunctions(matches);
    else matched = this.showGroups(span, matches);
    byId("matched").textContent = marks
      ? `${formatShare(matched, model.total[0])} ${marks.caption}`
      : "";
  }
}
