// The tab of one signal: its flame graph, the inverse, its tables, and the views of one function.
"use strict";

const [FLAME_VIEW, INVERTED_VIEW, TABLE_VIEW] = ["Flame graph", "Inverted", "Table"];

/** The views of the chosen function, and their commands. */
const FUNCTION_VIEWS = new Map([
  ["Callers", "callers"],
  ["Callees", "callees"],
  ["Source", "annotate"],
]);

function chosenGrouping() {
  return ["dso", "process"].includes(state.by) ? state.by : "function";
}

/** @param {string} view @param {Partial<State>} [more] */
function setView(view, more) {
  const keepsZoom =
    FUNCTION_VIEWS.has(view) || (FUNCTION_VIEWS.has(state.view) && view === FLAME_VIEW);
  setState({ view, zoom: keepsZoom ? state.zoom : "", sort: "", limit: "", ...more });
}

/** @param {FlatRow} row */
function chooseFlatRow(row) {
  if (LIVE && chosenGrouping() === "process") setView(FLAME_VIEW, filterFor({ comm: row.name }));
  else if (chosenGrouping() === "function") setView(FLAME_VIEW, functionState(row));
  else setView(FLAME_VIEW, { row: rowKey(row), search: "" });
  byId("flame").focus({ preventScroll: true });
}

/**
 * @param {Model} model
 * @param {Model | undefined} base
 * @param {(name: string) => boolean} matches
 */
function showFunctions(model, base, matches) {
  const { format } = model;
  const [whole, valueName] = [model.total[0], model.data.valueTitle.toLowerCase()];
  const grouping = chosenGrouping();
  /** @typedef {Column<FlatRow & {base?: number}>} FlatColumn */
  /** @type {FlatColumn[]} */
  const change = [
    {
      title: "Change",
      value: (row) => row.self - (row.base ?? 0),
      format: (it) => formatChange(it, format),
    },
    { title: "Baseline", value: (row) => row.base ?? 0, format },
  ];
  /** @type {FlatColumn[]} */
  const columns = [
    ...(base ? change : []),
    shareColumn("Self", (row) => row.self, whole),
    { title: `Self ${valueName}`, value: (row) => row.self, format },
    shareColumn("Total", (row) => row.total, whole),
    { title: `Total ${valueName}`, value: (row) => row.total, format },
    {
      title: grouping === "dso" ? "File" : capital(grouping),
      value: (row) => row.name,
      colour: (row) =>
        kindColour(row.kind === KIND.softirq || row.kind === KIND.hardirq ? KIND.kernel : row.kind),
      wide: true,
    },
  ];
  if (grouping === "function") columns.push({ title: "File", value: (row) => row.dso });
  const rows = base ? compareRows(model, base, grouping) : model.flat(grouping);
  showTable(byId("table"), {
    columns,
    rows: rows.filter((row) => matches(row.name) || matches(row.dso)),
    choose: chooseFlatRow,
  });
}

/**
 * Returns the value of the rows that match.
 * @param {Model} model
 * @param {(name: string) => boolean} matches
 */
function showGroups(model, matches) {
  const { format, data } = model;
  const rows = model.groups().filter((row) => row.labels.some(matches));
  /** @type {Column<GroupRow>[]} */
  const columns = [
    shareColumn("Share", (row) => row.value, model.total[0]),
    { title: data.valueTitle, value: (row) => row.value, format },
    { title: data.countTitle, value: (row) => row.count, format: formatCount },
  ];
  if (data.hasMax) {
    columns.push({ title: "Mean", value: (row) => row.value / Math.max(row.count, 1), format });
    columns.push({ title: "Max", value: (row) => row.max, format });
  }
  data.labels.forEach(({ key }, i) =>
    columns.push({ title: capital(key), value: (row) => row.labels[i], wide: i === 0 }),
  );
  showTable(byId("table"), { columns, rows });
  return rows.reduce((value, row) => value + row.value, 0);
}

/**
 * For each of a model's functions, whether the search finds it, or else whether it is in the row
 * that was chosen.
 * @param {Model} model
 * @returns {{marked: boolean[], caption: string} | undefined}
 */
function marksOf(model) {
  if (state.search) {
    const matches = matcherFor(state.search);
    const marked = model.functions.map(({ name, dso }) => matches(name) || matches(dso));
    return { marked, caption: "matches" };
  }
  if (!state.row) return undefined;
  const { rows, rowOf } = derive(model, chosenGrouping(), () => model.flatRows(chosenGrouping()));
  const row = rows.find((it) => rowKey(it) === state.row);
  return row && { marked: rowOf.map((id) => id === row.id), caption: `in ${row.name}` };
}

/** The parts that the tabs of all signals share. */
const profileParts = once(() => ({ panel: new Panel(byId("profile")), flame: new FlameGraph() }));

class ProfileTab {
  /** @param {Signal} signal */
  constructor(signal) {
    this.signal = signal;
    this.groupsView = signal.keys[0] === "comm" ? "Processes" : `${capital(signal.keys[0])}s`;
    this.summary = SUMMARIES.get(signal.name);
    /** @type {{sources: unknown[], root: Box} | undefined} The tree that was last drawn. */
    this.drawn = undefined;
  }

  /**
   * @param {string} view One of FUNCTION_VIEWS.
   * @returns {Command}
   */
  functionCommand(view) {
    const signal = this.signal.name;
    const around = view === "Source" ? ["--around", "6"] : [];
    const options = [...optionWords("in", state.in), ...around, ...signalWords(signal)];
    const words = wordsWithOperand(FUNCTION_VIEWS.get(view) ?? "", state.fn, ...options);
    return { words, span: chosenSpan(), signal };
  }

  views() {
    const views = [FLAME_VIEW, INVERTED_VIEW, TABLE_VIEW, this.groupsView];
    const offered = (/** @type {string} */ view) =>
      state.fn && source.knows(this.functionCommand(view).words);
    if (this.summary) views.splice(this.summary.leads ? 0 : views.length, 0, this.summary.title);
    return [...views, ...[...FUNCTION_VIEWS.keys()].filter(offered)];
  }

  /** @param {string[]} views */
  chosenView(views) {
    const leading = this.summary?.leads && !state.search ? this.summary.title : FLAME_VIEW;
    const usual = this.signal.hasMax ? this.groupsView : leading;
    return [state.view, usual].find((view) => views.includes(view)) ?? FLAME_VIEW;
  }

  /** @returns {Command} */
  groupsCommand() {
    const { name, keys } = this.signal;
    const words =
      name === "locks" ? ["locks"] : ["top", ...signalWords(name), "--sort", keys.join()];
    return { words, span: chosenSpan(), signal: name };
  }

  /**
   * A live page has the daemon sum the groups, which is much quicker than sending the stacks.
   * @param {Answer<unknown>} answer
   */
  groupNodes(answer) {
    return answerNodes(answer, (row, cell) => {
      const key = cell ?? this.signal.keys[0];
      const value = /** @type {Record<string, string>} */ (row)[key];
      return value && key in NO_FILTERS ? () => setView(FLAME_VIEW, { [key]: value }) : undefined;
    });
  }

  /**
   * The command that gives the figures of a view that the page works out from the stacks.
   * @param {string} view
   * @param {Span | undefined} baseline
   * @returns {Command}
   */
  stacksCommand(view, baseline) {
    const signal = this.signal.name;
    const sort = { dso: ["--sort", "dso"], process: ["--sort", "comm"] }[chosenGrouping()] ?? [];
    const graph = view !== TABLE_VIEW;
    let words = ["dump", ...signalWords(signal), "-o", "flame.svg"];
    if (view === this.groupsView) return this.groupsCommand();
    if (baseline)
      words = [
        "diff",
        "--signal",
        signal,
        ...(graph ? ["-o", "change.svg"] : sort),
        ...windowWords(baseline, "base-"),
      ];
    else if (!graph && sort.length) words = ["top", ...signalWords(signal), ...sort];
    else if (!graph || state.merged) words = ["top", ...signalWords(signal), "--children"];
    return { words, span: chosenSpan(), signal };
  }

  /**
   * @param {string} view
   * @param {Model} model
   * @param {Model | undefined} base
   * @param {boolean[] | undefined} marked
   */
  showFlame(view, model, base, marked) {
    const inverted = view === INVERTED_VIEW;
    const sources = [view, model, model.span, base, base?.span];
    if (!this.drawn?.sources.every((it, i) => it === sources[i])) {
      const root = base
        ? compareTrees(model, base, inverted)
        : inverted
          ? model.callers()
          : model.callees();
      this.drawn = { sources, root };
    }
    const baseMarked = base && marksOf(base)?.marked;
    const found = [
      ...model.functions.filter((_, i) => marked?.[i]),
      ...(base?.functions ?? []).filter((_, i) => baseMarked?.[i]),
    ];
    const focus = profileParts().flame.draw(
      this.drawn.root,
      model.format,
      marked && new Set(found),
    );
    if (!focus.parent) return;
    const figure = focus.sides
      ? describeChange(focus.sides, model.format)
      : formatShare(focus.value, model.total[0]);
    byId("focus").textContent = `${focus.func.name} ${figure}`;
    byId("only").hidden =
      !LIVE ||
      focus.func.kind !== KIND.process ||
      Boolean(state.merged) ||
      state.comm === focus.func.name;
    byId("only").onclick = () => setView(view, filterFor({ comm: focus.func.name }));
  }

  /**
   * @param {string} view
   * @param {Model} model
   * @param {Model | undefined} base
   */
  showStacks(view, model, base) {
    const matches = matcherFor(state.search);
    const graph = view === FLAME_VIEW || view === INVERTED_VIEW;
    const marks = graph || state.search ? marksOf(model) : undefined;
    const empty = model.total[0] === 0 && !(base?.total[0] && model.observed);
    const baseline = base && view !== this.groupsView ? baselineSpan() : undefined;
    let matched = marks ? model.valueThrough(marks.marked) : 0;
    this.showParts(empty ? "nothing" : graph ? "flame" : "table");
    byId("difference").hidden = empty || !baseline;
    if (baseline)
      byId("difference").replaceChildren(...changeLegend(baseline).slice(graph ? 0 : -1));
    if (empty) byId("nothing").replaceChildren(emptyMessage("Nothing was recorded in this window"));
    else if (graph) this.showFlame(view, model, base, marks?.marked);
    else if (view === TABLE_VIEW) showFunctions(model, base, matches);
    else matched = showGroups(model, matches);
    if (marks)
      byId("matched").textContent = `${formatShare(matched, model.total[0])} ${marks.caption}`;
  }

  /** @param {string} shown */
  showParts(shown) {
    for (const id of ["nothing", "flame", "table", "difference", "only"])
      byId(id).hidden = id !== shown;
    byId("focus").textContent = byId("matched").textContent = "";
  }

  /**
   * @param {string} view
   * @returns {Shown}
   */
  showFromStacks(view) {
    const { panel } = profileParts();
    const [signal, baseline] = [this.signal.name, baselineSpan()];
    const command = this.stacksCommand(view, baseline);
    panel.showCommands(command);
    panel.notes.replaceChildren();
    const graph = view === FLAME_VIEW || view === INVERTED_VIEW;
    const merged = graph ? Boolean(state.merged) : chosenGrouping() !== "process";
    // Only a plain graph is read by eye. Tables, searches and comparisons wait for exact figures.
    const mayEstimate = graph && !baseline && !state.search && !state.row;
    const models = panel.load(() =>
      both(
        () => source.model(signal, chosenSpan(), { merged, mayEstimate }),
        () => baseline && source.model(signal, baseline, { merged, isBaseline: true }),
      ),
    );
    if (!models) return { title: this.signal.title };
    const [model, base] = models;
    byId("estimate").hidden = !model.data.estimate;
    const compared = base?.observed ? base : undefined;
    const notes = [...(LIVE ? limitsOf(command) : []), ...model.data.notes];
    if (base && !compared)
      notes.push("Note: Nothing was recorded in the baseline, so there is no comparison.");
    else if (base)
      for (const note of base.data.notes.filter((it) => !notes.includes(it)))
        notes.push(note.replace(/^(Note: )?/, "Note: In the baseline: "));
    if (compared && baseline && baseline.start < ABOUT.start)
      notes.push(
        "Note: The baseline begins before this page's history, so only a part is compared.",
      );
    if (panel.isStale(model, base)) this.showStacks(view, model, compared);
    const rate = describeRate(model.data, rateOf(model.data, model.total[0], model.observed));
    return {
      title: `${model.data.title}: ${model.format(model.total[0])}, ${rate} on average`,
      notes,
    };
  }

  /**
   * @param {Command} command
   * @param {(answer: Answer<never>) => (Node | string)[]} draw
   * @returns {Shown}
   */
  showFromCommand(command, draw) {
    const drawInPlace = (/** @type {Answer<never>} */ answer) => {
      this.showParts("table");
      if (FUNCTION_VIEWS.has(state.view)) byId("focus").textContent = state.fn;
      return draw(answer);
    };
    profileParts().panel.showAnswer({ ...command, growing: true }, drawInPlace, byId("table"));
    return { title: this.signal.title };
  }

  /** @returns {Shown} */
  show() {
    const [signal, views] = [this.signal.name, this.views()];
    const view = this.chosenView(views);
    const summed = LIVE && view === this.groupsView;
    const ofStacks = !summed && view !== this.summary?.title && !FUNCTION_VIEWS.has(view);
    /** @type {Chooser} */
    const chooser = ({ symbol, dso }) =>
      symbol && source.knows(["callers"])
        ? () => setState({ ...functionState({ name: symbol, dso: dso ?? "" }), zoom: "" })
        : undefined;
    showTabs(byId("views"), views, view, setView);
    byId("grouping").hidden = view !== TABLE_VIEW;
    byId("idle").hidden = !LIVE || signal !== "waits";
    byId("merge").hidden = !LIVE || ![FLAME_VIEW, INVERTED_VIEW].includes(view);
    byId("unzoom").hidden = !state.zoom || !ofStacks;
    byId("search").hidden = !ofStacks;
    byId("estimate").hidden = true;
    let shown;
    if (ofStacks) shown = this.showFromStacks(view);
    else if (summed)
      shown = this.showFromCommand(this.groupsCommand(), (answer) => this.groupNodes(answer));
    else if (this.summary?.title === view)
      shown = this.showFromCommand(
        { words: this.summary.words, span: chosenSpan(), signal: this.summary.signal },
        this.summary.draw,
      );
    else
      shown = this.showFromCommand(this.functionCommand(view), (answer) =>
        answerNodes(answer, chooser),
      );
    return { ...shown, chart: () => source.chart(signal) };
  }
}
