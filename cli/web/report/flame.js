// The flame graph, drawn from its root downwards. Only frames wide enough to see are visited.
"use strict";

const FLAME_ROW = 19;
const FLAME_LEAST_PIXELS = 0.4;

/** @typedef {{box: Box, x: number, width: number}} PlacedBox */

class FlameGraph {
  constructor() {
    this.canvas = /** @type {HTMLCanvasElement} */ (byId("flame"));
    /** @type {(value: number) => string} */
    this.format = String;
    /** @type {PlacedBox[][]} */
    this.rows = [];
    this.focusDepth = 0;
    /** @type {WeakMap<Func, string>[]} Those of the light and of the dark scheme. */
    this.colours = [new WeakMap(), new WeakMap()];
    this.canvas.onmousemove = (event) => showTip(event, this.describe(this.boxAt(event)));
    this.canvas.onmouseleave = (event) => showTip(event, undefined);
    this.canvas.onclick = (event) => this.zoom(this.boxAt(event));
    this.canvas.onkeydown = (event) => this.onKey(event);
    this.canvas.onfocus = () => this.canvas.matches(":focus-visible") && this.showCursor();
    this.canvas.onblur = () => (byId("cursor").hidden = byId("tip").hidden = true);
    /** @type {Box | undefined} The frame that the arrow keys are on. */
    this.cursor = undefined;
  }

  /** @param {Box | undefined} box */
  zoom(box) {
    if (!box) return;
    const path = [];
    const { name, dso, kind } = box.func;
    const isCode = kind !== KIND.process && kind !== KIND.pseudo;
    for (; box.parent; box = box.parent) path.unshift(keyOf(box.func));
    byId("tip").hidden = true;
    setState({ zoom: path.join("."), fn: isCode ? name : "", in: isCode ? dso : "" });
  }

  /** Where the cursor is drawn. If its frame is not in sight, it is on the zoomed frame. */
  findCursor() {
    const depth = this.rows.findIndex((row) => row.some(({ box }) => box === this.cursor));
    if (depth < 0) return { depth: this.focusDepth, index: 0 };
    return { depth, index: this.rows[depth].findIndex(({ box }) => box === this.cursor) };
  }

  showCursor() {
    const { depth, index } = this.findCursor();
    const { box, x, width } = this.rows[depth][index];
    const outline = byId("cursor");
    outline.hidden = false;
    Object.assign(outline.style, {
      left: `${this.canvas.offsetLeft + x}px`,
      top: `${this.canvas.offsetTop + depth * FLAME_ROW}px`,
      width: `${width}px`,
      height: `${FLAME_ROW}px`,
    });
    outline.scrollIntoView({ block: "nearest" });
    const { left, top } = outline.getBoundingClientRect();
    showTip({ clientX: left, clientY: top + 4 }, this.describe(box));
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    const { depth, index } = this.findCursor();
    const row = this.rows[depth];
    const { box } = row[index];
    const children = (this.rows[depth + 1] ?? []).filter((it) => it.box.parent === box);
    /** @type {Record<string, Box | undefined>} */
    const targets = {
      ArrowLeft: row[index - 1]?.box,
      ArrowRight: row[index + 1]?.box,
      ArrowUp: box.parent,
      ArrowDown: children.sort((a, b) => b.width - a.width)[0]?.box,
      Enter: box,
    };
    if (!(event.key in targets) || event.altKey) return;
    event.preventDefault();
    this.cursor = targets[event.key] ?? box;
    if (event.key === "Enter") this.zoom(box);
    this.showCursor();
  }

  /** @param {MouseEvent} event */
  boxAt({ offsetX, offsetY }) {
    const row = this.rows[Math.floor(offsetY / FLAME_ROW)] ?? [];
    return row.find(({ x, width }) => offsetX >= x && offsetX < x + Math.max(width, 1))?.box;
  }

  /** @param {Box} box */
  figures(box) {
    if (box.sides) return describeChange(box.sides, this.format);
    const focus = this.rows[this.focusDepth][0].box;
    const zoomed = focus.parent && box.value <= focus.value;
    return (
      `${this.format(box.value)}, ${formatShare(box.value, this.rows[0][0].box.value)} of all` +
      (zoomed ? `, ${formatShare(box.value, focus.value)} of the zoomed frame` : "")
    );
  }

  /** @param {Box | undefined} box */
  describe(box) {
    if (!box) return undefined;
    const { name, dso, kind } = box.func;
    return [
      element("span", "code", name),
      this.figures(box),
      element("span", "faint", dso ? `${dso} (${KIND_NAMES[kind]})` : ""),
    ];
  }

  /**
   * @param {Box} root
   * @param {string[]} path Followed as far as this window has it.
   */
  place(root, path) {
    const width = this.canvas.clientWidth;
    let focus = root;
    this.rows = [[{ box: root, x: 0, width }]];
    for (const key of path) {
      const next = focus.children().find((box) => keyOf(box.func) === key);
      if (!next) break;
      focus = next;
      this.rows.push([{ box: focus, x: 0, width }]);
    }
    this.focusDepth = this.rows.length - 1;
    for (let depth = this.focusDepth; depth < this.rows.length; depth++) {
      for (let { box, x } of this.rows[depth]) {
        for (const child of box.children()) {
          const pixels = (child.value / focus.value) * width;
          if (pixels >= FLAME_LEAST_PIXELS)
            (this.rows[depth + 1] ??= []).push({ box: child, x, width: pixels });
          x += pixels;
        }
      }
    }
    return focus;
  }

  /**
   * Returns the frame that it zoomed to.
   * @param {Box} root
   * @param {(value: number) => string} format
   * @param {Set<Func> | undefined} marked The functions that the search found.
   */
  draw(root, format, marked) {
    this.format = format;
    const focus = this.place(root, state.zoom ? state.zoom.split(".") : []);
    byId("cursor").hidden = true;
    const pen = freshCanvas(this.canvas, this.rows.length * FLAME_ROW);
    const ink = isDark() ? "#f3f5f7" : "#14171a";
    const highlight = isDark() ? "#c2298a" : "#ff7ccd";
    const colours = this.colours[Number(isDark())];
    const colourOf = (/** @type {Box} */ { func, sides }) => {
      if (sides) return changeColour(sides);
      if (!colours.has(func)) colours.set(func, kindColour(func.kind, func.name));
      return colours.get(func) ?? "";
    };
    pen.font = CODE_FONT;
    const letter = pen.measureText("m").width;
    this.rows.forEach((row, depth) => {
      for (const { box, x, width } of row) {
        const { name } = box.func;
        const found = marked?.has(box.func);
        const faded = !found && (marked || depth < this.focusDepth);
        pen.globalAlpha = faded ? 0.45 : 1;
        pen.fillStyle = found ? highlight : colourOf(box);
        pen.fillRect(x, depth * FLAME_ROW, width > 3 ? width - 1 : width, FLAME_ROW - 1);
        const room = Math.floor((width - 7) / letter);
        if (room < 3) continue;
        pen.globalAlpha = faded ? 0.75 : 1;
        pen.fillStyle = ink;
        const text = name.length <= room ? name : `${name.slice(0, room - 1)}…`;
        pen.fillText(text, x + 4, (depth + 0.5) * FLAME_ROW, width - 6);
      }
    });
    return focus;
  }
}
