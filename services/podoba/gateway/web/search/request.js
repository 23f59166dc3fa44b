// Converts the URL's query to API requests.

/** @import { CollectionClient, CollectionRequest } from "../api/types.js" */

import { getSearchMode, hasModeInput, mergeRounds, parseBox, requireQueryFile } from "./query.js";

/** @typedef {CollectionRequest<"post", "/search">["json"]} SearchJson */
/** @typedef {CollectionRequest<"post", "/search/upload">["form"]} SearchForm */
/** @typedef {Pick<SearchJson, "limit" | "explain" | "ask">} SearchOptions */

/**
 * Returns the fields that the JSON body and the multipart form have in common.
 * @param {URLSearchParams} params
 */
function buildCommonFields(params) {
  /** @param {string} name */
  const getParam = (name) => params.get(name) || undefined;
  const { like, unlike } = mergeRounds(params);
  return /** @satisfies {SearchJson & SearchForm} */ ({
    id: getParam("id"),
    text: getParam("text"),
    regions: getParam("regions"),
    color: getParam("color"),
    arrangement: getParam("arrangement"),
    concept: getParam("concept"),
    template: getParam("template"),
    group_by: getParam("group_by"),
    plan: hasModeInput(params) ? getParam("plan") : undefined,
    using: hasModeInput(params) ? getParam("using") : undefined,
    like,
    unlike,
    where: params.getAll("where"),
  });
}

/**
 * Returns the request body: a multipart form if the query has a file, and otherwise JSON.
 * @param {URLSearchParams} params
 * @param {SearchOptions} options
 * @returns {Promise<{json: SearchJson} | {form: SearchForm}>}
 */
async function buildSearchBody(params, options) {
  const fields = { ...buildCommonFields(params), ...options };
  const fileKey = params.get("file");
  const box = params.get("box");
  if (fileKey !== null) {
    const file = await requireQueryFile(fileKey);
    return { form: { ...fields, box, sketch: getSearchMode(params) === "sketch", file } };
  }
  // The server reports a box that does not have four numbers.
  return {
    json: { ...fields, box: box ? /** @type {SearchJson["box"]} */ (parseBox(box)) : undefined },
  };
}

/**
 * Runs the URL's query, and returns the result.
 * @param {CollectionClient} api
 * @param {URLSearchParams} params
 * @param {SearchOptions} options
 * @param {AbortSignal} signal
 */
export async function sendSearch(api, params, options, signal) {
  const body = await buildSearchBody(params, options);
  return "form" in body
    ? api.post("/search/upload", { form: body.form, signal })
    : api.post("/search", { json: body.json, signal });
}

/**
 * Starts a server-side feedback session for the URL's query, and returns its id.
 * @param {CollectionClient} api
 * @param {URLSearchParams} params
 */
export async function createFeedbackSession(api, params) {
  const body = await buildSearchBody(params, { limit: 1 });
  const response =
    "form" in body ? await api.post("/sessions/upload", body) : await api.post("/sessions", body);
  return response.session;
}
