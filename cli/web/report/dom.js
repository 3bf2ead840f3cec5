// Elements, canvases, colours and the tooltip. Names enter the page only as text nodes.
"use strict";

const CODE_FONT = '11px "DejaVu Sans Mono", ui-monospace, Menlo, Consolas, monospace';
const AXIS_FONT = "11px system-ui, sans-serif";

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

/**
 * @param {string} className
 * @param {() => void} action
 * @param {(Node | string)[]} children
 */
function button(className, action, ...children) {
  const node = element("button", className, ...children);
  node.type = "button";
  node.onclick = action;
  return node;
}

/**
 * Fills a menu, unless it has these choices already: that would close it under the user's hand.
 * @param {HTMLSelectElement} menu
 * @param {[string, string][]} choices Each has its value and its title.
 * @param {string} chosen
 */
function showChoices(menu, choices, chosen) {
  const present = Array.from(menu.options, (option) => [option.value, option.text]);
  if (JSON.stringify(present) !== JSON.stringify(choices))
    menu.replaceChildren(...choices.map(([value, title]) => new Option(title, value)));
  menu.value = choices.some(([value]) => value === chosen) ? chosen : (choices[0]?.[0] ?? "");
}

let toastTimer = 0;

/**
 * @param {string} text
 * @param {boolean} [lasting] It stays until the next one.
 */
function toast(text, lasting) {
  Object.assign(byId("toast"), { textContent: text, hidden: false });
  clearTimeout(toastTimer);
  if (!lasting) toastTimer = setTimeout(() => (byId("toast").hidden = true), 5000);
}

/**
 * A page that is not on loopback may not use the clipboard, so there the user copies the text.
 * @param {string} text
 * @param {string} done
 */
async function copyText(text, done) {
  try {
    await navigator.clipboard.writeText(text);
    toast(done);
  } catch {
    prompt("Copy this:", text);
  }
}

/**
 * @param {string} text
 * @param {string} aside
 */
function heading(text, aside) {
  return element("h2", "", text, element("span", "faint", aside && ` · ${aside}`));
}

/**
 * A stack, innermost first.
 * @param {Chain} chain
 * @param {string} [culprit] The function to stress.
 */
function frameList({ frames, kernel_frames }, culprit) {
  const items = (frames ?? []).map((name) =>
    element("li", name === culprit ? "culprit" : "", name),
  );
  items.reverse();
  for (const item of items.slice(0, kernel_frames ?? 0)) item.classList.add("kernel");
  return element("ol", "code frames", ...items);
}

/**
 * A line that opens into its stack. It begins in the user's own language, if the stack has one.
 * @param {string} figure
 * @param {string} about
 * @param {Chain} chain
 */
function chainDetails(figure, about, chain) {
  const inwards = (chain.frames ?? []).slice(0, (chain.language_frame ?? Infinity) + 1).reverse();
  const summary = element(
    "summary",
    "",
    element("strong", "", figure),
    element("span", "faint", about),
    element("span", "code", inwards.slice(0, 12).join(" ← ")),
  );
  return element("details", "chain", summary, frameList(chain));
}

/**
 * @param {string} colour
 * @param {string} text
 */
function legendKey(colour, text) {
  const swatch = element("span", "swatch");
  swatch.style.background = colour;
  return element("span", "", swatch, text);
}

/**
 * Fills an element with buttons, of which one is chosen.
 * @param {HTMLElement} list
 * @param {string[]} titles
 * @param {string} chosen
 * @param {(title: string) => void} choose
 */
function showTabs(list, titles, chosen, choose) {
  const hadFocus = list.contains(document.activeElement);
  list.replaceChildren();
  for (const title of titles) {
    const tab = list.appendChild(button("", () => choose(title), title));
    tab.setAttribute("role", "tab");
    tab.setAttribute("aria-selected", String(title === chosen));
    if (hadFocus && title === chosen) tab.focus();
  }
}

function isDark() {
  return document.documentElement.dataset.theme === "dark";
}

/** @param {string} name A colour of the style sheet, such as "ink". */
function themeColour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

/** @param {string} text */
function hashOf(text) {
  let hash = 0x8080;
  for (let i = 0; i < text.length; i++) hash = Math.imul(hash ^ text.charCodeAt(i), 16777619);
  return hash >>> 0;
}

/**
 * @param {number} kind
 * @param {string} [name] Varies the shade. A name keeps its shade from one graph to the next.
 */
function kindColour(kind, name) {
  const [hue, saturation, light] = [
    [220, 12, 80],
    [32, 90, 68],
    [203, 70, 70],
    [272, 62, 78],
    [135, 42, 68],
    [0, 0, 70],
    [168, 55, 62],
    [95, 60, 62],
    [60, 75, 62],
    [348, 75, 76],
    [238, 65, 80],
  ][kind];
  const hash = hashOf(name ?? "");
  const turn = ((hash & 255) / 255) * 20 - 10;
  const shade = (((hash >> 8) & 255) / 255) * 10 - 5;
  return isDark()
    ? `hsl(${hue + turn} ${saturation * 0.8}% ${light * 0.57 + shade * 0.6}%)`
    : `hsl(${hue + turn} ${saturation}% ${light + shade}%)`;
}

/**
 * Clears a canvas, and sizes it for drawing in CSS pixels.
 * @param {HTMLCanvasElement} canvas
 * @param {number} height
 */
function freshCanvas(canvas, height) {
  canvas.style.height = `${height}px`;
  canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.textBaseline = "middle";
  pen.font = AXIS_FONT;
  return pen;
}

/**
 * @param {{clientX: number, clientY: number}} event Where to show it.
 * @param {(Node | string)[] | undefined} lines Nothing hides the tooltip.
 */
function showTip(event, lines) {
  const tip = byId("tip");
  tip.hidden = !lines;
  if (!lines) return;
  tip.replaceChildren(...lines.map((line) => element("div", "", line)));
  tip.style.left = "0";
  const room = document.documentElement.clientWidth - tip.offsetWidth - 8;
  const below = event.clientY + 18 + tip.offsetHeight < innerHeight;
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 12, room))}px`;
  tip.style.top = `${below ? event.clientY + 18 : event.clientY - 10 - tip.offsetHeight}px`;
}
