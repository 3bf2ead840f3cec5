// The data of a live page: each question becomes a profctl command line, which the server runs.
"use strict";

const PIXELS_PER_SLICE = 6;
const EVERYTHING = { start: 0, end: Infinity };
const SERIES_COUNT = 5;

/**
 * @typedef {object} TimelineJson As io.profd.profile.Timeline answers.
 * @property {{name: string, others?: number}[]} series
 * @property {TimelineSlice[]} slices
 *
 * @typedef {{since: string, until: string, gap: boolean, observed_ns: number, count: number,
 *   p50_ns?: number, p99_ns?: number, max_ns?: number, buckets?: {le_ns: number, count: number}[]}
 *   & Record<`series_${Unit}`, number[]>} TimelineSlice
 *
 * @typedef {{name: string, count: number, errors: number, in_flight: number, sum_ns: number,
 *   max_ns: number, p50_ns: number, p90_ns: number, p99_ns: number}} CallJson
 * @typedef {{slowest: SingleCall[], in_flight_calls: (SingleCall & {name: string})[]}} CallsJson
 * @typedef {{ge_ns: number, le_ns: number, count: number, sum_ns: number}} BucketJson
 */

/**
 * The rule of report_calls.c, for one slice.
 * @param {CallJson & {buckets: BucketJson[]}} json
 */
function timingOfAnswer({ count, errors, sum_ns, max_ns, buckets }) {
  /** @type {CallSlice} */
  const slice = {
    start: 0,
    end: 0,
    count,
    errors,
    sum: sum_ns,
    max: max_ns,
    buckets: buckets.map((it) => [Math.floor((it.ge_ns + it.le_ns) / 2), it.count, it.sum_ns]),
    slowest: [],
  };
  return timingOf({ slices: [slice] }, EVERYTHING);
}

/**
 * The length of a chart's steps over a span, as an option.
 * @param {Span} span
 * @param {number} slices
 */
function stepWords(span, slices) {
  const step = Math.max(roundStep(lengthOf(span) / slices), intervalAt(span.end));
  return ["--step", `${Math.ceil(step / SECOND)}s`];
}

/** @type {Map<string, number>} The colour that each name last had. */
const seriesColours = new Map();

/**
 * A process keeps its colour from one window to the next, unless a larger one has that colour.
 * @param {string[]} names
 */
function coloursOf(names) {
  const free = new Set(Array(SERIES_COUNT).keys());
  const kept = names.map((name) => free.delete(seriesColours.get(name) ?? -1));
  const unused = [...free];
  return names.map((name, i) => {
    if (!kept[i]) seriesColours.set(name, unused.shift() ?? 0);
    return themeColour(`series-${seriesColours.get(name)}`);
  });
}

/** @implements {Source} */
class LiveSource {
  constructor() {
    this.requests = new Requests();
    /** @type {Failure | undefined} Why the last refresh failed. */
    this.failure = undefined;
    this.refreshing = false;
    this.refreshedAt = 0;
  }

  /** Moves the present on, and asks everything again: an incident may have grown since. */
  async refresh() {
    if (this.refreshing) return;
    this.refreshing = true;
    try {
      ABOUT = await request("/api/about", (response) => response.json());
      this.failure = undefined;
      this.requests.drop(() => true);
    } catch (failure) {
      this.failure = /** @type {Failure} */ (failure);
    }
    this.refreshing = false;
    this.refreshedAt = Date.now();
    redraw();
  }

  signals() {
    return ABOUT.signals;
  }

  /**
   * @template Json
   * @param {Command} command
   */
  answer(command) {
    return /** @type {Answer<Json>} */ (
      this.requests.get(apiAddress("answer", commandWords(command)))
    );
  }

  /** @param {string[]} words */
  knows(words) {
    return words[0] in (ABOUT.options ?? {});
  }

  /**
   * @param {string[]} words
   * @param {string[]} flags
   */
  stacks(words, flags) {
    const address = apiAddress("stacks", words, ...flags.map((flag) => [flag, "1"]));
    const data = /** @type {SignalData} */ (this.requests.get(address));
    return derive(data, "model", () => {
      const model = new Model(data).select(EVERYTHING);
      for (const func of flags.includes("merged") ? model.functions : [])
        if (func.kind === KIND.process) func.name = ALL_PROCESSES;
      return model;
    });
  }

  /**
   * The preview of a small profile is the whole of it, and then nothing more is asked.
   * @param {string} signal
   * @param {Span} span
   * @param {ModelRequest} request
   */
  model(signal, span, { merged, mayEstimate }) {
    const words = commandWords({ words: ["dump", ...signalWords(signal)], span, signal }).slice(1);
    const flags = merged ? ["merged"] : [];
    const preview = this.stacks(words, [...flags, "preview"]);
    if (!preview.data.estimate) return preview;
    return mayEstimate
      ? (optional(() => this.stacks(words, flags)) ?? preview)
      : this.stacks(words, flags);
  }

  /**
   * @param {string[]} words
   * @param {string} [signal]
   * @returns {Answer<TimelineJson>}
   */
  timeline(words, signal) {
    const span = shownRange();
    /** @type {(steps: string[]) => Answer<TimelineJson>} */
    const ask = (steps) =>
      this.answer({ words: [words[0], ...steps, ...words.slice(1)], span, signal });
    const fine = () => ask(stepWords(span, Math.min(innerWidth, 1400) / PIXELS_PER_SLICE));
    if (lengthOf(span) < 4 * DAY) return fine();
    // Whole days are read in a tenth of the time, and show the shape meanwhile.
    const days = ask(["--step", "1d"]);
    return optional(fine) ?? days;
  }

  /** @param {string} name */
  chart(name) {
    const signal = ABOUT.signals.find((it) => it.name === name) ?? ABOUT.signals[0];
    const key = name === "cpu" ? "comm" : signal.keys[0];
    const answer = this.timeline(["timeline", ...signalWords(name), "--by", key], name);
    return derive(answer, `chart ${isDark()}`, () => {
      const groups = answer.json.series ?? [];
      const colours = coloursOf(groups.filter((it) => !it.others).map((it) => it.name));
      const series = groups.map(({ name, others }, i) => ({
        name: others ? `${formatCount(others)} more` : name || "-",
        colour: colours[i] ?? themeColour("rest"),
        choose:
          others || !name || !(key in NO_FILTERS)
            ? undefined
            : () => setState({ [key]: name, zoom: "" }),
      }));
      const slices = (answer.json.slices ?? [])
        .filter((it) => !it.gap)
        .map((it) => ({
          ...spanOfRow(it),
          rates: it[`series_${signal.unit}`].map((value) => rateOf(signal, value, it.observed_ns)),
        }));
      return barChart(signal, slices, series);
    });
  }

  /** @param {string} call */
  callChart(call) {
    const answer = this.timeline(wordsWithOperand("timeline", call));
    const heat = (/** @type {TimelineSlice} */ it) => ({
      ...spanOfRow(it),
      count: it.count,
      p50: it.p50_ns ?? 0,
      p99: it.p99_ns ?? 0,
      max: it.max_ns ?? 0,
      // These buckets are powers of two, of which three fit in a decade.
      buckets: (it.buckets ?? []).map(({ le_ns, count }) => ({
        ns: Math.max(0.75 * le_ns, 1),
        count,
      })),
    });
    return derive(answer, `chart ${isDark()}`, () =>
      heatChart((answer.json.slices ?? []).filter((it) => !it.gap).map(heat), 3),
    );
  }

  /** @param {string} grouping */
  ranking(grouping) {
    /** @type {Answer<{total_ns: number, rows: {comm?: string, symbol?: string, dso?: string, self_ns: number}[]}>} */
    const answer = this.answer(rankingCommand(grouping));
    return derive(answer, "ranking", () => ({
      rows: answer.json.rows.map((it) => ({
        name: it.comm ?? it.symbol ?? "",
        dso: it.dso ?? "",
        self: it.self_ns,
      })),
      total: answer.json.total_ns,
      notes: answer.notes.filter((note) => !note.endsWith("rows are shown.")),
    }));
  }

  calls() {
    /** @type {Answer<CallsJson & {rows: CallJson[]}>} */
    const answer = this.answer({ words: ["latency"], span: chosenSpan() });
    const { rows, in_flight_calls } = answer.json;
    const row = (/** @type {CallJson} */ it) => ({
      ...it,
      sum: it.sum_ns,
      max: it.max_ns,
      quantiles: [it.p50_ns, it.p90_ns, it.p99_ns],
      inFlight: it.in_flight,
      hang: hangOf(in_flight_calls.filter((call) => call.name === it.name)),
    });
    return derive(answer, `calls ${state.call}`, () => ({
      rows: rows
        .filter((it) => it.count || it.in_flight || it.name === state.call)
        .map(row)
        .sort(compareCalls),
      notes: answer.notes.filter((note) => !note.endsWith("rows are shown.")),
    }));
  }

  /** @param {CallRow} row */
  call(row) {
    const commands = callCommands(row);
    const [single, why] = both(
      () =>
        /** @type {Answer<CallJson & CallsJson & {buckets: BucketJson[]}>} */ (
          this.answer(commands[0])
        ),
      () => commands[1] && /** @type {Answer<WhyData>} */ (this.answer(commands[1])),
    );
    return derive(single, "detail", () => ({
      timing: timingOfAnswer(single.json),
      why: why?.json,
      slowest: single.json.slowest,
      inFlight: single.json.in_flight_calls,
    }));
  }
}
