// Loads thumbnails and previews with `fetch`, because an <img> cannot send the API key.

import { TtlCache } from "./cache.js";
import { session } from "./session.js";

// One less than a browser's connection limit per host, so that a search never waits for images.
const MAX_CONCURRENT_REQUESTS = 5;
const CACHE_TTL_MS = 20_000;

/** @type {TtlCache<Blob>} */
const thumbnailCache = new TtlCache({ maxSize: 800, ttlMs: CACHE_TTL_MS });
/** @type {TtlCache<Blob>} */
const previewCache = new TtlCache({ maxSize: 12, ttlMs: CACHE_TTL_MS });
/** @type {Set<() => void>} */
const queue = new Set();
let activeRequestCount = 0;

/**
 * Resolves when a request may start, in FIFO order. The caller must then call `releaseSlot`.
 * @param {AbortSignal} signal Cancels the wait.
 * @returns {Promise<void>}
 */
function acquireSlot(signal) {
  return new Promise((resolve, reject) => {
    function cancelRequest() {
      if (queue.delete(startRequest)) reject(signal.reason);
    }
    function startRequest() {
      signal.removeEventListener("abort", cancelRequest);
      activeRequestCount++;
      resolve();
    }
    if (activeRequestCount < MAX_CONCURRENT_REQUESTS) {
      startRequest();
    } else {
      queue.add(startRequest);
      signal.addEventListener("abort", cancelRequest);
    }
  });
}

/** Ends a request, and starts the next one in the queue. */
function releaseSlot() {
  activeRequestCount--;
  const [startRequest] = queue;
  if (activeRequestCount < MAX_CONCURRENT_REQUESTS && queue.delete(startRequest)) startRequest();
}

/**
 * Resolves when every thumbnail request that is now queued has started.
 * @param {AbortSignal} signal
 */
export async function waitForQueuedThumbnails(signal) {
  await acquireSlot(signal);
  releaseSlot();
}

/**
 * Returns the thumbnail of an image in the current collection.
 * @param {string} id
 * @param {AbortSignal} signal
 */
export function fetchThumbnail(id, signal) {
  const { api } = session;
  return thumbnailCache.getOrLoad(`${api.name} ${id}`, async () => {
    signal.throwIfAborted();
    await acquireSlot(signal);
    return api
      .get("/thumbnails/{id}", { path: { id }, responseType: "blob", signal })
      .finally(releaseSlot);
  });
}

/**
 * Returns the large preview of an image. It bypasses the queue, since the user is waiting for it.
 * @param {string} id
 * @param {AbortSignal} signal
 */
export function fetchPreview(id, signal) {
  const { api } = session;
  return previewCache.getOrLoad(`${api.name} ${id}`, () => {
    signal.throwIfAborted();
    activeRequestCount++;
    return api
      .get("/previews/{id}", { path: { id }, responseType: "blob", signal })
      .finally(releaseSlot);
  });
}
