// Compares a duplicate with its group's keeper: side by side, or aligned on top of it.

/** @import { Member } from "../../api/types.js" */

import { renderPreview } from "../../components/images.js";
import { getContext2d, h } from "../../core/dom.js";
import { getFileName } from "../../core/format.js";
import { fetchPreview } from "../../core/image-loader.js";

/**
 * The keeper's and the member's images, and how to draw them on a canvas.
 * @typedef {object} Alignment
 * @property {ImageBitmap} keeperBitmap
 * @property {ImageBitmap} memberBitmap
 * @property {number} width The canvas width, which the keeper fills.
 * @property {number} height
 * @property {DOMMatrix} memberTransform Maps the unit square of the member to canvas pixels.
 */

const IDENTITY_FRAME = [1, 0, 0, 0, 1, 0];
const MAX_DIFFERENCE_SIZE = 600;
// The opacity of the part of the keeper that the member does not cover.
const FLICKER_CONTEXT_OPACITY = 0.25;
const DIFFERENCE_CONTEXT_OPACITY = 0.06;

/**
 * Returns the two images side by side.
 * @param {Member} keeper
 * @param {Member} member
 * @param {AbortSignal} signal
 */
export function renderSideBySide(keeper, member, signal) {
  /** @type {(image: Member, caption: string) => HTMLElement} */
  const renderFigure = ({ id, source }, caption) =>
    h("figure", renderPreview(id, signal, getFileName(source)), h("figcaption.badge", caption));
  return h(
    "div.comparison.sides",
    renderFigure(keeper, "Keeper"),
    renderFigure(member, getFileName(member.source)),
  );
}

/**
 * Returns the canvas size and the member's transform.
 * @param {ImageBitmap} keeperBitmap
 * @param {ImageBitmap} memberBitmap
 * @param {number[]} frame A row-major 2 × 3 matrix from the member's to the keeper's unit square.
 * @param {"flicker" | "difference"} mode
 * @returns {Alignment}
 */
function computeAlignment(keeperBitmap, memberBitmap, [a, b, c, d, e, f], mode) {
  const coveredKeeperPixels = Math.abs(a * e - b * d) * keeperBitmap.width * keeperBitmap.height;
  const memberResolution = Math.sqrt(
    (memberBitmap.width * memberBitmap.height) / coveredKeeperPixels,
  );
  const maxScale = MAX_DIFFERENCE_SIZE / Math.max(keeperBitmap.width, keeperBitmap.height);
  // Above the lower of the two resolutions, resampling alone would make every edge differ.
  const scale = mode === "flicker" ? 1 : Math.min(1, memberResolution, maxScale);
  const width = Math.ceil(keeperBitmap.width * scale);
  const height = Math.ceil(keeperBitmap.height * scale);
  const memberTransform = new DOMMatrix([
    a * width,
    d * height,
    b * width,
    e * height,
    c * width,
    f * height,
  ]);
  return { keeperBitmap, memberBitmap, width, height, memberTransform };
}

/**
 * Returns the context of a new canvas.
 * @param {Alignment} alignment
 */
function createLayer({ width, height }) {
  const context = getContext2d(h("canvas", { width, height }));
  context.imageSmoothingQuality = "high";
  return context;
}

/**
 * Draws the keeper, and leaves the context clipped to the part that the member covers.
 * @param {CanvasRenderingContext2D} context
 * @param {Alignment} alignment
 * @param {number} contextOpacity The opacity outside that part.
 */
function drawKeeper(context, { keeperBitmap, width, height, memberTransform }, contextOpacity) {
  const overlap = new Path2D();
  overlap.addPath(new Path2D("M0 0H1V1H0z"), memberTransform);
  context.globalAlpha = contextOpacity;
  context.drawImage(keeperBitmap, 0, 0, width, height);
  context.globalAlpha = 1;
  context.clip(overlap);
  context.drawImage(keeperBitmap, 0, 0, width, height);
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Alignment} alignment
 */
function drawMember(context, { memberBitmap, memberTransform }) {
  context.setTransform(memberTransform);
  context.drawImage(memberBitmap, 0, 0, 1, 1);
  context.resetTransform();
}

/** @param {Alignment} alignment */
function renderFlickerLayers(alignment) {
  const keeperLayer = createLayer(alignment);
  const memberLayer = createLayer(alignment);
  drawKeeper(keeperLayer, alignment, FLICKER_CONTEXT_OPACITY);
  drawMember(memberLayer, alignment);
  return [keeperLayer.canvas, h("div.blink", memberLayer.canvas)];
}

/** @param {Alignment} alignment */
function renderDifferenceLayer(alignment) {
  const layer = createLayer(alignment);
  drawKeeper(layer, alignment, DIFFERENCE_CONTEXT_OPACITY);
  layer.globalCompositeOperation = "difference";
  drawMember(layer, alignment);
  return layer.canvas;
}

/**
 * Returns the member aligned on the keeper. Both modes compare only the part that the two share.
 * @param {Member} keeper
 * @param {Member} member
 * @param {"flicker" | "difference"} mode
 * @param {AbortSignal} signal
 */
export async function loadAlignedComparison(keeper, member, mode, signal) {
  const [keeperBitmap, memberBitmap] = await Promise.all(
    [keeper, member].map(async ({ id }) => createImageBitmap(await fetchPreview(id, signal))),
  );
  const frame = member.relation?.frame ?? IDENTITY_FRAME;
  const alignment = computeAlignment(keeperBitmap, memberBitmap, frame, mode);
  const layers =
    mode === "flicker" ? renderFlickerLayers(alignment) : renderDifferenceLayer(alignment);
  keeperBitmap.close();
  memberBitmap.close();
  const fileName = getFileName(member.source);
  const description =
    mode === "flicker"
      ? `The keeper and ${fileName} in turn, aligned`
      : `What differs in ${fileName} is bright`;
  const style = { "--aspect-ratio": alignment.width / alignment.height };
  const stage = h(`div.stage.${mode}`, { role: "img", "aria-label": description, style }, layers);
  return h(
    "div.comparison.image-viewport",
    stage,
    h("span.badge", { "aria-hidden": true }, description),
  );
}
