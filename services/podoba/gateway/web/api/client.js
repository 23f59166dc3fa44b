// The HTTP client. No other module calls `fetch`.

/** @import { CollectionClient, FormFields, GenericRequestOptions } from "./types.js" */
/** @import { HttpMethod, Problem, RequestFunction } from "./types.js" */

import { emit } from "../core/events.js";
import { sleep } from "../core/utils.js";
import { getApiKey } from "./api-key.js";
import { ProblemError } from "./errors.js";

const DEFAULT_MAX_RETRIES = 5;

/**
 * Appends `fields` to a form or a query string, and returns that. An array becomes one field per
 * item. Null, undefined and empty strings are omitted.
 * @template {FormData | URLSearchParams} T
 * @param {T} target
 * @param {FormFields} fields
 */
export function appendFields(target, fields) {
  for (const [name, values] of Object.entries(fields)) {
    for (const value of [values].flat()) {
      if (value === undefined || value === null || value === "") continue;
      if (value instanceof Blob && target instanceof FormData) target.append(name, value);
      else target.append(name, String(value));
    }
  }
  return target;
}

/**
 * Returns the URL of an operation. It is relative, so that a proxy may add a prefix.
 * @param {string} pathTemplate A path of the OpenAPI document.
 * @param {GenericRequestOptions} options
 */
function buildUrl(pathTemplate, { path = {}, query }) {
  const url = pathTemplate
    .slice(1)
    .replace(/\{(\w+)\}/g, (_, name) => encodeURIComponent(path[name]));
  return query ? `${url}?${appendFields(new URLSearchParams(), query)}` : url;
}

/**
 * Returns the error that a failed response describes.
 * @param {Response} response
 */
async function parseProblem(response) {
  /** @type {Partial<Problem>} */
  const body = await response.json().catch(() => ({}));
  if (response.status === 401) emit("unauthorized");
  return new ProblemError(
    body.code ?? "internal",
    body.detail ?? `The server answered ${response.status}.`,
  );
}

/**
 * Sends a request, retries it after status 429, and returns the parsed response body.
 * @param {HttpMethod} method
 * @param {string} url
 * @param {GenericRequestOptions} options
 * @returns {Promise<unknown>}
 */
async function fetchWithRetry(method, url, options) {
  const { json, form, signal, responseType, maxRetries = DEFAULT_MAX_RETRIES } = options;
  const apiKey = getApiKey();
  const headers = new Headers();
  if (apiKey) headers.set("Authorization", `Bearer ${apiKey}`);
  if (json) headers.set("Content-Type", "application/json");
  const body = form ? appendFields(new FormData(), form) : JSON.stringify(json);
  for (let attempt = 0; ; attempt++) {
    const response = await fetch(url, { method: method.toUpperCase(), headers, body, signal });
    if (response.status === 204) return null;
    if (response.ok) return responseType === "blob" ? response.blob() : response.json();
    if (response.status !== 429 || attempt >= maxRetries) throw await parseProblem(response);
    const delayMs = (Number(response.headers.get("Retry-After")) || 1) * 1000;
    await sleep(delayMs * (1 + Math.random() / 2));
  }
}

/**
 * Implements `sendRequest`, without the types of a specific operation.
 * @param {HttpMethod} method
 * @param {string} pathTemplate
 * @param {GenericRequestOptions} options
 */
async function sendGenericRequest(method, pathTemplate, options = {}) {
  const url = buildUrl(pathTemplate, options);
  try {
    const body = await fetchWithRetry(method, url, options);
    options.signal?.throwIfAborted();
    return body;
  } catch (error) {
    if (error instanceof ProblemError || options.signal?.aborted) throw error;
    throw new ProblemError(
      "unreachable",
      "Podoba does not answer. Check that it runs, and try again.",
    );
  }
}

/**
 * Sends a request and returns the response body: `sendRequest("get", "/v1/access")`.
 * Throws a `ProblemError`, or the abort reason of `options.signal`.
 */
export const sendRequest = /** @type {RequestFunction} */ (
  /** @type {unknown} */ (sendGenericRequest)
);

/**
 * Returns a client for one collection: `api.get("/images/{id}", { path: { id } })`.
 * Path parameters are escaped by the client.
 * @param {string} name
 */
export function createCollectionClient(name) {
  /**
   * @param {HttpMethod} method
   * @returns {(path: string, options?: GenericRequestOptions) => Promise<unknown>}
   */
  function bindMethod(method) {
    return (path, options = {}) =>
      sendGenericRequest(method, `/v1/collections/{collection}${path}`, {
        ...options,
        path: { ...options.path, collection: name },
      });
  }
  /** @type {unknown} Response bodies are trusted to match the OpenAPI document. */
  const client = {
    name,
    get: bindMethod("get"),
    post: bindMethod("post"),
    put: bindMethod("put"),
    patch: bindMethod("patch"),
    delete: bindMethod("delete"),
  };
  return /** @type {CollectionClient} */ (client);
}
