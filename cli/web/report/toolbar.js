// The controls that are on every tab: the time, the filters, the comparison and sharing.
"use strict";

/** @param {string} id */
function inputById(id) {
  return /** @type {HTMLInputElement} */ (byId(id));
}

/** @param {string} id */
function menuById(id) {
  return /** @type {HTMLSelectElement} */ (byId(id));
}

/**
 * Returns whether one was open.
 * @param {EventTarget | null} [except] A menu that holds this stays open.
 */
function closeMenus(except) {
  const open = [...document.querySelectorAll(".menu[open]")].filter(
    (menu) => !(except instanceof Node && menu.contains(except)),
  );
  for (const menu of open) {
    if (menu.contains(document.activeElement)) menu.querySelector("summary")?.focus();
    menu.removeAttribute("open");
  }
  return open.length > 0;
}

/**
 * @param {string} id
 * @param {() => void} action
 */
function onMenuChoice(id, action) {
  byId(id).onclick = () => {
    closeMenus();
    action();
  };
}

/** @param {string} id A field for a time, which is in the machine's zone. */
function typedTime(id) {
  const asUtc = Date.parse(`${inputById(id).value}Z`);
  return String(asUtc - zoneAt(asUtc - zoneAt(asUtc).offset).offset);
}

function applyTypedTimes() {
  const span = parseSpan(typedTime("since"), typedTime("until"));
  if (!span) return toast("Give two times, the earlier one first.");
  closeMenus();
  setState({ ...selectionState(undefined), ...rangeState(span) });
}

function addTypedFilter() {
  const value = inputById("filter-value").value.trim();
  closeMenus();
  inputById("filter-value").value = "";
  if (value) setState({ [menuById("filter-key").value]: value, zoom: "" });
}

/** The times are fixed, so that the link shows the same tomorrow. */
function copyLink() {
  const address = addressOf({ ...state, ...rangeState(shownRange()) });
  copyText(
    `${location.origin}/#${address}`,
    "The link was copied. It opens for whoever has the secret.",
  );
}

/**
 * @param {string} address
 * @param {string} extension
 */
async function download(address, extension) {
  const time = formatTime(chosenSpan().start).slice(0, 16).replace(" ", "-").replace(":", "");
  const name = `${ABOUT.host || "profile"}-${time}.${extension}`;
  toast(`Saving ${name}…`, true);
  try {
    const href = URL.createObjectURL(await request(address, (response) => response.blob()));
    Object.assign(element("a", ""), { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), MINUTE);
    toast(`Saved ${name}.`);
  } catch (failure) {
    toast(`Nothing was saved: ${/** @type {Failure} */ (failure).message}`);
  }
}

/** The window, and with it the baseline of a comparison. */
function spanToSave() {
  const span = chosenSpan();
  const baseline = (chosenTab().compares && baselineSpan()) || span;
  return { start: Math.min(span.start, baseline.start), end: Math.max(span.end, baseline.end) };
}

/** The page opens on this view, and holds its answer even if other saved pages do not. */
function savePage() {
  const tab = chosenTab();
  const compared = tab.part === "profile" && baselineSpan();
  const span = compared ? spanToSave() : chosenSpan();
  const command = drawing.commands[0];
  const words = commandWords({
    words: ["dump", ...signalWords(command.signal ?? "cpu")],
    span,
    signal: command.signal,
  });
  const baseline = tab.compares && baselineSpan();
  const opening = addressOf({
    ...state,
    ...NO_FILTERS,
    ...presetState(""),
    tab: tab.title,
    incident: state.incident,
    ...(baseline ? baselineState(baseline) : { base: "" }),
    ...(compared && { from: String(chosenSpan().start), to: String(chosenSpan().end) }),
  });
  const isOwn = !["dump", "top"].includes(command.words[0]) && !command.words.includes("-o");
  const view = isOwn ? command.words.map((word) => ["view", word]) : [];
  download(apiAddress("page", words.slice(1), ...view, ["opening", opening]), "html");
}

function connectToolbar() {
  const choosePreset = (/** @type {string} */ last) => {
    closeMenus();
    setState(presetState(last));
    source.refresh();
  };
  byId("presets").append(
    ...Array.from(PRESETS, ([last, { title }]) => button("", () => choosePreset(last), title)),
  );
  byId("range").ontoggle = () => {
    inputById("since").value = formatTime(chosenSpan().start).slice(0, 19).replace(" ", "T");
    inputById("until").value = formatTime(chosenSpan().end).slice(0, 19).replace(" ", "T");
  };
  byId("apply").onclick = applyTypedTimes;
  byId("refresh").onclick = () => source.refresh();
  showChoices(
    menuById("filter-key"),
    FILTERS.map(({ key, title }) => [key, title]),
    "",
  );
  byId("filter").ontoggle = () => byId("filter-value").focus();
  byId("filter-add").onclick = addTypedFilter;
  byId("filter-value").onkeyup = (event) =>
    void (event.key === "Enter" && inputById("filter-value").value && addTypedFilter());
  onMenuChoice("copy-link", copyLink);
  onMenuChoice("save-page", savePage);
  onMenuChoice("save-snapshot", () =>
    download(apiAddress("snapshot", windowWords(spanToSave())), "profd"),
  );
  byId("compare").onchange = () => {
    const { value } = menuById("compare");
    setState(value === "pin" ? baselineState(chosenSpan()) : { base: value });
    if (value === "pin") toast("Now select the window to compare with it.");
  };
  document.addEventListener("pointerdown", (event) => closeMenus(event.target));
  document.addEventListener("focusin", (event) => closeMenus(event.target));
}

/** @returns {[string, string][]} */
function comparisonChoices() {
  const baseline = baselineSpan();
  /** @type {[string, string][]} */
  const choices = [
    ["", chosenTab().title === "Changes" ? "Against the hour before" : "No comparison"],
    ["before", "Against the time before"],
  ];
  for (const [shift, { title }] of LIVE ? SHIFTS : []) choices.push([shift, `Against ${title}`]);
  if (baseline && state.base.includes("-"))
    choices.push([state.base, `Against ${formatShortSpan(baseline)}`]);
  return [...choices, ["pin", "Make this the baseline"]];
}

function showToolbar() {
  const range = shownRange();
  const chips = chosenFilters().map(({ key, title }) => {
    const chip = button("chip", () => setState({ [key]: "", zoom: "" }), aside(title), state[key]);
    chip.setAttribute("aria-label", `Remove the filter: ${title} ${state[key]}`);
    return chip;
  });
  byId("title").textContent = ABOUT.host ? `Profile of ${ABOUT.host}` : "Profile";
  byId("scope").textContent = [
    LIVE ? ABOUT.file : formatSpan(ABOUT),
    ABOUT.kernel && `Linux ${ABOUT.kernel}`,
    ABOUT.event && `${ABOUT.event} at ${ABOUT.frequency} Hz`,
    ABOUT.scope && `only the cgroup ${ABOUT.scope}`,
    ABOUT.filter.trim(),
  ]
    .filter(Boolean)
    .join(" · ");
  byId("range-title").textContent = chosenPreset()?.title ?? formatShortSpan(range);
  byId("refresh").hidden = !ABOUT.status?.collecting;
  if (byId("filters").textContent !== chips.map((chip) => chip.textContent).join(""))
    byId("filters").replaceChildren(...chips);
  showChoices(menuById("compare"), comparisonChoices(), state.base);
  byId("compare").hidden = !chosenTab().compares;
}
