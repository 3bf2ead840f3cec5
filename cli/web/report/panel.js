// A panel is a part of the page that waits for its own answers. The page is always drawn from the
// state as it is now, and an answer is found only under the request that the state leads to. So one
// that comes late cannot replace a newer one.
"use strict";

/** Thrown in place of an answer that has not come yet. The page is drawn again when it has. */
class Pending extends Error {}

/** Thrown in place of an answer that will not come. */
class Failure extends Error {
  /**
   * @param {"refused" | "absent" | "failed" | "unsaved" | "down" | "gone" | "locked"} kind
   * @param {string} message
   */
  constructor(kind, message) {
    super(message);
    this.kind = kind;
    this.title = {
      refused: "profd refused this query",
      absent: "Nothing was found",
      failed: "This query failed",
      unsaved: "This view was not saved",
      down: "profd is down",
      gone: "The server does not answer",
      locked: "This address lacks the secret",
    }[kind];
  }

  /** Whether no other query would do better. */
  isOutage() {
    return ["down", "gone", "locked"].includes(this.kind);
  }
}

/**
 * Starts all the requests before it waits for any.
 * @template A, B
 * @param {() => A} first
 * @param {() => B} second
 * @returns {[A, B]}
 */
function both(first, second) {
  optional(second);
  return [first(), second()];
}

/**
 * An answer that the page can be drawn without.
 * @template Result
 * @param {() => Result} ask
 */
function optional(ask) {
  try {
    return ask();
  } catch (error) {
    if (error instanceof Pending || error instanceof Failure) return undefined;
    throw error;
  }
}

/** What the drawing that is under way has shown so far. */
const drawing = {
  /** @type {Set<string>} */
  notes: new Set(),
  /** @type {Command[]} */
  commands: [],
};

/**
 * Several answers on one screen often have the same note. It is shown with the first.
 * @param {HTMLElement} holder
 * @param {string[]} notes
 */
function showNotes(holder, notes) {
  const fresh = notes.filter((note) => !drawing.notes.has(note) && drawing.notes.add(note));
  if (holder.textContent !== fresh.join(""))
    holder.replaceChildren(...fresh.map((note) => element("p", "note", note)));
}

/**
 * @param {string} title
 * @param {string} text
 * @param {HTMLElement[]} actions
 */
function stateMessage(title, text, ...actions) {
  return element(
    "div",
    "nothing",
    element("strong", "", title),
    element("p", "", capital(text)),
    ...actions,
  );
}

function clearFiltersButton() {
  return chosenFilters().length
    ? [button("", () => setState(NO_FILTERS), "Remove the filters")]
    : [];
}

/**
 * Says that a view is empty, and offers the ways out.
 * @param {string} title
 * @param {string} [why]
 */
function emptyMessage(title, why = "") {
  const widen = button("", () => setState(presetState("all")), "Show all that is stored");
  const narrowed = LIVE && (canZoomOut() || selectedSpan());
  return stateMessage(title, why, ...clearFiltersButton(), ...(narrowed ? [widen] : []));
}

class Panel {
  /** @param {HTMLElement} root It has a child of the class "body". */
  constructor(root) {
    this.root = root;
    this.body = /** @type {HTMLElement} */ (root.querySelector(".body"));
    this.status = element("div", "status");
    this.notes = element("div", "notes");
    this.foot = element("div", "foot");
    this.body.before(this.status);
    root.append(this.notes, this.foot);
    /** @type {unknown[]} What the body was drawn from. */
    this.sources = [];
    /** @type {Failure | undefined} */
    this.failure = undefined;
  }

  /** @param {Failure | undefined} failure */
  showFailure(failure) {
    if (failure === this.failure) return;
    this.failure = failure;
    this.body.hidden = Boolean(failure);
    this.sources = [];
    this.status.replaceChildren();
    if (!failure) return;
    const retry =
      failure.kind === "failed" ? [button("", () => source.refresh(), "Try again")] : [];
    const message = failure.isOutage()
      ? stateMessage("No answer", "")
      : stateMessage(failure.title, failure.message, ...retry, ...clearFiltersButton());
    this.status.append(message);
    this.notes.replaceChildren();
  }

  /**
   * While it waits, what was there stays, faded and out of reach.
   * @template Result
   * @param {() => Result} ask
   * @returns {Result | undefined}
   */
  load(ask) {
    let waiting = false;
    try {
      const result = ask();
      this.showFailure(undefined);
      return result;
    } catch (error) {
      waiting = error instanceof Pending;
      if (error instanceof Failure) this.showFailure(error);
      else if (!waiting) throw error;
      return undefined;
    } finally {
      this.root.setAttribute("aria-busy", String(waiting));
    }
  }

  /**
   * Whether the body must be drawn again. Doing so for nothing would close what the user opened.
   * @param {unknown[]} answers
   */
  isStale(...answers) {
    const sources = [addressOf(state), isDark(), this.root.clientWidth, ...answers];
    const same =
      sources.length === this.sources.length && sources.every((it, i) => it === this.sources[i]);
    this.sources = sources;
    return !same;
  }

  /** @param {Command[]} commands */
  showCommands(...commands) {
    const texts = commands.map(commandText);
    drawing.commands.push(...commands);
    if (this.foot.dataset.texts !== texts.join("\n"))
      this.foot.replaceChildren(...texts.map(commandLine));
    this.foot.dataset.texts = texts.join("\n");
  }

  /**
   * Shows a command's answer, with its notes and its command line.
   * @template Json
   * @param {Command} command
   * @param {(answer: Answer<Json>) => (Node | string)[]} draw
   * @param {HTMLElement} [holder]
   */
  showAnswer(command, draw, holder = this.body) {
    const whole = !LIVE && command.span ? { ...command, span: ABOUT } : command;
    this.showCommands(whole);
    const answer = this.load(() => /** @type {Answer<Json>} */ (source.answer(command)));
    if (!answer) return undefined;
    showNotes(this.notes, [...limitsOf(command), ...answer.notes]);
    if (this.isStale(answer)) holder.replaceChildren(...draw(answer), moreButton(command, answer));
    return answer;
  }
}

/**
 * @param {Command} command
 * @param {Answer<unknown>} answer
 */
function moreButton(command, answer) {
  const shown = /([\d,]+) of [\d,]+ rows are shown/.exec(answer.notes.join())?.[1];
  if (!shown || !command.growing || !takesOption(command.words[0], "limit")) return "";
  return button(
    "more",
    () => setState({ limit: String(5 * Number(shown.replaceAll(",", ""))) }, true),
    "Show more",
  );
}

/**
 * Says so if a view does not follow all that the user has chosen.
 * @param {Command} command
 */
function limitsOf(command) {
  const applied = filtersOf(command);
  const ignored = chosenFilters().filter((filter) => command.span && !applied.includes(filter));
  const listed = ["incidents", "events"].includes(command.words[0]);
  if (!LIVE && command.span && selectedSpan() && !listed)
    return ["Note: In a saved page, this view is of the whole window, not of the selection."];
  return ignored.map(({ key }) => `Note: The filter on ${key} does not apply to this view.`);
}

/**
 * @param {string} title
 * @param {HTMLElement[]} controls
 */
function newPanel(title, ...controls) {
  const bar = title ? [element("div", "bar", element("h2", "", title), ...controls)] : [];
  return new Panel(element("section", "card", ...bar, element("div", "body")));
}
