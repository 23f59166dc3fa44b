// In-memory caching of API responses.

import { on } from "./events.js";

/**
 * A cache of the most recently stored values. It is cleared whenever images or labels change.
 * @template T
 */
export class TtlCache {
  /** @type {Map<string, {value: T, expiresAt: number}>} */
  #entries = new Map();
  #maxSize;
  #ttlMs;

  /** @param {{maxSize: number, ttlMs: number}} limits */
  constructor({ maxSize, ttlMs }) {
    this.#maxSize = maxSize;
    this.#ttlMs = ttlMs;
    on("changed", () => this.#entries.clear());
  }

  /**
   * Returns the cached value of `key`, or else stores and returns the result of `load`. A full
   * cache evicts its oldest entry.
   * @param {string} key
   * @param {() => Promise<T>} load
   */
  async getOrLoad(key, load) {
    const entry = this.#entries.get(key);
    if (entry && entry.expiresAt > Date.now()) return entry.value;
    const value = await load();
    this.#entries.delete(key);
    this.#entries.set(key, { value, expiresAt: Date.now() + this.#ttlMs });
    const [oldestKey] = this.#entries.keys();
    if (this.#entries.size > this.#maxSize) this.#entries.delete(oldestKey);
    return value;
  }
}
