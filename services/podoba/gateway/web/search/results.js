// Fetches and renders the hits of a search.

/** @import { Hit, SearchResult } from "../api/types.js" */

import { renderClearFiltersButton } from "../components/filters.js";
import { renderNote } from "../components/notifications.js";
import {
  parseMissingDescriptors,
  renderAddDescriptorsButton,
  renderEmptyState,
} from "../components/states.js";
import { renderTile } from "../components/tile.js";
import { setViewerGallery } from "../components/viewer.js";
import { renderGrid } from "../components/virtual-grid.js";
import { TtlCache } from "../core/cache.js";
import { h } from "../core/dom.js";
import {
  capitalize,
  formatCount,
  formatDuration,
  formatPercent,
  formatSentence,
  getFileName,
  stripBackticks,
} from "../core/format.js";
import { getViewKey } from "../core/router.js";
import { hasDescriptor, session } from "../core/session.js";
import { renderJudgmentButtons } from "./feedback.js";
import { hasModeInput } from "./query.js";
import { sendSearch } from "./request.js";

const INITIAL_LIMIT = 60;
const MAX_LIMIT = 2000;
const LIMIT_GROWTH_FACTOR = 4;
const CAPTION_HEIGHT = 30;

/**
 * Makes Back instant, with the results as they were.
 * @type {TtlCache<HitList>}
 */
const resultCache = new TtlCache({ maxSize: 20, ttlMs: 120_000 });

/**
 * @param {URLSearchParams} params
 * @param {number} limit
 * @param {AbortSignal} signal
 */
function fetchResult(params, limit, signal) {
  return sendSearch(session.api, params, { limit, explain: true, ask: params.has("ask") }, signal);
}

/** A `PagedList` of hits. It loads more by repeating the search with a higher limit. */
export class HitList {
  #limit = INITIAL_LIMIT;
  #params;

  /**
   * @param {URLSearchParams} params
   * @param {SearchResult} result The first response.
   * @param {number} durationMs How long that took.
   */
  constructor(params, result, durationMs) {
    this.#params = params;
    this.result = result;
    this.durationMs = durationMs;
    this.items = result.hits;
    this.hasMore = result.hits.length === INITIAL_LIMIT && !params.has("ask");
  }

  /**
   * Appends the hits that a higher limit adds.
   * @param {AbortSignal} signal
   */
  async loadMore(signal) {
    const limit = Math.min(this.#limit * LIMIT_GROWTH_FACTOR, MAX_LIMIT);
    const { hits } = await fetchResult(this.#params, limit, signal);
    const loadedIds = new Set(this.items.map((hit) => hit.id));
    this.items.push(...hits.filter((hit) => !loadedIds.has(hit.id)));
    this.#limit = limit;
    this.hasMore = hits.length === limit && limit < MAX_LIMIT;
  }
}

/**
 * Runs the URL's query, or returns its cached hits.
 * @param {URLSearchParams} params
 * @param {AbortSignal} signal
 */
export function fetchHits(params, signal) {
  return resultCache.getOrLoad(getViewKey(), async () => {
    const startTime = performance.now();
    const result = await fetchResult(params, INITIAL_LIMIT, signal);
    return new HitList(params, result, performance.now() - startTime);
  });
}

/**
 * Returns the status line of a finished search.
 * @param {HitList} hitList
 * @param {URLSearchParams} params
 */
export function describeResults({ items, hasMore, result, durationMs }, params) {
  if (params.has("ask")) return "Marks on these would teach most";
  const subject = hasMore ? "The best results" : formatCount(items.length, "result");
  return `${subject} by ${result.plan}, in ${formatDuration(durationMs)}`;
}

/**
 * Returns the state for a search without hits, with the most likely remedy.
 * @param {URLSearchParams} params
 */
function renderNoResults(params) {
  if (params.has("where")) {
    return renderEmptyState(
      "filter",
      "No results",
      "No image matches both the search and the filters.",
      renderClearFiltersButton(),
    );
  }
  if (!hasModeInput(params) && !hasDescriptor("siglip2")) {
    return renderEmptyState(
      "search",
      "No results",
      "Words are looked up in names, captions and keywords. A model can also compare them with what each image shows.",
      renderAddDescriptorsButton(["text"], "Add the model"),
    );
  }
  return renderEmptyState(
    "search",
    "No results",
    "Try another plan or query, or add more images to the library.",
  );
}

/** @param {string} warning */
function renderWarning(warning) {
  const missing = parseMissingDescriptors(warning);
  return missing
    ? renderNote(missing.cause, renderAddDescriptorsButton(missing.names))
    : renderNote(capitalize(formatSentence(stripBackticks(warning))));
}

/**
 * @param {Hit} hit
 * @param {AbortSignal} signal
 */
function renderHitTile(hit, signal) {
  return renderTile(hit, signal, {
    caption: [
      h("span.name", getFileName(hit.source)),
      h("span.score", { title: "Score" }, formatPercent(hit.score)),
    ],
    badge: hit.weak && "Weak match",
    actions: renderJudgmentButtons(hit, signal),
  });
}

/**
 * Returns the warnings and the grid of a search, and makes its hits the viewer's gallery.
 * @param {HitList} hitList
 * @param {URLSearchParams} params
 * @param {AbortSignal} signal
 */
export function renderResults(hitList, params, signal) {
  setViewerGallery(hitList, signal);
  const warnings = hitList.result.warnings.map(renderWarning);
  if (!hitList.items.length) return [warnings, renderNoResults(params)];
  return [
    warnings,
    hitList.items.every((hit) => hit.weak) &&
      renderNote("Nothing fits well. These are only the nearest."),
    renderGrid({
      label: "Results",
      list: hitList,
      renderItem: renderHitTile,
      captionHeight: CAPTION_HEIGHT,
      prefetchRows: 0,
      signal,
    }),
  ];
}
