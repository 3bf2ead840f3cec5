// The machine's figures, as a small chart each.
"use strict";

const MACHINE_SLICES = 90;

/**
 * @typedef {{group: string, title: string, device: string, unit: string, level: boolean, value: number,
 *   peak: number, values: (number | null)[]}} Figure As io.profd.machine.Figures answers.
 * @typedef {{step_ns: number, times: string[], series: Figure[]}} MachineJson
 */

/** @returns {Command} */
function machineCommand() {
  const span = chosenSpan();
  return {
    words: ["machine", ...(takesOption("machine", "step") ? stepWords(span, MACHINE_SLICES) : [])],
    span,
  };
}

/**
 * @param {MachineJson} json
 * @param {Figure} figure
 */
function figureTile(json, { title, unit, level, value, peak, values }) {
  return element(
    "div",
    "tile",
    element("div", "faint", title),
    element(
      "div",
      "",
      element("strong", "", formatMeasure(value, unit)),
      aside(`${level ? "at the end" : "on average"}, peak ${formatMeasure(peak, unit)}`),
    ),
    sparkline(values, Date.parse(json.times[0]), json.step_ns / 1e6, unit),
  );
}

/**
 * A figure that stayed at zero is only named.
 * @param {Answer<MachineJson>} answer
 */
function machineNodes({ json }) {
  if (!json.series?.length)
    return [emptyMessage("The machine's figures were not recorded", json.empty)];
  /** @type {Map<string, Figure[]>} */
  const groups = new Map();
  for (const figure of json.series) {
    const name = { cpu: "CPU", filesystem: "File system" }[figure.group] ?? capital(figure.group);
    const title = `${name} ${figure.device}`.trim();
    groups.set(title, [...(groups.get(title) ?? []), figure]);
  }
  return Array.from(groups, ([title, figures]) => {
    const zero = figures.filter((it) => !it.peak).map((it) => it.title);
    const tiles = figures.filter((it) => it.peak).map((it) => figureTile(json, it));
    const top = element("h3", "", title, aside(zero.length ? `always 0: ${zero.join(", ")}` : ""));
    return element("article", "entry", top, element("div", "tiles", ...tiles));
  });
}
