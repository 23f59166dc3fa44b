// Elements that display stored images.

import { h } from "../core/dom.js";
import { fetchPreview, fetchThumbnail } from "../core/image-loader.js";

/** @type {WeakMap<Element, () => void>} */
const lazyLoaders = new WeakMap();
const lazyLoadObserver = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) {
      if (!isIntersecting) continue;
      lazyLoadObserver.unobserve(target);
      lazyLoaders.get(target)?.();
    }
  },
  { rootMargin: "300px" },
);

/**
 * Displays `blob` in `image` through an object URL, which is revoked once it has loaded.
 * @param {HTMLImageElement} image
 * @param {Blob} blob
 */
export function setImageBlob(image, blob) {
  const previousUrl = image.src;
  const url = URL.createObjectURL(blob);
  image.onload = image.onerror = () => {
    URL.revokeObjectURL(url);
    image.classList.add("loaded");
  };
  image.src = url;
  // A source that is replaced before it has loaded fires neither event.
  URL.revokeObjectURL(previousUrl);
}

/** @param {string} alt */
function createImage(alt) {
  return h("img", { alt, decoding: "async", draggable: "false" });
}

/**
 * Loads a thumbnail into `image`, or marks its container as failed.
 * @param {HTMLImageElement} image
 * @param {string} id
 * @param {AbortSignal} signal
 */
function loadThumbnail(image, id, signal) {
  fetchThumbnail(id, signal).then(
    (blob) => setImageBlob(image, blob),
    () => {
      if (!signal.aborted) image.parentElement?.classList.add("failed");
    },
  );
}

/**
 * Returns a thumbnail that starts loading immediately.
 * @param {string} id
 * @param {AbortSignal} signal
 * @param {string} alt
 */
export function renderThumbnail(id, signal, alt) {
  const image = createImage(alt);
  loadThumbnail(image, id, signal);
  return h("span.picture", image);
}

/**
 * Returns a decorative thumbnail that loads when it nears the viewport, for non-virtual lists.
 * @param {string} id
 * @param {AbortSignal} signal
 */
export function renderLazyThumbnail(id, signal) {
  const image = createImage("");
  const container = h("span.picture", image);
  lazyLoaders.set(container, () => loadThumbnail(image, id, signal));
  lazyLoadObserver.observe(container);
  signal.addEventListener("abort", () => lazyLoadObserver.unobserve(container));
  return container;
}

/**
 * Returns an image that shows the thumbnail until the large preview has loaded.
 * @param {string} id
 * @param {AbortSignal} signal
 * @param {string} alt
 */
export function renderPreview(id, signal, alt) {
  const image = createImage(alt);
  let hasPreview = false;
  // If either request fails, the other one's image stays.
  Promise.allSettled([
    fetchThumbnail(id, signal).then((blob) => {
      if (!hasPreview) setImageBlob(image, blob);
    }),
    fetchPreview(id, signal).then((blob) => {
      hasPreview = true;
      setImageBlob(image, blob);
    }),
  ]);
  return image;
}
