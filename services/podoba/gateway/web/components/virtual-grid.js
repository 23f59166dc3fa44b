// A virtualized grid: only the rows near the viewport are in the DOM, however long the list is.

/** @import { PagedList } from "../core/image-list.js" */

import { ProblemError } from "../api/errors.js";
import { h, setStyles } from "../core/dom.js";
import { formatSentence } from "../core/format.js";
import { clamp } from "../core/utils.js";
import { renderButton } from "./controls.js";
import { renderNote } from "./notifications.js";

/**
 * @template T
 * @typedef {object} GridOptions
 * @property {string} label The accessible name.
 * @property {PagedList<T>} list
 * @property {(item: T, signal: AbortSignal) => HTMLElement} renderItem Its `signal` aborts when the
 *   cell is removed.
 * @property {AbortSignal} signal Disposes of the grid.
 * @property {number} [captionHeight] The pixels to reserve below each thumbnail.
 * @property {number} [minTileWidth] In pixels.
 * @property {number} [prefetchRows] Loads the next page when fewer rows than this remain.
 */
/**
 * `controller` is set once the cell has its content.
 * @typedef {{element: HTMLElement, controller?: AbortController}} Cell
 */
/**
 * Lengths are in pixels. `columnWidth` and `rowHeight` include the gap.
 * @typedef {{width: number, columnCount: number, columnWidth: number, rowHeight: number}} Layout
 */

const OVERSCAN_ROWS = 2;
const DEFAULT_PREFETCH_ROWS = 30;
const DEFAULT_MIN_TILE_WIDTH = 190;
const MIN_WIDE_LAYOUT_WIDTH = 560;
// In viewport heights per frame. During faster scrolling, cells stay empty and fetch nothing.
const MAX_RENDER_SCROLL_SPEED = 0.25;
const SCROLL_IDLE_DELAY_MS = 80;

/** @template T */
class VirtualGrid {
  /** @type {Map<number, Cell>} */
  #cells = new Map();
  /** @type {Layout} A width of 0 means that the grid has not been measured yet. */
  #layout = { width: 0, columnCount: 1, columnWidth: 0, rowHeight: 0 };
  /** Only this cell is in the tab order. The arrow keys move between cells. */
  #activeIndex = 0;
  /** @type {number | undefined} */
  #lastScrollOffset;
  #isLoading = false;
  #idleTimer = 0;
  #options;
  #list;
  #listElement;

  /** @param {GridOptions<T>} options */
  constructor(options) {
    const { label, list, signal } = options;
    this.#options = options;
    this.#list = list;
    this.#listElement = h("ul.grid", { "aria-label": label });
    this.#listElement.addEventListener("focusin", (event) => this.#handleFocus(event));
    this.#listElement.addEventListener("keydown", (event) => this.#handleKeyDown(event));
    this.element = h("div", this.#listElement);

    const measureAndRender = () => {
      this.#updateLayout();
      this.#render();
    };
    // Deferred, because setting the height may itself resize the list.
    const observer = new ResizeObserver(() => requestAnimationFrame(measureAndRender));
    observer.observe(this.#listElement);
    // Runs once the grid is in the document but before the next frame, to fetch thumbnails sooner.
    setTimeout(measureAndRender);
    for (const eventName of ["scroll", "resize"]) {
      addEventListener(eventName, () => this.#render(), { passive: true, signal });
    }
    signal.addEventListener("abort", () => {
      observer.disconnect();
      this.#cells.forEach((cell) => cell.controller?.abort());
    });
  }

  /** Computes the layout for the current width, and repositions the cells. */
  #updateLayout() {
    const width = this.#listElement.clientWidth;
    const previous = this.#layout;
    if (!width || width === previous.width) return;
    const { captionHeight = 0, minTileWidth = DEFAULT_MIN_TILE_WIDTH } = this.#options;
    const isNarrow = width < MIN_WIDE_LAYOUT_WIDTH;
    const gap = isNarrow ? 6 : 12;
    const minWidth = isNarrow ? minTileWidth * 0.6 : minTileWidth;
    const columnCount = Math.max(2, Math.floor((width + gap) / (minWidth + gap)));
    const columnWidth = (width + gap) / columnCount;
    const thumbnailHeight = Math.round((columnWidth - gap) * 0.8);
    const rowHeight = thumbnailHeight + captionHeight + gap;
    this.#layout = { width, columnCount, columnWidth, rowHeight };
    if (previous.width) this.#preserveScrollPosition(previous);
    setStyles(this.#listElement, {
      "--tile-width": `${columnWidth - gap}px`,
      "--thumbnail-height": `${thumbnailHeight}px`,
    });
    this.#cells.forEach((cell, index) => this.#positionCell(cell, index));
  }

  #updateHeight() {
    const rowCount = Math.ceil(this.#list.items.length / this.#layout.columnCount);
    this.#listElement.style.height = `${rowCount * this.#layout.rowHeight}px`;
  }

  /** Returns how many pixels of the grid are above the viewport. */
  #getScrollOffset() {
    return -this.#listElement.getBoundingClientRect().top;
  }

  /**
   * Scrolls so that the same items stay visible. Far down the list, even a small change of the row
   * height would otherwise bring entirely different items into view.
   * @param {Layout} previous
   */
  #preserveScrollPosition(previous) {
    const offset = this.#getScrollOffset();
    this.#updateHeight();
    if (offset <= 0) return;
    const itemsAbove = (offset / previous.rowHeight) * previous.columnCount;
    const targetOffset = (itemsAbove * this.#layout.rowHeight) / this.#layout.columnCount;
    scrollBy(0, targetOffset - this.#getScrollOffset());
  }

  /**
   * @param {Cell} cell
   * @param {number} index
   */
  #positionCell({ element }, index) {
    const { columnCount, columnWidth, rowHeight } = this.#layout;
    setStyles(element, {
      left: `${(index % columnCount) * columnWidth}px`,
      top: `${Math.floor(index / columnCount) * rowHeight}px`,
    });
  }

  /**
   * Inserts an empty cell, keeping the DOM in index order, and returns it.
   * @param {number} index
   * @returns {Cell}
   */
  #addCell(index) {
    const setSize = this.#list.hasMore ? -1 : this.#list.items.length;
    const cell = { element: h("li", { "aria-posinset": index + 1, "aria-setsize": setSize }) };
    const nextIndex = Math.min(...[...this.#cells.keys()].filter((other) => other > index));
    this.#listElement.insertBefore(cell.element, this.#cells.get(nextIndex)?.element ?? null);
    this.#cells.set(index, cell);
    this.#positionCell(cell, index);
    return cell;
  }

  /**
   * Renders the item into a cell, unless the cell already has its content.
   * @param {Cell} cell
   * @param {number} index
   */
  #populateCell(cell, index) {
    if (cell.controller) return;
    cell.controller = new AbortController();
    cell.element.append(this.#options.renderItem(this.#list.items[index], cell.controller.signal));
    this.#updateTabStops(index);
  }

  /**
   * Makes the cells match a range of items. The active cell always stays, to keep the focus.
   * @param {number} startIndex
   * @param {number} endIndex Exclusive.
   */
  #syncCells(startIndex, endIndex) {
    for (const [index, cell] of this.#cells) {
      if ((index >= startIndex && index < endIndex) || index === this.#activeIndex) continue;
      cell.controller?.abort();
      cell.element.remove();
      this.#cells.delete(index);
    }
    for (let index = startIndex; index < Math.min(endIndex, this.#list.items.length); index++) {
      if (!this.#cells.has(index)) this.#addCell(index);
    }
  }

  /** Renders the rows near the viewport, and loads the next page if the end is near. */
  #render() {
    const { signal, prefetchRows = DEFAULT_PREFETCH_ROWS } = this.#options;
    const { width, columnCount, rowHeight } = this.#layout;
    if (!width || signal.aborted) return;
    const itemCount = this.#list.items.length;
    const offset = this.#getScrollOffset();
    const startIndex = Math.max(0, Math.floor(offset / rowHeight) - OVERSCAN_ROWS) * columnCount;
    const endIndex = (Math.ceil((offset + innerHeight) / rowHeight) + OVERSCAN_ROWS) * columnCount;
    const scrollDistance = Math.abs(offset - (this.#lastScrollOffset ?? offset));
    this.#lastScrollOffset = offset;
    this.#updateHeight();

    const isActiveInRange = this.#activeIndex >= startIndex && this.#activeIndex < endIndex;
    if (!isActiveInRange && !this.#listElement.contains(document.activeElement)) {
      const firstVisibleIndex = startIndex > 0 ? startIndex + OVERSCAN_ROWS * columnCount : 0;
      this.#setActiveIndex(clamp(firstVisibleIndex, 0, itemCount - 1));
    }
    this.#syncCells(startIndex, endIndex);

    clearTimeout(this.#idleTimer);
    if (scrollDistance > innerHeight * MAX_RENDER_SCROLL_SPEED) {
      this.#idleTimer = setTimeout(() => this.#render(), SCROLL_IDLE_DELAY_MS);
    } else {
      this.#cells.forEach((cell, index) => this.#populateCell(cell, index));
    }
    const isNearEnd = endIndex + prefetchRows * columnCount > itemCount;
    if (isNearEnd && this.#list.hasMore && !this.#isLoading) this.#loadNextPage();
  }

  /** Loads and renders the next page. After an error, only the retry button loads it again. */
  async #loadNextPage() {
    const { signal } = this.#options;
    this.#isLoading = true;
    try {
      await this.#list.loadMore?.(signal);
      this.#isLoading = false;
      this.#render();
    } catch (error) {
      if (signal.aborted) return;
      if (!(error instanceof ProblemError)) throw error;
      const retryButton = renderButton("Try again", () => {
        note.remove();
        return this.#loadNextPage();
      });
      const note = renderNote(formatSentence(error.message), retryButton);
      this.element.append(note);
    }
  }

  /**
   * Puts a cell's controls into the tab order if it is active, and otherwise takes them out.
   * @param {number} index
   */
  #updateTabStops(index) {
    for (const control of this.#cells.get(index)?.element.querySelectorAll("a, button") ?? []) {
      control.setAttribute("tabindex", index === this.#activeIndex ? "0" : "-1");
    }
  }

  /** @param {number} index */
  #setActiveIndex(index) {
    const previousIndex = this.#activeIndex;
    this.#activeIndex = index;
    this.#updateTabStops(previousIndex);
    this.#updateTabStops(index);
  }

  /** @param {FocusEvent} event */
  #handleFocus({ target }) {
    const cellElement = target instanceof Element && target.closest("li");
    if (cellElement) this.#setActiveIndex(Number(cellElement.ariaPosInSet) - 1);
  }

  /**
   * Moves the focus to another cell on an arrow, page, Home or End key.
   * @param {KeyboardEvent} event
   */
  #handleKeyDown(event) {
    const { columnCount, rowHeight } = this.#layout;
    const pageSize = columnCount * Math.max(1, Math.floor(innerHeight / rowHeight));
    const offset = {
      ArrowLeft: -1,
      ArrowRight: 1,
      ArrowUp: -columnCount,
      ArrowDown: columnCount,
      PageUp: -pageSize,
      PageDown: pageSize,
      Home: -Infinity,
      End: Infinity,
    }[event.key];
    if (!offset || event.altKey || event.metaKey) return;
    event.preventDefault();
    const index = clamp(this.#activeIndex + offset, 0, this.#list.items.length - 1);
    const cell = this.#cells.get(index) ?? this.#addCell(index);
    this.#populateCell(cell, index);
    cell.element.querySelector("a")?.focus();
  }
}

/**
 * Returns a virtualized grid of the items of a list.
 * @template T
 * @param {GridOptions<T>} options
 */
export function renderGrid(options) {
  return new VirtualGrid(options).element;
}
