// Zoom and search for the SVG flame graph. Names are read and written only as text.
"use strict";

(() => {
  const MARGIN = 12;
  const LETTER_WIDTH = 6.7;
  const DRAWN_WIDTH = 1200;
  const ROUNDING = 1e-8;

  /**
   * @typedef {object} Box
   * @property {Element} group
   * @property {Element} rect
   * @property {Element} label
   * @property {string} name
   * @property {string} dso
   * @property {string} figures
   * @property {number} start A share of the whole, like the width.
   * @property {number} width
   * @property {number} y
   */

  /** @param {string} id */
  const byId = (id) => /** @type {Element} */ (document.getElementById(id));

  /** @type {Box[]} */
  const boxes = Array.from(byId("frames").children, (group) => {
    const [title, rect, label] = Array.from(group.children);
    const [name, figures] = (title.textContent ?? "").split("\n");
    const [start, width] = (group.getAttribute("data-at") ?? "").split(" ").map(Number);
    const dso = figures.slice(0, Math.max(figures.lastIndexOf(": "), 0));
    const y = Number(rect.getAttribute("y"));
    return { group, rect, label, name, dso, figures, start, width, y };
  });
  if (boxes.length === 0) return;
  const boxOfGroup = new Map(boxes.map((box) => [box.group, box]));
  let focus = boxes[0];
  let cursor = focus; // The frame that the arrow keys are on.
  let pattern = "";

  /** @param {string} name @param {number} pixels */
  function fitted(name, pixels) {
    const room = Math.floor((pixels - 6) / LETTER_WIDTH);
    if (room < 3) return "";
    const letters = Array.from(name);
    return letters.length <= room ? name : letters.slice(0, room - 1).join("") + "…";
  }

  function layOut() {
    const width = document.documentElement.getBoundingClientRect().width || DRAWN_WIDTH;
    const scale = (width - 2 * MARGIN) / focus.width;
    for (const box of boxes) {
      const from = Math.max(box.start, focus.start);
      const to = Math.min(box.start + box.width, focus.start + focus.width);
      const shown = to - from > ROUNDING;
      box.group.setAttribute("display", shown ? "inline" : "none");
      if (!shown) continue;
      const x = MARGIN + (from - focus.start) * scale;
      const pixels = (to - from) * scale;
      box.group.classList.toggle("below", box.y > focus.y);
      box.rect.setAttribute("x", x.toFixed(2));
      box.rect.setAttribute("width", (pixels > 2 ? pixels - 0.6 : pixels).toFixed(2));
      box.label.setAttribute("x", (x + 3).toFixed(2));
      box.label.textContent = fitted(box.name, pixels);
    }
    byId("controls").setAttribute("transform", `translate(${width - DRAWN_WIDTH})`);
    byId("reset").setAttribute("display", focus === boxes[0] ? "none" : "inline");
  }

  /** @param {string} text */
  function search(text) {
    const matches = matcherFor(text);
    let share = 0;
    let counted = 0;
    pattern = text;
    for (const box of boxes) {
      const found = text !== "" && box !== boxes[0] && (matches(box.name) || matches(box.dso));
      box.group.classList.toggle("match", found);
      // A match above another is inside it, and counts once.
      if (found && box.start >= counted - ROUNDING) {
        share += box.width;
        counted = box.start + box.width;
      }
    }
    const bound = byId("frames").hasAttribute("data-pruned") ? "at least " : "";
    byId("matched").textContent = text ? `${text}: ${bound}${(100 * share).toFixed(2)}%` : "";
  }

  /** The address holds the zoom and the search, so reload, Back and a link all keep them. */
  function showAddress() {
    const address = new URLSearchParams(location.hash.slice(1));
    focus = boxes[Number(address.get("zoom"))] ?? boxes[0];
    search(address.get("search") ?? "");
    layOut();
  }

  /** @param {Box} box @param {string} text */
  function go(box, text = pattern) {
    const hash = `#${new URLSearchParams({ zoom: String(boxes.indexOf(box)), search: text })}`;
    if (hash !== location.hash) history.pushState(null, "", hash);
    showAddress();
  }

  function ask() {
    go(focus, prompt(SEARCH_HELP, pattern) ?? pattern);
  }

  /** @param {Box | undefined} box */
  function describe(box) {
    byId("details").textContent = box ? `${box.name}  ${box.figures}` : "";
  }

  /**
   * The visible frame next to the cursor. Each box is followed by those above it.
   * @param {string} key
   */
  function neighbour(key) {
    const shown = boxes.filter((box) => box.group.getAttribute("display") !== "none");
    const index = shown.indexOf(cursor);
    if (index < 0) return focus;
    const [before, after] = [shown.slice(0, index).reverse(), shown.slice(index + 1)];
    if (key === "ArrowUp") return after[0]?.y < cursor.y ? after[0] : undefined;
    if (key === "ArrowDown") return before.find((box) => box.y > cursor.y);
    return (key === "ArrowLeft" ? before : after).find((box) => box.y === cursor.y);
  }

  /** @param {Event} event */
  const boxAt = (event) =>
    boxOfGroup.get(/** @type {Element} */ (/** @type {Element} */ (event.target).parentNode));

  byId("frames").addEventListener("click", (event) => go(boxAt(event) ?? focus));
  byId("frames").addEventListener("mouseover", (event) => describe(boxAt(event)));
  byId("reset").addEventListener("click", () => go(boxes[0]));
  byId("search").addEventListener("click", ask);
  window.addEventListener("popstate", showAddress);
  window.addEventListener("resize", layOut);
  window.addEventListener("keydown", (event) => {
    if (event.key === "/") {
      event.preventDefault();
      ask();
    } else if (event.key === "Escape") {
      go(boxes[0], "");
    } else if (event.key === "Enter") {
      go(cursor);
    } else if (event.key.startsWith("Arrow") && !event.altKey) {
      event.preventDefault();
      cursor.group.classList.remove("cursor");
      cursor = neighbour(event.key) ?? cursor;
      cursor.group.classList.add("cursor");
      cursor.group.scrollIntoView({ block: "nearest" });
      describe(cursor);
    }
  });
  byId("controls").removeAttribute("display");
  document.documentElement.setAttribute("width", "100%");
  showAddress();
  // A deep graph has only thin spires at its top: start at its foot, with the heading in sight.
  window.addEventListener("scroll", () =>
    byId("head").setAttribute("transform", `translate(0 ${scrollY})`),
  );
  scrollTo(0, Number(document.documentElement.getAttribute("height")));
})();
