// One signal's call tree, and its sums over the chosen window.
"use strict";

/**
 * @typedef {{name: string, dso: string, kind: number, key?: string}} Func
 * @typedef {{id: number, name: string, dso: string, kind: number, self: number, total: number}} FlatRow
 * @typedef {{labels: string[], count: number, value: number, max: number}} GroupRow
 *
 * @typedef {object} Box A frame of a flame graph. Its children are found when they are needed.
 * @property {Func} func
 * @property {number} value Its width.
 * @property {{now: number, base: number}} [sides] In a comparison, the two values that it sums.
 * @property {Box | undefined} parent
 * @property {() => Box[]} children
 */

/**
 * @template Result
 * @param {() => Result} compute
 */
function once(compute) {
  /** @type {Result | undefined} */
  let result;
  return () => (result ??= compute());
}

const ALL_PROCESSES = "all processes";
/** @type {Func} */
const WHOLE = { name: "all", dso: "", kind: KIND.process };

/**
 * A short name for the address, which is the same in every window.
 * @param {Func} func
 */
function keyOf(func) {
  return (func.key ??= hashOf(`${func.name}\n${func.dso}\n${func.kind}`).toString(36));
}

/** @param {Pick<Func, "name">} func */
function isInlined({ name }) {
  return name.endsWith(" (inlined)");
}

/** Nodes are numbered in preorder. Node 0 is the whole, and its children are the processes. */
class Model {
  /** @param {SignalData} data */
  constructor(data) {
    this.data = data;
    this.format = FORMAT_VALUE[data.unit];
    this.slices = data.slices.map((slice) => ({ ...slice, paths: numbersOf(slice.paths) }));
    /** @type {Func[]} */
    this.functions = [];
    const functions = numbersOf(data.functions);
    for (let i = 0; i < functions.length; i += 3) {
      const [name, dso, kind] = functions.slice(i, i + 3);
      this.functions.push({ name: data.names[name], dso: data.names[dso], kind });
    }
    const paths = numbersOf(data.paths);
    let count = 1;
    for (let i = 0; i < paths.length; i += 2 + paths[i + 1]) count += paths[i + 1];
    this.count = count;
    this.func = new Int32Array(count).fill(-1);
    this.parent = new Int32Array(count);
    /** The first node that is not under this one. */
    this.after = new Int32Array(count);
    /** @type {number[]} The node that each path ends at. */
    this.leaves = [];
    this.self = new Float64Array(count);
    this.total = new Float64Array(count);
    this.observed = 0;
    /** @type {Span | undefined} */
    this.span = undefined;
    this.readPaths(paths);
  }

  /** @param {number[]} paths */
  readPaths(paths) {
    const open = [0];
    for (let at = 0, node = 1; at < paths.length;) {
      let depth = paths[at++];
      for (let left = paths[at++]; left > 0; left--, node++) {
        this.func[node] = paths[at++];
        this.parent[node] = open[depth];
        open[++depth] = node;
      }
      this.leaves.push(open[depth]);
    }
    for (let node = this.count - 1; node >= 0; node--) {
      this.after[node] ||= node + 1;
      this.after[this.parent[node]] ||= this.after[node];
    }
  }

  /** @param {Span} span */
  select(span) {
    if (span.start === this.span?.start && span.end === this.span.end) return this;
    this.span = span;
    this.observed = 0;
    this.self.fill(0);
    for (const slice of this.slices) {
      if (!within(slice, span)) continue;
      this.observed += slice.observed;
      for (let i = 0; i < slice.paths.length; i += 2)
        this.self[this.leaves[slice.paths[i]]] += slice.paths[i + 1];
    }
    this.total.set(this.self);
    for (let node = this.count - 1; node > 0; node--)
      this.total[this.parent[node]] += this.total[node];
    return this;
  }

  /**
   * A slice's value for each kind of innermost frame.
   * @param {{paths: number[]}} slice
   */
  byKind(slice) {
    const sums = KIND_NAMES.map(() => 0);
    for (let i = 0; i < slice.paths.length; i += 2) {
      const kind = this.functions[this.func[this.leaves[slice.paths[i]]]].kind;
      sums[kind] += slice.paths[i + 1];
    }
    return sums;
  }

  /**
   * The value of the stacks that hold a marked function, however many each holds.
   * @param {boolean[]} marked
   */
  valueThrough(marked) {
    let value = 0;
    for (let node = 1; node < this.count;) {
      const found = marked[this.func[node]];
      if (found) value += this.total[node];
      node = found ? this.after[node] : node + 1;
    }
    return value;
  }

  /**
   * The tree from callers to callees.
   * @param {Box} [parent]
   * @returns {Box}
   */
  callees(node = 0, parent) {
    const children = once(() => {
      const found = [];
      for (let child = node + 1; child < this.after[node]; child = this.after[child])
        if (this.total[child] > 0) found.push(this.callees(child, box));
      return found;
    });
    const func = node ? this.functions[this.func[node]] : WHOLE;
    /** @type {Box} */
    const box = { func, value: this.total[node], parent, children };
    return box;
  }

  /** The tree from the innermost functions, out through their callers. */
  callers() {
    const nodes = this.leaves.filter((node) => this.self[node] > 0);
    return this.callersBox(
      WHOLE,
      this.total[0],
      nodes,
      nodes.map((node) => this.self[node]),
      undefined,
    );
  }

  /**
   * @param {Func} func
   * @param {number} value
   * @param {number[]} nodes For each stack in the box, the next node on its way out.
   * @param {number[]} values
   * @param {Box | undefined} parent
   * @returns {Box}
   */
  callersBox(func, value, nodes, values, parent) {
    const children = once(() => {
      /** @type {Map<number, {value: number, nodes: number[], values: number[]}>} */
      const groups = new Map();
      nodes.forEach((node, i) => {
        if (node === 0) return;
        let group = groups.get(this.func[node]);
        if (!group) groups.set(this.func[node], (group = { value: 0, nodes: [], values: [] }));
        group.value += values[i];
        group.nodes.push(this.parent[node]);
        group.values.push(values[i]);
      });
      return Array.from(groups, ([id, it]) =>
        this.callersBox(this.functions[id], it.value, it.nodes, it.values, box),
      ).sort((a, b) => b.value - a.value);
    });
    /** @type {Box} */
    const box = { func, value, parent, children };
    return box;
  }

  /**
   * Numbers the rows of a flat profile. Kernel code is one row in whatever context it ran.
   * @param {string} grouping "function", "dso" or "process"
   */
  flatRows(grouping) {
    /** @type {Map<string, number>} */
    const ids = new Map();
    /** @type {FlatRow[]} */
    const rows = [];
    const rowOf = this.functions.map(({ name, dso, kind }) => {
      if ((kind === KIND.process) !== (grouping === "process")) return -1;
      const [title, file] = grouping === "dso" ? [dso || "[unknown]", ""] : [name, dso];
      const key = `${title}\n${file}`;
      if (!ids.has(key))
        ids.set(
          key,
          rows.push({ id: rows.length, name: title, dso: file, kind, self: 0, total: 0 }) - 1,
        );
      return ids.get(key) ?? -1;
    });
    return { rows, rowOf };
  }

  /**
   * A stack adds once to the total of a function, however often it recurses. As in `profctl top`,
   * an inlined function's own time belongs to the function that it is a part of.
   * @param {string} grouping
   */
  flat(grouping) {
    const { rows, rowOf } = this.flatRows(grouping);
    const countedUntil = new Int32Array(rows.length);
    const inlined = this.functions.map(isInlined);
    for (let node = 1; node < this.count; node++) {
      const id = rowOf[this.func[node]];
      if (id < 0) continue;
      let owner = node;
      while (this.self[node] && inlined[this.func[owner]]) owner = this.parent[owner];
      const self = grouping === "process" ? this.total[node] : this.self[node];
      (rows[rowOf[this.func[owner]]] ?? rows[id]).self += self;
      if (node < countedUntil[id]) continue;
      rows[id].total += this.total[node];
      countedUntil[id] = this.after[node];
    }
    return rows.filter((row) => row.total > 0);
  }

  groups() {
    const { labels, slices } = this.data;
    /** @type {GroupRow[]} */
    const rows = labels[0].values.map((_, group) => ({
      labels: labels.map(({ values }) => values[group]),
      count: 0,
      value: 0,
      max: 0,
    }));
    for (const slice of slices.filter((it) => this.span && within(it, this.span))) {
      const groups = numbersOf(slice.groups);
      for (let i = 0; i < groups.length; i += 4) {
        const row = rows[groups[i]];
        row.count += groups[i + 1];
        row.value += groups[i + 2];
        row.max = Math.max(row.max, groups[i + 3]);
      }
    }
    return rows.filter((row) => row.value > 0);
  }
}

/** @param {Pick<Func, "name" | "dso">} row */
function rowKey({ name, dso }) {
  return hashOf(`${name}\n${dso}`).toString(36);
}
