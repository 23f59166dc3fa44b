// The tool for a search by a drawing of lines or areas of color.

/** @import { Point } from "../core/drag.js" */
/** @import { UpdateTool } from "./query.js" */

import { renderButton, renderIconButton, renderSegmentedControl } from "../components/controls.js";
import { showErrorToast } from "../components/notifications.js";
import { getContext2d, h, replaceContent } from "../core/dom.js";
import { trackDrag } from "../core/drag.js";
import { ACCEPTED_IMAGE_TYPES, pickFiles } from "../core/files.js";
import { loadQueryFile, saveQueryFile } from "../core/query-files.js";
import { updateQuery } from "./query.js";
import { renderSwatches, toCssColor } from "./swatches.js";

/** @typedef {{width: number, color: string}} Brush */

const CANVAS_WIDTH = 640;
const CANVAS_HEIGHT = 480;
// The values are line widths in pixels.
const BRUSH_OPTIONS = [
  { value: 5, label: "Pen" },
  { value: 36, label: "Brush" },
  { value: 110, label: "Roller" },
];

/** A canvas that the user draws on. */
class SketchPad {
  canvas = h("canvas.sketch-canvas", {
    width: CANVAS_WIDTH,
    height: CANVAS_HEIGHT,
    role: "img",
    "aria-label": "The sketch",
  });
  /** @type {Brush} */
  brush = { width: BRUSH_OPTIONS[0].value, color: "black" };
  #context = getContext2d(this.canvas);
  /** @type {ImageBitmap | null} */
  #background = null;
  /** @type {(Brush & {points: Point[]})[]} */
  #strokes = [];

  constructor() {
    this.canvas.addEventListener("pointerdown", (event) => this.#startStroke(event));
    this.#draw();
  }

  get isEmpty() {
    return !this.#strokes.length && !this.#background;
  }

  /**
   * Removes all strokes.
   * @param {ImageBitmap | null} background A sketch from the URL, to draw under new strokes.
   */
  reset(background = null) {
    this.#background = background;
    this.#strokes = [];
    this.#draw();
  }

  undoStroke() {
    this.#strokes.pop();
    this.#draw();
  }

  /** Returns the drawing as a PNG file. */
  async exportFile() {
    /** @type {Blob | null} */
    const blob = await new Promise((resolve) => this.canvas.toBlob(resolve));
    if (!blob) throw new Error("the sketch could not be encoded as PNG");
    return new File([blob], "The sketch", { type: blob.type });
  }

  /** @param {PointerEvent} event */
  #startStroke(event) {
    if (event.button) return;
    /** @type {Point[]} */
    const points = [];
    this.#strokes.push({ ...this.brush, points });
    trackDrag(this.canvas, event, (point) => {
      points.push(point);
      this.#draw();
    });
  }

  #draw() {
    const context = this.#context;
    const background = this.#background;
    context.fillStyle = "white";
    context.fillRect(0, 0, CANVAS_WIDTH, CANVAS_HEIGHT);
    if (background) {
      const scale = Math.min(CANVAS_WIDTH / background.width, CANVAS_HEIGHT / background.height);
      const width = background.width * scale;
      const height = background.height * scale;
      context.drawImage(
        background,
        (CANVAS_WIDTH - width) / 2,
        (CANVAS_HEIGHT - height) / 2,
        width,
        height,
      );
    }
    context.lineCap = "round";
    context.lineJoin = "round";
    for (const { width, color, points } of this.#strokes) {
      context.lineWidth = width;
      context.strokeStyle = toCssColor(color);
      context.beginPath();
      // The offset gives a stroke of one point a length, so that it is drawn as a dot.
      context.moveTo(points[0][0] * CANVAS_WIDTH + 0.01, points[0][1] * CANVAS_HEIGHT);
      for (const [x, y] of points) context.lineTo(x * CANVAS_WIDTH, y * CANVAS_HEIGHT);
      context.stroke();
    }
  }
}

/**
 * Returns the controls that set the pad's brush.
 * @param {SketchPad} pad
 */
function renderBrushControls(pad) {
  const container = h("div.stack");

  /** @param {Partial<Brush>} changes */
  function updateBrush(changes) {
    pad.brush = { ...pad.brush, ...changes };
    replaceContent(
      container,
      renderSegmentedControl("Brush", BRUSH_OPTIONS, pad.brush.width, (width) =>
        updateBrush({ width }),
      ),
      renderSwatches("Ink", [pad.brush.color], (color) => updateBrush({ color })),
    );
  }

  updateBrush({});
  return container;
}

async function pickSketchFile() {
  const [file] = await pickFiles({ accept: ACCEPTED_IMAGE_TYPES });
  if (file) updateQuery({ file: saveQueryFile(file) });
}

/**
 * Mounts the sketch tool in `root`.
 * @param {HTMLElement} root
 * @returns {UpdateTool}
 */
export function mountSketchTool(root) {
  const pad = new SketchPad();
  /** @type {string | null} */
  let displayedFileKey = null;

  async function searchBySketch() {
    if (pad.isEmpty) {
      showErrorToast("Draw something first.");
      return;
    }
    displayedFileKey = saveQueryFile(await pad.exportFile());
    updateQuery({ file: displayedFileKey });
  }

  const editButtons = h(
    "div.row.tight",
    renderIconButton("undo", "Undo the last stroke", () => pad.undoStroke()),
    renderIconButton("trash", "Clear the sketch", () => pad.reset()),
    renderIconButton("upload", "Use a drawing from a file", pickSketchFile),
  );
  replaceContent(
    root,
    pad.canvas,
    h("p.hint", "Draw an outline with the pen, or paint where the colours lie."),
    renderBrushControls(pad),
    h(
      "div.row.space-between.tight",
      editButtons,
      renderButton("Find this", searchBySketch, { icon: "search", variant: "primary" }),
    ),
  );

  return async (params, signal) => {
    const fileKey = params.get("file");
    if (fileKey === displayedFileKey) return;
    const file = fileKey && (await loadQueryFile(fileKey));
    const bitmap = file ? await createImageBitmap(file).catch(() => null) : null;
    if (signal.aborted) return;
    displayedFileKey = fileKey;
    pad.reset(bitmap);
  };
}
