// Requests to `profctl web`, and the answers that are kept for Back.
"use strict";

const KEPT_ANSWERS = 60;
const KEPT_CHARACTERS = 40e6;

/** The secret leaves the address at once, so that no copied link has it. */
const givenSecret = new URLSearchParams(location.search).get("secret");
if (givenSecret) history.replaceState(null, "", location.pathname + location.hash);

/**
 * It is kept for this origin, where a reload and a pasted link find it. With storage turned off,
 * the page works until it is reloaded.
 * @param {string | null} [fresh]
 */
function storedSecret(fresh) {
  try {
    if (fresh) localStorage.setItem("secret", fresh);
    return localStorage.getItem("secret");
  } catch {
    return givenSecret;
  }
}

if (LIVE) storedSecret(givenSecret);

/**
 * @param {string} path
 * @param {string[]} words
 * @param {string[][]} more Other parameters, each with its name and value.
 */
function apiAddress(path, words, ...more) {
  return `/api/${path}?${new URLSearchParams([...words.map((word) => ["arg", word]), ...more])}`;
}

/**
 * Fails only with a Failure.
 * @template Body
 * @param {string} address
 * @param {(response: Response) => Promise<Body>} read
 * @param {AbortSignal} [signal]
 */
async function request(address, read, signal) {
  try {
    const response = await fetch(address, {
      headers: { Authorization: `Bearer ${storedSecret()}` },
      signal,
    });
    if (response.ok) return await read(response);
    /** @type {Record<number, Failure["kind"]>} */
    const kinds = { 401: "locked", 404: "absent", 500: "failed", 503: "down" };
    throw new Failure(kinds[response.status] ?? "refused", await response.text());
  } catch (error) {
    if (error instanceof Failure) throw error;
    throw new Failure(
      "gone",
      "Check that profctl web still runs, and the ssh tunnel if there is one.",
    );
  }
}

/** @typedef {{result: object | Failure | undefined, size: number, asking: AbortController}} Kept */

class Requests {
  constructor() {
    /** @type {Map<string, Kept>} By address, the most recently used last. */
    this.kept = new Map();
    /** @type {Set<string>} What the drawing that is under way has asked for. */
    this.wanted = new Set();
  }

  /** @param {string} address */
  start(address) {
    /** @type {Kept} */
    const kept = { result: undefined, size: 0, asking: new AbortController() };
    const read = async (/** @type {Response} */ response) => {
      kept.size = Number(response.headers.get("Content-Length"));
      return response.json();
    };
    request(address, read, kept.asking.signal)
      .catch((failure) => failure)
      .then((result) => {
        kept.result = result;
        if (!kept.asking.signal.aborted) redraw();
      });
    return kept;
  }

  /** @param {string} address */
  get(address) {
    const kept = this.kept.get(address) ?? this.start(address);
    this.kept.delete(address);
    this.kept.set(address, kept);
    this.wanted.add(address);
    if (kept.result instanceof Failure) throw kept.result;
    if (!kept.result) throw new Pending();
    return kept.result;
  }

  /** @param {(kept: Kept, address: string) => boolean} unwanted */
  drop(unwanted) {
    for (const [address, kept] of [...this.kept].reverse()) {
      if (!unwanted(kept, address)) continue;
      kept.asking.abort();
      this.kept.delete(address);
    }
  }

  /** After each drawing. Dropping a request cancels its query in the daemon. */
  sweep() {
    let [count, size] = [0, 0];
    this.drop((kept, address) => {
      const fits = ++count <= KEPT_ANSWERS && (size += kept.size) <= KEPT_CHARACTERS;
      return !this.wanted.has(address) && (!fits || !kept.result || kept.result instanceof Failure);
    });
    this.wanted.clear();
  }

  /** @returns {Failure | undefined} */
  outage() {
    for (const { result } of this.kept.values())
      if (result instanceof Failure && result.isOutage()) return result;
    return undefined;
  }
}
