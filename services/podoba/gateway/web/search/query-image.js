// Loads the preview and the regions of the query image, which is a file or a stored image.

/** @import { Segmentation } from "../api/types.js" */

import { sendRequest } from "../api/client.js";
import { TtlCache } from "../core/cache.js";
import { fetchThumbnail, waitForQueuedThumbnails } from "../core/image-loader.js";
import { session } from "../core/session.js";
import { sleep } from "../core/utils.js";
import { requireQueryFile } from "./query.js";

/**
 * `key` is the URL parameter that `type` names: a query file's key or a stored image's id.
 * @typedef {{type: "file" | "id", key: string}} QueryImageRef
 */
/**
 * `width` and `height` are those of the upright original. `blob` may be smaller.
 * @typedef {{source: string, width: number, height: number, blob: Blob}} QueryImage
 */

const CACHE_LIMITS = { maxSize: 16, ttlMs: 600_000 };
// Gives the results grid time to queue its thumbnails, which should load first.
const PREVIEW_DELAY_MS = 20;

/** @type {TtlCache<QueryImage>} */
const imageCache = new TtlCache(CACHE_LIMITS);
/** @type {TtlCache<Segmentation>} */
const segmentationCache = new TtlCache(CACHE_LIMITS);

/**
 * Returns the reference to the URL's query image, or null if there is none.
 * @param {URLSearchParams} params
 * @returns {QueryImageRef | null}
 */
export function getQueryImageRef(params) {
  const type = params.has("file") ? "file" : "id";
  const key = params.get(type);
  return key ? { type, key } : null;
}

/** @param {QueryImageRef} ref */
function buildCacheKey({ type, key }) {
  return `${session.collectionName} ${type} ${key}`;
}

/**
 * Returns the server's rendering of a query file. A browser cannot display every format, and may
 * rotate the image differently.
 * @param {string} fileKey
 * @param {AbortSignal} signal
 */
async function fetchFilePreview(fileKey, signal) {
  const file = await requireQueryFile(fileKey);
  await sleep(PREVIEW_DELAY_MS);
  await waitForQueuedThumbnails(signal);
  const { jpeg, width, height } = await sendRequest("post", "/v1/preview", {
    form: { file },
    signal,
  });
  const bytes = Uint8Array.from(atob(jpeg), (character) => character.charCodeAt(0));
  return { source: file.name, width, height, blob: new Blob([bytes], { type: "image/jpeg" }) };
}

/**
 * @param {string} id
 * @param {AbortSignal} signal
 */
async function fetchStoredImage(id, signal) {
  const [{ source, width, height }, blob] = await Promise.all([
    session.api.get("/images/{id}", { path: { id }, signal }),
    fetchThumbnail(id, signal),
  ]);
  return { source, width: width ?? 0, height: height ?? 0, blob };
}

/**
 * Returns the query image for display.
 * @param {QueryImageRef} ref
 * @param {AbortSignal} signal
 */
export function fetchQueryImage(ref, signal) {
  const fetchImage = ref.type === "file" ? fetchFilePreview : fetchStoredImage;
  return imageCache.getOrLoad(buildCacheKey(ref), () => fetchImage(ref.key, signal));
}

/**
 * Returns the regions of the query image.
 * @param {QueryImageRef} ref
 * @param {AbortSignal} signal
 */
export function fetchQueryRegions(ref, signal) {
  return segmentationCache.getOrLoad(buildCacheKey(ref), async () =>
    ref.type === "file"
      ? sendRequest("post", "/v1/segment", {
          form: { file: await requireQueryFile(ref.key) },
          signal,
        })
      : session.api.get("/regions/{id}", { path: { id: ref.key }, signal }),
  );
}
