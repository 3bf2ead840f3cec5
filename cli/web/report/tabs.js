// The list of tabs, in their groups, and those that show one command's answer.
"use strict";

/**
 * @typedef {object} Shown What a tab adds to the parts of the page that all tabs share.
 * @property {string} [title] Of the timeline.
 * @property {() => Chart} [chart] The default is that of CPU time.
 * @property {string[]} [notes]
 * @property {HTMLElement[]} [lead] Goes above the timeline.
 * @property {HTMLElement[]} [panels] Go below it.
 *
 * @typedef {object} Tab
 * @property {string} title
 * @property {string} group
 * @property {() => {show: () => Shown}} view Makes it when it is first opened.
 * @property {string} [part] The id of the fixed part of the page that it fills.
 * @property {boolean} [compares] It has a use for a baseline.
 */

const GROUPS = ["", "What happened", "Code", "Delays", "System"];

/**
 * A menu that sets one key of the state.
 * @typedef {{key: "by" | "sort", label: string, choices: () => [string, string][]}} Menu
 */

class CommandTab {
  /**
   * @param {string} title
   * @param {() => Command} command
   * @param {(answer: Answer<never>) => (Node | string)[]} draw
   * @param {Menu[]} menus
   */
  constructor(title, command, draw, ...menus) {
    this.menus = (LIVE ? menus : []).map((menu) => ({ ...menu, node: element("select", "") }));
    for (const { key, label, node } of this.menus) {
      node.setAttribute("aria-label", label);
      node.onchange = () => setState({ [key]: node.value });
    }
    this.panel = newPanel(title, ...this.menus.map((menu) => menu.node));
    this.command = command;
    this.draw = draw;
  }

  /** @returns {Shown} */
  show() {
    for (const { key, choices, node } of this.menus) showChoices(node, choices(), state[key]);
    this.panel.showAnswer({ ...this.command(), growing: true }, this.draw);
    return { panels: [this.panel.root] };
  }
}

/**
 * The tab of `ps` or `cgroups`, whose rows can be grouped, sorted and made a tree.
 * @param {string} title
 * @param {string} name
 * @param {string} plain What a row is by default.
 * @param {FilterKey[]} groupings
 */
function listingTab(title, name, plain, groupings) {
  const sorts = () => (ABOUT.options?.[name]?.sort || "cpu").split(" ");
  const command = () => {
    const by =
      state.by === "tree"
        ? ["--tree"]
        : optionWords("by", groupings.find((it) => it === state.by) ?? "");
    return { words: [name, ...by, ...optionWords("sort", state.sort)], span: chosenSpan() };
  };
  /** @type {Chooser} */
  const chooser = (row, cell) => {
    const key =
      cell ?? groupings.find((it) => it === state.by) ?? (name === "cgroups" ? "cgroup" : "pid");
    const subtree = LIVE && state.by === "tree" && key === "pid" && row.pid;
    const filter = subtree ? { pid: "", under: String(row.pid) } : filterFor(row, key);
    return filter && (() => openTab("CPU", filter));
  };
  return new CommandTab(
    title,
    command,
    (answer) => answerNodes(answer, chooser),
    {
      key: "by",
      label: "Rows",
      choices: () => [
        ["", `each ${plain}`],
        ["tree", "as a tree"],
        ...groupings.map((it) => /** @type {[string, string]} */ ([it, `by ${it}`])),
      ],
    },
    { key: "sort", label: "Order", choices: () => sorts().map((it) => [it, `sorted by ${it}`]) },
  );
}

/**
 * @param {string} name
 * @returns {() => Command}
 */
function plainCommand(name) {
  return () => ({ words: [name], span: chosenSpan() });
}

const allTabs = once(() => {
  const [, happened, code, delays, system] = GROUPS;
  // Perf events are sampled only on request, and so come last.
  const signals = source
    .signals()
    .slice()
    .sort((a, b) => Number(a.name === "event") - Number(b.name === "event"));
  /** @type {Tab[]} */
  const tabs = [
    { title: "Overview", group: "", view: () => new OverviewTab() },
    {
      title: "Incidents",
      group: happened,
      view: () => new CommandTab("Incidents", plainCommand("incidents"), incidentNodes),
    },
    {
      title: "Explain",
      group: happened,
      view: () => new CommandTab("", explainCommand, findingNodes),
    },
    {
      title: "Events",
      group: happened,
      view: () => new CommandTab("Events", plainCommand("events"), eventNodes),
    },
    {
      title: "Changes",
      group: happened,
      compares: true,
      view: () => new CommandTab("Changes", changesCommand, changeNodes),
    },
    ...signals.map((signal) => ({
      title: tabOfSignal(signal.name),
      group: signal.rateName === "threads" ? delays : code,
      part: "profile",
      compares: true,
      view: () => new ProfileTab(signal),
    })),
    { title: "Latency", group: delays, part: "latency", view: () => new LatencyTab() },
    {
      title: "Processes",
      group: system,
      view: () => listingTab("Processes", "ps", "process", ["command", "unit", "container"]),
    },
    {
      title: "Cgroups",
      group: system,
      view: () => listingTab("Cgroups", "cgroups", "cgroup", ["unit", "container"]),
    },
    {
      title: "Machine",
      group: system,
      view: () => new CommandTab("Machine", machineCommand, machineNodes),
    },
  ];
  return GROUPS.flatMap((group) => tabs.filter((tab) => tab.group === group)).map((tab) => ({
    ...tab,
    view: once(tab.view),
  }));
});

function chosenTab() {
  const usual = LIVE ? "Overview" : tabOfSignal(DATA.first);
  const find = (/** @type {string} */ title) => allTabs().find((tab) => tab.title === title);
  return find(state.tab) ?? find(usual) ?? allTabs()[0];
}

/** A saved page has these two only if it was saved from them. */
function offeredTabs() {
  const asked = new Map([
    ["Explain", explainCommand],
    ["Changes", changesCommand],
  ]);
  return allTabs().filter((tab) => {
    const command = asked.get(tab.title);
    return !command || tab === chosenTab() || source.knows(command().words);
  });
}

/** @type {Map<string, Partial<State>>} How each tab was left, for a return to it. */
const leftTabs = new Map();

/** @param {string} tab */
function switchTab(tab) {
  const own = Object.entries(state).filter(([key]) => key in TAB_STATE);
  leftTabs.set(chosenTab().title, Object.fromEntries(own));
  setState({ tab, ...TAB_STATE, ...leftTabs.get(tab) });
}

/**
 * On a wide screen the tabs stand in a column, and on a narrow one in a menu.
 * @param {number} incidents
 */
function showTabList(incidents) {
  const [list, menu] = [byId("tabs"), /** @type {HTMLSelectElement} */ (byId("tab-menu"))];
  const tabs = offeredTabs();
  const titles = tabs.map((tab) => tab.title).join();
  if (list.dataset.titles !== titles) {
    const groups = GROUPS.map((group) => ({
      group,
      members: tabs.filter((tab) => tab.group === group).map((tab) => tab.title),
    }));
    list.dataset.titles = titles;
    list.replaceChildren(
      ...groups.flatMap(({ group, members }) => [
        group && element("h2", "", group),
        ...members.map((title) => button("", () => switchTab(title), title)),
      ]),
    );
    menu.replaceChildren(
      ...groups.flatMap(
        /** @returns {HTMLElement[]} */ ({ group, members }) => {
          const options = members.map((title) => new Option(title));
          return group
            ? [Object.assign(element("optgroup", "", ...options), { label: group })]
            : options;
        },
      ),
    );
    menu.onchange = () => switchTab(menu.value);
  }
  menu.value = chosenTab().title;
  for (const node of list.querySelectorAll("button")) {
    node.setAttribute("aria-current", String(node.textContent === menu.value));
    if (node.textContent === "Incidents") node.dataset.count = incidents ? String(incidents) : "";
  }
}
