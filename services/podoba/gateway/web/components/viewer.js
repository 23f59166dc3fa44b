// The full-screen image viewer. It shows the image of the URL's `open` parameter over any view.

/** @import { ImageRef, SearchResult } from "../api/types.js" */
/** @import { PagedList } from "../core/image-list.js" */

import { h, isShortcutEvent, replaceContent } from "../core/dom.js";
import { emit } from "../core/events.js";
import { getFileName } from "../core/format.js";
import { getRoute, removeParam, replaceParams } from "../core/router.js";
import { session } from "../core/session.js";
import { renderExplanation } from "../search/explanation.js";
import { renderJudgmentButtons } from "../search/feedback.js";
import { searchById } from "../search/query.js";
import { normalizeBox, positionBox } from "./boxes.js";
import { createActionHandler, renderButton, renderIconButton } from "./controls.js";
import {
  renderFileSection,
  renderLabelsSection,
  renderMetadataSection,
  renderPaletteSection,
  renderQualitiesSection,
  renderRegionsSection,
  renderSection,
} from "./image-details.js";
import { renderPreview } from "./images.js";
import { loadInto } from "./states.js";

/**
 * The images to step through. For a search, `result.hits` is the same array as `items`.
 * @typedef {PagedList<ImageRef> & {result?: SearchResult}} Gallery
 */

/** @type {Gallery} */
const EMPTY_GALLERY = { items: [] };

let gallery = EMPTY_GALLERY;
/** @type {{id: string, gallery: Gallery, controller: AbortController} | null} */
let openImage = null;
let wereLabelsEdited = false;

const titleHeading = h("h2");
const positionText = h("span.muted");
const imageViewport = h("div.image-viewport");
const detailsPanel = h("div.details", { tabindex: 0, role: "region", "aria-label": "Details" });
const previousButton = renderIconButton("left", "Previous image", () => openAdjacentImage(-1));
const nextButton = renderIconButton("right", "Next image", () => openAdjacentImage(1));
const dialog = h(
  "dialog.viewer",
  { oncancel: handleCancel, onkeydown: handleKeyDown },
  h(
    "div.viewer-bar",
    renderIconButton("close", "Close", closeViewer),
    titleHeading,
    positionText,
    previousButton,
    nextButton,
  ),
  imageViewport,
  detailsPanel,
);

/** Removes `open` from the URL, which in turn closes the dialog. */
function closeViewer() {
  if (getRoute().params.has("open")) removeParam("open");
}

/** @param {Event} event */
function handleCancel(event) {
  event.preventDefault();
  closeViewer();
}

/** @param {KeyboardEvent} event */
function handleKeyDown(event) {
  const offset = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (offset && isShortcutEvent(event)) createActionHandler(() => openAdjacentImage(offset))();
}

/** @param {string} id */
function findGalleryIndex(id) {
  return gallery.items.findIndex((image) => image.id === id);
}

/**
 * Opens the previous or the next image of the gallery, and loads another page if that is needed.
 * @param {number} offset -1 or 1.
 */
async function openAdjacentImage(offset) {
  if (!openImage) return;
  const index = findGalleryIndex(openImage.id);
  if (index + offset === gallery.items.length && gallery.hasMore) {
    await gallery.loadMore?.(openImage.controller.signal);
  }
  const image = gallery.items[index + offset];
  if (index >= 0 && image) replaceParams({ open: image.id });
}

/**
 * Updates the position text and the Previous and Next buttons.
 * @param {string} id
 */
function updateNavigation(id) {
  const { items, hasMore } = gallery;
  const index = findGalleryIndex(id);
  positionText.textContent =
    index < 0 ? "" : `${index + 1} of ${items.length}${hasMore ? "+" : ""}`;
  previousButton.ariaDisabled = String(index <= 0);
  nextButton.ariaDisabled = String(index < 0 || (index === items.length - 1 && !hasMore));
}

/**
 * Sets the dialog's title and image.
 * @param {string} title
 * @param {HTMLElement} [stage]
 */
function setViewerContent(title, stage) {
  titleHeading.textContent = title;
  dialog.ariaLabel = title;
  replaceContent(imageViewport, stage);
}

/**
 * Returns the container of the large image.
 * @param {HTMLImageElement} preview
 * @param {{width: number, height: number}} size The original's size in pixels.
 * @param {number[] | null} [matchedBox] The part that matched the query, in pixels.
 */
function renderStage(preview, size, matchedBox) {
  const style = {
    "--aspect-ratio": size.width / size.height,
    "--max-width": `${Math.max(2 * size.width, 640)}px`,
  };
  const outline =
    matchedBox &&
    positionBox(h("div.box.matched", h("span.box-label", "Match")), normalizeBox(matchedBox, size));
  return h("div.stage", { style }, preview, outline);
}

/**
 * Loads and shows an image, and returns the content of the details panel.
 * @param {string} id
 * @param {AbortSignal} signal
 */
async function loadImage(id, signal) {
  const index = findGalleryIndex(id);
  const { result } = gallery;
  const hit = result?.hits[index];
  const preview = renderPreview(id, signal, "");
  const image = await session.api.get("/images/{id}", { path: { id }, signal }).catch((error) => {
    if (!signal.aborted) setViewerContent("Image");
    throw error;
  });
  // An image that has not been decoded has no size.
  const size = { width: image.width ?? 1, height: image.height ?? 1 };
  const stage = renderStage(preview, size, hit?.box);
  preview.alt = getFileName(image.source);
  setViewerContent(preview.alt, stage);
  return [
    h(
      "div.stack",
      h(
        "div.two-columns",
        renderButton("More like this", () => searchById(id), {
          icon: "similar",
          variant: "primary",
        }),
        renderButton("Search a part", () => searchById(id, { tool: "box" }), { icon: "crop" }),
      ),
      hit && h("div.two-columns", renderJudgmentButtons(hit, signal, { withText: true })),
    ),
    hit && renderSection("Why this result", renderExplanation(hit, index + 1, result)),
    renderLabelsSection(image, () => {
      wereLabelsEdited = true;
    }),
    renderPaletteSection(image),
    renderRegionsSection(id, stage, signal),
    renderFileSection(image),
    renderMetadataSection(image),
    renderQualitiesSection(image),
  ];
}

function showDialog() {
  setViewerContent("Image");
  replaceContent(detailsPanel, h("div.skeleton.query"));
  document.body.append(dialog);
  dialog.showModal();
}

/** Removes the dialog, and reloads the Labels view if labels were edited in it. */
function hideDialog() {
  dialog.close();
  dialog.remove();
  if (wereLabelsEdited && getRoute().view === "labels") emit("reload");
  wereLabelsEdited = false;
}

/** Opens, updates or closes the viewer to match the URL. */
export function syncViewer() {
  const id = session.status && getRoute().params.get("open");
  const isInSync = openImage ? id === openImage.id && gallery === openImage.gallery : !id;
  if (isInSync) return;
  openImage?.controller.abort();
  if (!id) {
    openImage = null;
    hideDialog();
    return;
  }
  openImage = { id, gallery, controller: new AbortController() };
  const { signal } = openImage.controller;
  updateNavigation(id);
  if (!dialog.open) showDialog();
  loadInto(detailsPanel, signal, () => loadImage(id, signal), null);
}

/**
 * Sets the images that the viewer steps through, until `signal` aborts.
 * @param {Gallery} newGallery
 * @param {AbortSignal} signal
 */
export function setViewerGallery(newGallery, signal) {
  if (signal.aborted) return;
  gallery = newGallery;
  signal.addEventListener("abort", () => {
    gallery = EMPTY_GALLERY;
  });
  syncViewer();
}
