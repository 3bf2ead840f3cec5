// What a search matches, in the HTML report and in the SVG.
"use strict";

const SEARCH_HELP = "Search for text, or for a /regular expression/";

/**
 * Text matches only itself, since names such as "[kernel]" are full of special characters. Letter
 * case makes no difference.
 * @param {string} text
 * @returns {(name: string) => boolean}
 */
function matcherFor(text) {
  const pattern = /^\/(.+)\/$/.exec(text)?.[1];
  const lower = text.toLowerCase();
  if (!pattern) return (name) => name.toLowerCase().includes(lower);
  try {
    const expression = new RegExp(pattern, "i");
    return (name) => name !== "" && expression.test(name);
  } catch {
    return () => false;
  }
}
