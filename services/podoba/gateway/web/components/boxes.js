// Rectangles that the user draws, moves and resizes on a stage, by pointer or keyboard.

/** @import { Child } from "../core/dom.js" */

import { h, setStyles } from "../core/dom.js";
import { ARROW_DIRECTIONS, trackDrag } from "../core/drag.js";
import { clamp } from "../core/utils.js";

/**
 * [x, y, width, height], as fractions of the stage's size.
 * @typedef {number[]} Box
 */

const MIN_BOX_SIZE = 0.04;
const KEYBOARD_STEP = 0.02;
const KEYBOARD_DEBOUNCE_MS = 350;

export const BOX_KEYBOARD_HINT = "Arrow keys move it; with Shift they resize it.";

/**
 * Sets the position and size of `element`, and returns it.
 * @param {HTMLElement} element
 * @param {Box} box
 */
export function positionBox(element, box) {
  const [left, top, width, height] = box.map((fraction) => `${fraction * 100}%`);
  setStyles(element, { left, top, width, height });
  return element;
}

/**
 * Converts a box in pixels to fractions of an image's size.
 * @param {number[]} pixelBox
 * @param {{width: number, height: number}} imageSize
 * @returns {Box}
 */
export function normalizeBox(pixelBox, { width, height }) {
  return pixelBox.map((value, index) => value / (index % 2 ? height : width));
}

/**
 * Returns the box moved by (`dx`, `dy`), within the stage.
 * @type {(box: Box, dx: number, dy: number) => Box}
 */
function moveBox([x, y, width, height], dx, dy) {
  return [clamp(x + dx, 0, 1 - width), clamp(y + dy, 0, 1 - height), width, height];
}

/**
 * Returns the box enlarged by (`dx`, `dy`), within the stage.
 * @type {(box: Box, dx: number, dy: number) => Box}
 */
function resizeBox([x, y, width, height], dx, dy) {
  return [x, y, clamp(width + dx, MIN_BOX_SIZE, 1 - x), clamp(height + dy, MIN_BOX_SIZE, 1 - y)];
}

/**
 * Lets the user draw a new box by dragging on an empty area of `stage`.
 * @param {HTMLElement} stage
 * @param {(box: Box) => void} onDraw
 */
export function enableBoxDrawing(stage, onDraw) {
  stage.classList.add("drawable");
  stage.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    const outline = stage.appendChild(h("div.box.drawing"));
    let box = [0, 0, 0, 0];
    trackDrag(
      stage,
      event,
      ([x, y], [startX, startY]) => {
        box = [
          Math.min(x, startX),
          Math.min(y, startY),
          Math.abs(x - startX),
          Math.abs(y - startY),
        ];
        positionBox(outline, box);
      },
      () => {
        outline.remove();
        if (Math.min(box[2], box[3]) >= MIN_BOX_SIZE) onDraw(box);
      },
    );
  });
}

/**
 * Returns a box that the user can move and resize within its parent element.
 * @param {Box} initialBox
 * @param {string} label The accessible name.
 * @param {(box: Box) => void} onChange
 * @param {Child} [content]
 */
export function renderEditableBox(initialBox, label, onChange, content) {
  let box = initialBox;
  let debounceTimer = 0;
  const resizeHandle = h("span.handle");
  const element = h(
    "div.box.editable",
    { tabindex: 0, role: "application", "aria-label": `${label}. ${BOX_KEYBOARD_HINT}` },
    content,
    resizeHandle,
  );
  element.addEventListener("pointerdown", (event) => {
    if (event.button || !element.parentElement) return;
    const startBox = box;
    const transformBox = event.target === resizeHandle ? resizeBox : moveBox;
    trackDrag(
      element.parentElement,
      event,
      ([x, y], [startX, startY]) => {
        box = transformBox(startBox, x - startX, y - startY);
        positionBox(element, box);
      },
      () => {
        if (String(box) !== String(startBox)) onChange(box);
      },
    );
  });
  element.addEventListener("keydown", (event) => {
    const direction = ARROW_DIRECTIONS[event.key];
    if (!direction || event.altKey) return;
    event.preventDefault();
    const transformBox = event.shiftKey ? resizeBox : moveBox;
    box = transformBox(box, direction[0] * KEYBOARD_STEP, direction[1] * KEYBOARD_STEP);
    positionBox(element, box);
    clearTimeout(debounceTimer);
    debounceTimer = setTimeout(() => {
      if (element.isConnected) onChange(box);
    }, KEYBOARD_DEBOUNCE_MS);
  });
  return positionBox(element, box);
}
