// The search query as URL parameters: reading it, changing it, and navigating to a new one.

/** @import { RouteParams } from "../core/router.js" */

import { ProblemError } from "../api/errors.js";
import { loadQueryFile, saveQueryFile } from "../core/query-files.js";
import { buildViewUrl, getRoute, navigateTo, pushParams } from "../core/router.js";
import { hasKey } from "../core/utils.js";

/** @typedef {keyof typeof INPUT_PARAMS} SearchMode */
/**
 * Renders a mode's tool for the URL's parameters. `isFileReadable` resolves when the search has
 * finished, to whether the server could decode the query file.
 * @callback UpdateTool
 * @param {URLSearchParams} params
 * @param {AbortSignal} signal
 * @param {Promise<boolean>} [isFileReadable]
 * @returns {Promise<void> | void}
 */

// The URL parameters that hold each mode's input.
const INPUT_PARAMS = {
  image: ["id", "file"],
  sketch: ["file"],
  colors: ["color"],
  layout: ["arrangement"],
  concept: ["concept", "template"],
};
const MODES = /** @type {SearchMode[]} */ (Object.keys(INPUT_PARAMS));

/**
 * The key of a linked query file that this browser does not have.
 * @type {string | undefined}
 */
let missingFileKey;

/**
 * Returns the `mode` parameter, or else the first mode that has an input.
 * @param {URLSearchParams} params
 * @returns {SearchMode}
 */
export function getSearchMode(params) {
  const explicitMode = params.get("mode");
  if (hasKey(INPUT_PARAMS, explicitMode)) return explicitMode;
  return MODES.find((mode) => INPUT_PARAMS[mode].some((name) => params.has(name))) ?? "image";
}

/**
 * Returns whether the current mode has its input, such as an image or a color.
 * @param {URLSearchParams} params
 */
export function hasModeInput(params) {
  return INPUT_PARAMS[getSearchMode(params)].some((name) => params.has(name));
}

/**
 * Returns whether there is anything to search by: a mode's input, text, or relevant images.
 * @param {URLSearchParams} params
 */
export function hasQuery(params) {
  return hasModeInput(params) || params.has("text") || mergeRounds(params).like.length > 0;
}

/**
 * Changes the query, and discards the feedback, which applied to the previous one.
 * @param {RouteParams} changes
 */
export function updateQuery(changes) {
  pushParams({ round: null, like: null, unlike: null, ask: null, open: null, ...changes });
}

/**
 * Navigates to a new query. Within the search view it keeps the filters, and within the same mode
 * also the plan.
 * @param {SearchMode} mode
 * @param {RouteParams} queryParams
 */
export function startSearch(mode, queryParams = {}) {
  const { view, params } = getRoute();
  const preservedNames = [];
  if (view === "search") {
    preservedNames.push("where", "group_by");
    if (getSearchMode(params) === mode && !params.has("tool")) preservedNames.push("plan", "using");
  }
  const preserved = Object.fromEntries(preservedNames.map((name) => [name, params.getAll(name)]));
  navigateTo(
    buildViewUrl("search", { mode: mode === "image" ? null : mode, ...queryParams, ...preserved }),
  );
}

/**
 * Searches by a stored image.
 * @param {string} id
 * @param {RouteParams} [extraParams]
 */
export function searchById(id, extraParams) {
  startSearch("image", { id, ...extraParams });
}

/**
 * Searches by a file. If it replaces a missing one, the box, text and feedback are kept.
 * @param {File} file
 */
export function searchByFile(file) {
  const key = saveQueryFile(file);
  if (getRoute().params.get("file") === missingFileKey) pushParams({ file: key });
  else startSearch("image", { file: key });
}

/**
 * Returns a query file, or throws a `ProblemError` if this browser does not have it.
 * @param {string} key The `file` parameter.
 */
export async function requireQueryFile(key) {
  const file = await loadQueryFile(key);
  if (file) return file;
  missingFileKey = key;
  throw new ProblemError(
    "no-file",
    "An uploaded query stays in the browser that it was chosen in. Choose or drop the same image to repeat the search. To share a search, add the image to the library and search from there.",
  );
}

/**
 * Returns the numbers of a `box` parameter, with the separators that the API accepts in a string.
 * @param {string} text Such as "10,20,100,80".
 */
export function parseBox(text) {
  return text
    .split(/[\s,;()[\]]+/)
    .filter(Boolean)
    .map(Number);
}

/**
 * Returns the value of a `round` parameter.
 * @param {string[]} relevantIds
 * @param {string[]} irrelevantIds
 */
export function serializeRound(relevantIds, irrelevantIds) {
  return JSON.stringify([relevantIds, irrelevantIds]);
}

/**
 * Returns the relevant and irrelevant ids of all rounds. An image's latest judgment counts.
 * @param {URLSearchParams} params
 */
export function mergeRounds(params) {
  /** @type {Map<string, boolean>} */
  const relevanceById = new Map();
  for (const round of params.getAll("round")) {
    try {
      const [relevantIds, irrelevantIds] = JSON.parse(round);
      for (const id of relevantIds) relevanceById.set(String(id), true);
      for (const id of irrelevantIds) relevanceById.set(String(id), false);
    } catch {
      // Skip a malformed round, such as the last one of a truncated link.
    }
  }
  const ids = [...relevanceById.keys()];
  return {
    like: ids.filter((id) => relevanceById.get(id)),
    unlike: ids.filter((id) => !relevanceById.get(id)),
  };
}
