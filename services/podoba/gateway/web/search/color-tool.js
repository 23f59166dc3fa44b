// The tool for a search by weighted colors.

/** @import { Swatch } from "../api/types.js" */
/** @import { UpdateTool } from "./query.js" */

import { renderColorDot, renderIconButton } from "../components/controls.js";
import { showErrorToast } from "../components/notifications.js";
import { h, replaceContent } from "../core/dom.js";
import { capitalize, formatPercent } from "../core/format.js";
import { updateQuery } from "./query.js";
import { renderSwatches, toCssColor } from "./swatches.js";

/**
 * Weights from 1 to `MAX_WEIGHT`, by color name or hex code.
 * @typedef {Map<string, number>} ColorWeights
 */

const MAX_COLORS = 8;
const MAX_WEIGHT = 10;
const DEFAULT_WEIGHT = 5;

/**
 * Parses a `color` parameter, such as "blue:1 brown:5".
 * @param {string} text
 * @returns {ColorWeights}
 */
function parseWeights(text) {
  const matches = [...text.matchAll(/([^\s:,]+)(?::(\d+))?/g)];
  return new Map(matches.map(([, color, weight]) => [color, Number(weight ?? DEFAULT_WEIGHT)]));
}

/** @param {Iterable<[color: string, weight: number]>} weights */
function serializeWeights(weights) {
  return [...weights].map(([color, weight]) => `${color}:${weight}`).join(" ");
}

/**
 * Returns the `color` parameter that searches by a stored image's palette.
 * @param {Swatch[]} palette Sorted by decreasing share.
 */
export function buildPaletteQuery(palette) {
  return serializeWeights(
    palette.map(({ color, share }) => [
      color,
      Math.max(1, Math.round((share / palette[0].share) * MAX_WEIGHT)),
    ]),
  );
}

/** @param {ColorWeights} weights */
function searchByColors(weights) {
  updateQuery({ mode: "colors", color: serializeWeights(weights) });
}

/**
 * Adds a color to the query or removes it, and searches again.
 * @param {ColorWeights} weights
 * @param {string} color
 */
function toggleColor(weights, color) {
  if (weights.has(color)) {
    weights.delete(color);
  } else if (weights.size === MAX_COLORS) {
    showErrorToast(`A search takes up to ${MAX_COLORS} colours.`);
    return;
  } else {
    weights.set(color, DEFAULT_WEIGHT);
  }
  searchByColors(weights);
}

/**
 * Returns a row with a weight slider for each color.
 * @param {ColorWeights} weights
 */
function renderWeightRows(weights) {
  const totalWeight = [...weights.values()].reduce((sum, weight) => sum + weight, 0);
  return [...weights].map(([color, weight]) => {
    const slider = h("input", {
      type: "range",
      min: 1,
      max: MAX_WEIGHT,
      value: weight,
      "aria-label": `How much ${color}`,
    });
    slider.addEventListener("change", () =>
      searchByColors(weights.set(color, slider.valueAsNumber)),
    );
    return h(
      "div.color-row",
      renderColorDot(toCssColor(color)),
      h("span", capitalize(color)),
      slider,
      h("span.hint", formatPercent(weight / totalWeight)),
      renderIconButton("close", `Remove ${color}`, () => toggleColor(weights, color)),
    );
  });
}

/**
 * Mounts the color tool in `root`.
 * @param {HTMLElement} root
 * @returns {UpdateTool}
 */
export function mountColorTool(root) {
  return (params) => {
    const weights = parseWeights(params.get("color") ?? "");
    const segments = [...weights].map(([color, weight]) =>
      h("span", { style: { background: toCssColor(color), flex: weight } }),
    );
    replaceContent(
      root,
      weights.size > 0 && h("div.color-bar.tall", segments),
      h("p.hint", "Pick the colours that the image should have."),
      renderSwatches("Colours", [...weights.keys()], (color) => toggleColor(weights, color)),
      weights.size > 0 && h("div", renderWeightRows(weights)),
    );
  };
}
