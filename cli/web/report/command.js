// The profctl command line behind a view. A live page has the server run that very line.
"use strict";

/**
 * @typedef {object} Command
 * @property {string[]} words Its name, operand and own options.
 * @property {Span} [span] Its window. A command with no window takes no filters either.
 * @property {string} [signal] The signal that it is about, since some filters suit only one.
 * @property {boolean} [growing] It fills its tab, and the user can ask for more rows.
 */

/**
 * profctl takes a separate value that begins with dashes for another option.
 * @param {string} name
 * @param {string} value
 */
function optionWords(name, value) {
  if (!value) return [];
  return value.startsWith("-") ? [`--${name}=${value}`] : [`--${name}`, value];
}

/**
 * @param {string} name
 * @param {string} operand
 * @param {string[]} options
 */
function wordsWithOperand(name, operand, ...options) {
  return operand.startsWith("-") ? [name, ...options, "--", operand] : [name, operand, ...options];
}

/** @param {string} signal */
function signalWords(signal) {
  return signal === "cpu" ? [] : ["--signal", signal];
}

/**
 * @param {Span} span
 * @param {string} [prefix]
 */
function windowWords({ start, end }, prefix = "") {
  return [`--${prefix}since`, formatStamp(start), `--${prefix}until`, formatStamp(end)];
}

/**
 * Only the server can filter, and it has said which options each command has.
 * @param {string} name
 * @param {string} option
 */
function takesOption(name, option) {
  return option in (ABOUT.options?.[name === "dump" ? "top" : name] ?? {});
}

function chosenFilters() {
  return LIVE ? FILTERS.filter(({ key }) => state[key]) : [];
}

/** @param {Command} command */
function filtersOf({ words, span, signal }) {
  return chosenFilters().filter(
    (filter) =>
      span &&
      takesOption(words[0], "label" in filter ? "label" : filter.key) &&
      (!("signal" in filter) || filter.signal === signal),
  );
}

/** @param {Command} command */
function commandWords(command) {
  const { words, span, signal } = command;
  const filters = filtersOf(command).flatMap((filter) =>
    "label" in filter
      ? optionWords("label", `${filter.key}=${state[filter.key]}`)
      : optionWords(filter.key, state[filter.key]),
  );
  const idle = signal === "waits" && state.all && takesOption(words[0], "all") ? ["--all"] : [];
  const end = words.includes("--") ? words.indexOf("--") : words.length;
  const limit = LIVE && command.growing ? optionWords("limit", state.limit) : [];
  const added = span ? [...limit, ...windowWords(span), ...filters, ...idle] : [];
  return [...words.slice(0, end), ...added, ...words.slice(end)];
}

/**
 * A link can put any character in a word, and a terminal acts on a pasted control character even
 * between quotes. No name in profd has one.
 * @param {string} word
 */
function shellWord(word) {
  if (/^[\w@%+=:,./-]+$/.test(word)) return word;
  return `'${word.replace(/\p{Cc}/gu, "\ufffd").replaceAll("'", "'\\''")}'`;
}

/** "profctl", with the options that say what the page reads. */
function programText() {
  const where = [
    ...optionWords("file", ABOUT.file ?? ""),
    ...optionWords("socket", ABOUT.socket ?? ""),
  ];
  return ["profctl", ...where].map(shellWord).join(" ");
}

/** @param {Command} command */
function commandText(command) {
  const words = commandWords(command).map(shellWord).join(" ");
  const saved = LIVE ? undefined : DATA.answers[JSON.stringify(command.words)];
  const filter = saved && "filter" in saved ? saved.filter : ABOUT.filter;
  return `${programText()} ${words}${command.span ? filter : ""}`;
}

/** @param {string} text */
function commandLine(text) {
  const copy = button("quiet", () => copyText(text, "The command was copied."), "Copy");
  copy.setAttribute("aria-label", "Copy the command");
  return element("div", "command", element("code", "code", text), copy);
}
