// What a search matches, in the HTML report and in the SVG.
"use strict";

/**
 * Plain text matches itself, even where it is a regular expression too.
 * @param {string} text
 * @returns {(name: string) => boolean}
 */
function matcherFor(text) {
  /** @type {RegExp | undefined} */
  let expression;
  try {
    expression = new RegExp(text, "i");
  } catch {
    expression = undefined;
  }
  return (name) => name.includes(text) || Boolean(expression?.test(name));
}
