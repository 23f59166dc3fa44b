// Pointer dragging.

import { clamp } from "./utils.js";

/** @typedef {[x: number, y: number]} Point */

/**
 * The direction of each arrow key, for the keyboard alternative to dragging.
 * @type {Record<string, Point | undefined>}
 */
export const ARROW_DIRECTIONS = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
};

/**
 * Tracks the pointer from a "pointerdown" event until it is released or canceled.
 * @param {Element} container Positions are fractions of its width and height, from 0 to 1.
 * @param {PointerEvent} downEvent
 * @param {(position: Point, start: Point) => void} onMove Is also called for the start position.
 * @param {() => void} [onEnd]
 */
export function trackDrag(container, downEvent, onMove, onEnd) {
  const bounds = container.getBoundingClientRect();
  /** @type {(event: PointerEvent) => Point} */
  const getPosition = (event) => [
    clamp((event.clientX - bounds.left) / bounds.width, 0, 1),
    clamp((event.clientY - bounds.top) / bounds.height, 0, 1),
  ];
  const start = getPosition(downEvent);
  const controller = new AbortController();
  const { signal } = controller;
  function endDrag() {
    controller.abort();
    onEnd?.();
  }
  downEvent.stopPropagation();
  if (downEvent.target instanceof Element) downEvent.target.setPointerCapture(downEvent.pointerId);
  onMove(start, start);
  addEventListener("pointermove", (event) => onMove(getPosition(event), start), { signal });
  addEventListener("pointerup", endDrag, { signal });
  addEventListener("pointercancel", endDrag, { signal });
}
