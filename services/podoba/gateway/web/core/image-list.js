// Cursor-based listing of the stored images that match a filter.

/** @import { CollectionClient, LabeledImage } from "../api/types.js" */

import { TtlCache } from "./cache.js";
import { session } from "./session.js";

/**
 * A list that may load further items on demand.
 * @template T
 * @typedef {object} PagedList
 * @property {T[]} items The items loaded so far.
 * @property {boolean} [hasMore]
 * @property {(signal: AbortSignal) => Promise<void>} [loadMore] Appends to `items`.
 */

const FIRST_PAGE_SIZE = 120;
const PAGE_SIZE = 500;

/**
 * Lets Back restore the pages that the user had scrolled through.
 * @type {TtlCache<ImageList>}
 */
const listCache = new TtlCache({ maxSize: 4, ttlMs: 600_000 });

/** A `PagedList` of the indexed images that match a filter. */
class ImageList {
  /** @type {LabeledImage[]} */
  items = [];
  /** @type {string[]} */
  warnings = [];
  hasMore = true;
  /** @type {string | null | undefined} */
  #cursor = null;
  #api;
  #conditions;

  /**
   * @param {CollectionClient} api
   * @param {string[]} conditions
   */
  constructor(api, conditions) {
    this.#api = api;
    this.#conditions = conditions;
  }

  /**
   * Appends the next page to `items`.
   * @param {AbortSignal} signal
   */
  async loadMore(signal) {
    const cursor = this.#cursor;
    const limit = cursor ? PAGE_SIZE : FIRST_PAGE_SIZE;
    const page = await this.#api.post("/list", {
      json: { where: ["state=ready", ...this.#conditions], cursor, limit },
      signal,
    });
    // A concurrent call has already appended this page.
    if (cursor !== this.#cursor || !this.hasMore) return;
    for (const { id, source, labels, predicted } of page.images) {
      this.items.push({ id, source, labels, predicted });
    }
    this.warnings.push(...page.warnings);
    this.#cursor = page.cursor;
    this.hasMore = Boolean(page.cursor);
  }
}

/**
 * Returns the images that match all `conditions`, with the first page loaded.
 * @param {string[]} conditions
 * @param {AbortSignal} signal
 */
export function fetchImageList(conditions, signal) {
  const { api } = session;
  return listCache.getOrLoad(JSON.stringify([api.name, conditions]), async () => {
    const list = new ImageList(api, conditions);
    await list.loadMore(signal);
    return list;
  });
}
