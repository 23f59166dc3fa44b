// A zoomable scatter plot of images: a dot for each, and a thumbnail wherever there is space.

/** @import { MapPoint } from "../api/types.js" */
/** @import { Point } from "../core/drag.js" */

import { getContext2d, h } from "../core/dom.js";
import { ARROW_DIRECTIONS, trackDrag } from "../core/drag.js";
import { getFileName } from "../core/format.js";
import { fetchThumbnail } from "../core/image-loader.js";
import { pushParams } from "../core/router.js";
import { clamp } from "../core/utils.js";
import { renderIconButton } from "./controls.js";
import { announceMessage } from "./notifications.js";

/**
 * The center of an image's dot or thumbnail, in canvas pixels.
 * @typedef {{image: MapPoint, x: number, y: number}} Placement
 */

const MAX_ZOOM = 200;
const ZOOM_STEP = 1.5;
const PAN_STEP_PIXELS = 60;
const MAX_CLICK_DISTANCE_PIXELS = 4;
const DOT_HIT_RADIUS_PIXELS = 5;
const THUMBNAIL_DEBOUNCE_MS = 100;
const INITIAL_VIEWPORT = { x: 0.5, y: 0.5, zoom: 1 };
// A thumbnail takes the grid cell of its dot, or else the first free neighboring cell.
const CELL_OFFSETS = [
  [0, 0],
  [1, 0],
  [0, 1],
  [-1, 0],
  [0, -1],
  [1, 1],
  [-1, 1],
  [-1, -1],
  [1, -1],
];
const HELP_TEXT =
  "Drag or use the arrow keys to move, and scroll or press + and − to zoom. N goes to the next image, and Enter opens it. Clusters lists the same images.";

/**
 * Returns the CSS color of a cluster. Consecutive hues differ by the golden angle.
 * @param {number} clusterNumber
 */
export function getClusterColor(clusterNumber) {
  return `hsl(${(clusterNumber * 137.5 + 40) % 360} 62% 52%)`;
}

/**
 * Returns the central square of an image as a bitmap.
 * @param {Blob} blob
 * @param {number} size The side of the bitmap, in pixels.
 */
async function createSquareBitmap(blob, size) {
  const source = await createImageBitmap(blob);
  const cropSize = Math.min(source.width, source.height);
  const left = (source.width - cropSize) / 2;
  const top = (source.height - cropSize) / 2;
  const bitmap = await createImageBitmap(source, left, top, cropSize, cropSize, {
    resizeWidth: size,
    resizeHeight: size,
    resizeQuality: "medium",
  });
  source.close();
  return bitmap;
}

class ImageMap {
  canvas = h("canvas", {
    tabindex: 0,
    role: "application",
    "aria-label": `Map of the images. ${HELP_TEXT}`,
  });
  #context = getContext2d(this.canvas);
  /** @type {Map<string, ImageBitmap>} */
  #bitmaps = new Map();
  /** @type {Map<string, AbortController>} */
  #requests = new Map();
  /** @type {Placement[]} */
  #placements = [];
  /** @type {MapPoint | undefined} */
  #selectedImage;
  /** The center in map coordinates, from 0 to 1, and the zoom factor. */
  #viewport = { ...INITIAL_VIEWPORT };
  #width = 0;
  #height = 0;
  #thumbnailSize = 0;
  #isDrawScheduled = false;
  #debounceTimer = 0;
  #images;
  #keyboardOrder;
  #signal;

  /**
   * @param {MapPoint[]} images
   * @param {AbortSignal} signal Disposes of the map.
   */
  constructor(images, signal) {
    this.#images = images;
    this.#keyboardOrder = images.toSorted((a, b) => a.cluster - b.cluster || a.x - b.x);
    this.#signal = signal;
    const { canvas } = this;
    canvas.addEventListener("pointerdown", (event) => this.#handlePointerDown(event));
    canvas.addEventListener("pointermove", (event) => this.#handleHover(event));
    canvas.addEventListener("wheel", (event) => this.#handleWheel(event), { passive: false });
    canvas.addEventListener("keydown", (event) => this.#handleKeyDown(event));
    const observer = new ResizeObserver(([entry]) => this.#handleResize(entry.contentRect));
    observer.observe(canvas);
    signal.addEventListener("abort", () => observer.disconnect());
  }

  /**
   * Multiplies the zoom by `factor`. The canvas point (`x`, `y`) stays fixed.
   * @param {number} factor
   */
  zoomBy(factor, x = this.#width / 2, y = this.#height / 2) {
    const appliedFactor = clamp(this.#viewport.zoom * factor, 1, MAX_ZOOM) / this.#viewport.zoom;
    this.#viewport.zoom *= appliedFactor;
    this.#panBy(
      (x - this.#width / 2) * (1 - appliedFactor),
      (y - this.#height / 2) * (1 - appliedFactor),
    );
  }

  /** Shows the whole map. */
  resetViewport() {
    this.#viewport = { ...INITIAL_VIEWPORT };
    this.#scheduleDraw();
  }

  /**
   * Moves the content by (`dx`, `dy`) pixels.
   * @param {number} dx
   * @param {number} dy
   */
  #panBy(dx, dy) {
    const [scaleX, scaleY] = this.#getScale();
    this.#viewport.x = clamp(this.#viewport.x - dx / scaleX, 0, 1);
    this.#viewport.y = clamp(this.#viewport.y - dy / scaleY, 0, 1);
    this.#scheduleDraw();
  }

  /** Returns the horizontal and vertical number of pixels per map unit. */
  #getScale() {
    const margin = 4 * this.#thumbnailSize;
    const { zoom } = this.#viewport;
    return [(this.#width - margin) * zoom, (this.#height - margin) * zoom];
  }

  /**
   * Converts map coordinates to canvas pixels.
   * @param {{x: number, y: number}} point
   * @returns {Point}
   */
  #projectPoint({ x, y }) {
    const [scaleX, scaleY] = this.#getScale();
    return [
      this.#width / 2 + (x - this.#viewport.x) * scaleX,
      this.#height / 2 + (y - this.#viewport.y) * scaleY,
    ];
  }

  #scheduleDraw() {
    if (this.#isDrawScheduled) return;
    this.#isDrawScheduled = true;
    requestAnimationFrame(() => this.#draw());
  }

  #draw() {
    this.#isDrawScheduled = false;
    if (!this.#width) return;
    const dots = this.#getVisibleDots();
    this.#placements = this.#placeThumbnails(dots);
    this.#context.clearRect(0, 0, this.#width, this.#height);
    for (const dot of dots) this.#drawDot(dot);
    for (const placement of this.#placements.toReversed()) this.#drawThumbnail(placement);
    clearTimeout(this.#debounceTimer);
    this.#debounceTimer = setTimeout(() => this.#loadThumbnails(), THUMBNAIL_DEBOUNCE_MS);
  }

  /** Returns the positions of the images in or near the canvas, with the selected image first. */
  #getVisibleDots() {
    const selected = this.#selectedImage;
    const images = selected
      ? [selected, ...this.#images.filter((image) => image !== selected)]
      : this.#images;
    return images
      .map((image) => {
        const [x, y] = this.#projectPoint(image);
        return { image, x, y };
      })
      .filter(
        ({ x, y }) => Math.min(x, y, this.#width - x, this.#height - y) >= -3 * this.#thumbnailSize,
      );
  }

  /**
   * Returns a free grid cell for each dot that has one nearby. Earlier dots have priority.
   * @param {Placement[]} dots
   */
  #placeThumbnails(dots) {
    // The grid moves with the map, so that panning does not rearrange the thumbnails.
    const [left, top] = this.#projectPoint({ x: 0, y: 0 });
    const cellSize = this.#thumbnailSize + 5;
    /** @type {Map<string, Placement>} */
    const placementsByCell = new Map();
    for (const { image, x, y } of dots) {
      for (const [columnOffset, rowOffset] of CELL_OFFSETS) {
        const column = Math.round((x - left) / cellSize) + columnOffset;
        const row = Math.round((y - top) / cellSize) + rowOffset;
        const cellKey = `${column} ${row}`;
        if (placementsByCell.has(cellKey)) continue;
        placementsByCell.set(cellKey, {
          image,
          x: left + column * cellSize,
          y: top + row * cellSize,
        });
        break;
      }
    }
    return [...placementsByCell.values()];
  }

  /** @param {Placement} dot */
  #drawDot({ image, x, y }) {
    const context = this.#context;
    context.fillStyle = getClusterColor(image.cluster);
    context.beginPath();
    context.arc(x, y, 3, 0, 2 * Math.PI);
    context.fill();
  }

  /**
   * Draws a thumbnail with a border in its cluster's color, if its bitmap has loaded.
   * @param {Placement} placement
   */
  #drawThumbnail({ image, x, y }) {
    const bitmap = this.#bitmaps.get(image.id);
    if (!bitmap) return;
    const context = this.#context;
    const isSelected = image === this.#selectedImage;
    const size = this.#thumbnailSize * (isSelected ? 1.4 : 1);
    const outline = new Path2D();
    outline.roundRect(x - size / 2, y - size / 2, size, size, 7);
    context.save();
    context.clip(outline);
    context.drawImage(bitmap, x - size / 2, y - size / 2, size, size);
    context.restore();
    context.strokeStyle = getClusterColor(image.cluster);
    context.lineWidth = isSelected ? 4 : 2;
    context.stroke(outline);
  }

  /** Requests the thumbnails of the placed images, and cancels all other requests. */
  #loadThumbnails() {
    const placedIds = new Set(this.#placements.map(({ image }) => image.id));
    for (const [id, controller] of this.#requests) {
      if (placedIds.has(id)) continue;
      controller.abort();
      this.#requests.delete(id);
    }
    for (const id of placedIds) {
      if (this.#bitmaps.has(id) || this.#requests.has(id)) continue;
      const controller = new AbortController();
      this.#requests.set(id, controller);
      fetchThumbnail(id, AbortSignal.any([this.#signal, controller.signal]))
        .then((blob) => createSquareBitmap(blob, Math.ceil(this.#thumbnailSize * devicePixelRatio)))
        .then(
          (bitmap) => {
            this.#bitmaps.set(id, bitmap);
            this.#scheduleDraw();
          },
          () => {}, // Without a thumbnail, the image remains a dot.
        );
    }
  }

  /**
   * Returns the image whose thumbnail, or else whose dot, is under the pointer.
   * @param {PointerEvent} event
   */
  #findImageAt({ offsetX, offsetY }) {
    /** @type {(point: Point, radius: number) => boolean} */
    const isNear = ([x, y], radius) =>
      Math.max(Math.abs(x - offsetX), Math.abs(y - offsetY)) <= radius;
    return (
      this.#placements.find(({ x, y }) => isNear([x, y], this.#thumbnailSize / 2))?.image ??
      this.#images.find((image) => isNear(this.#projectPoint(image), DOT_HIT_RADIUS_PIXELS))
    );
  }

  /**
   * Selects the next or the previous image, and centers it if the map is zoomed in.
   * @param {1 | -1} offset
   */
  #moveSelection(offset) {
    const images = this.#keyboardOrder;
    const index = images.findIndex((image) => image === this.#selectedImage);
    const selected = images.at((index + offset) % images.length);
    if (!selected) return;
    this.#selectedImage = selected;
    if (this.#viewport.zoom > 1) Object.assign(this.#viewport, { x: selected.x, y: selected.y });
    announceMessage(`${getFileName(selected.source)}, cluster ${selected.cluster}`);
    this.#scheduleDraw();
  }

  /**
   * Pans during a drag, and opens the image under the pointer after a click.
   * @param {PointerEvent} event
   */
  #handlePointerDown(event) {
    if (event.button || !event.isPrimary) return;
    const image = this.#findImageAt(event);
    /** @type {Point | undefined} */
    let lastPosition;
    let distance = 0;
    trackDrag(
      this.canvas,
      event,
      (position) => {
        const [lastX, lastY] = lastPosition ?? position;
        const dx = (position[0] - lastX) * this.#width;
        const dy = (position[1] - lastY) * this.#height;
        lastPosition = position;
        distance += Math.hypot(dx, dy);
        this.#panBy(dx, dy);
      },
      () => {
        if (image && distance < MAX_CLICK_DISTANCE_PIXELS) pushParams({ open: image.id });
      },
    );
  }

  /** @param {PointerEvent} event */
  #handleHover(event) {
    const image = event.buttons ? undefined : this.#findImageAt(event);
    this.canvas.title = image ? getFileName(image.source) : "";
    this.canvas.classList.toggle("clickable", Boolean(image));
  }

  /** @param {WheelEvent} event */
  #handleWheel(event) {
    event.preventDefault();
    this.zoomBy(Math.exp(-event.deltaY / 400), event.offsetX, event.offsetY);
  }

  /** @param {KeyboardEvent} event */
  #handleKeyDown(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const { key } = event;
    const direction = ARROW_DIRECTIONS[key];
    if (direction) this.#panBy(-direction[0] * PAN_STEP_PIXELS, -direction[1] * PAN_STEP_PIXELS);
    else if (key === "+" || key === "=") this.zoomBy(ZOOM_STEP);
    else if (key === "-") this.zoomBy(1 / ZOOM_STEP);
    else if (key === "n" || key === "N") this.#moveSelection(event.shiftKey ? -1 : 1);
    else if (key === "Enter" && this.#selectedImage) pushParams({ open: this.#selectedImage.id });
    else return;
    event.preventDefault();
  }

  /** @param {DOMRectReadOnly} size */
  #handleResize({ width, height }) {
    this.#width = width;
    this.#height = height;
    this.#thumbnailSize = width < 600 ? 34 : 56;
    this.canvas.width = width * devicePixelRatio;
    this.canvas.height = height * devicePixelRatio;
    this.#context.scale(devicePixelRatio, devicePixelRatio);
    this.#draw();
  }
}

/**
 * Returns the map with its zoom buttons and help text.
 * @param {MapPoint[]} images
 * @param {AbortSignal} signal Disposes of the map.
 */
export function renderImageMap(images, signal) {
  const map = new ImageMap(images, signal);
  const zoomControls = h(
    "div.zoom.card",
    renderIconButton("plus", "Zoom in", () => map.zoomBy(ZOOM_STEP)),
    renderIconButton("minus", "Zoom out", () => map.zoomBy(1 / ZOOM_STEP)),
    renderIconButton("fit", "Show the whole map", () => map.resetViewport()),
  );
  return [h("div.map.card", map.canvas, zoomControls), h("p.hint", HELP_TEXT)];
}
