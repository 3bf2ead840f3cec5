// Two profiles as one: the tree of a differential flame graph, and the rows of its table.
"use strict";

/** @typedef {{now: number, base: number}} Sides The baseline is scaled to the window's length. */

/**
 * @param {Model} now
 * @param {Model} base
 */
function baselineScale(now, base) {
  return base.observed > 0 ? now.observed / base.observed : 0;
}

/**
 * Inlined frames are passed over, since older history has none to compare with.
 * @param {Box} box
 * @returns {Box[]}
 */
function calledFrom(box) {
  return box.children().flatMap((child) => (isInlined(child.func) ? calledFrom(child) : [child]));
}

/**
 * A frame is as wide as its two values together, so one that has gone still shows.
 * @param {Box[][]} boxes Those of one function in the window, and in the baseline.
 * @param {number} scale
 * @param {(a: Box, b: Box) => number} order
 * @param {Box} [parent]
 * @returns {Box}
 */
function compareBoxes(boxes, scale, order, parent) {
  const [now, base] = boxes.map((side) => side.reduce((sum, it) => sum + it.value, 0));
  const sides = { now, base: base * scale };
  const children = once(() => {
    /** @type {Map<string, Box[][]>} */
    const groups = new Map();
    boxes.forEach((list, side) => {
      for (const child of list.flatMap(calledFrom)) {
        const name = `${child.func.name}\n${child.func.dso}\n${child.func.kind}`;
        const group = groups.get(name) ?? [[], []];
        group[side].push(child);
        groups.set(name, group);
      }
    });
    return Array.from(groups.values(), (group) => compareBoxes(group, scale, order, box)).sort(
      order,
    );
  });
  /** @type {Box} */
  const box = {
    func: boxes.flat()[0].func,
    value: sides.now + sides.base,
    sides,
    parent,
    children,
  };
  return box;
}

/**
 * @param {Model} now
 * @param {Model} base
 * @param {boolean} inverted
 */
function compareTrees(now, base, inverted) {
  const roots = [now, base].map((model) => [inverted ? model.callers() : model.callees()]);
  return compareBoxes(roots, baselineScale(now, base), (a, b) =>
    inverted
      ? b.value - a.value
      : Number(a.func.name > b.func.name) - Number(a.func.name < b.func.name),
  );
}

/**
 * @param {Model} now
 * @param {Model} base
 * @param {string} grouping
 * @returns {(FlatRow & {base: number})[]} `base` is the baseline's `self`.
 */
function compareRows(now, base, grouping) {
  const scale = baselineScale(now, base);
  const rows = new Map(
    now.flat(grouping).map((row) => [`${row.name}\n${row.dso}`, { ...row, base: 0 }]),
  );
  for (const row of base.flat(grouping)) {
    const key = `${row.name}\n${row.dso}`;
    rows.set(key, { ...(rows.get(key) ?? { ...row, self: 0, total: 0 }), base: row.self * scale });
  }
  return [...rows.values()];
}

/**
 * Red grew and blue shrank, the stronger the more so.
 * @param {Sides} sides
 */
function changeColour({ now, base }) {
  const strength = Math.abs(now - base) / Math.max(now, base, 1);
  const hue = now > base ? 4 : 212;
  return isDark()
    ? `hsl(${hue} ${strength * 70}% ${27 + strength * 15}%)`
    : `hsl(${hue} ${strength * 88}% ${88 - strength * 22}%)`;
}

/**
 * @param {Sides} sides
 * @param {(value: number) => string} format
 */
function describeChange({ now, base }, format) {
  const change = base ? formatChange(now - base, (it) => formatShare(it, base)) : "new";
  return `${format(now)}, was ${format(base)} (${change})`;
}

/** @param {Span} baseline */
function changeLegend(baseline) {
  return [
    legendKey(changeColour({ now: 1, base: 0 }), "grew"),
    legendKey(changeColour({ now: 1, base: 1 }), "the same"),
    legendKey(changeColour({ now: 0, base: 1 }), "shrank"),
    element("span", "", `against ${formatSpan(baseline)}, scaled to this window's length`),
  ];
}
