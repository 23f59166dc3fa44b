// An SVG overlay of an image's regions.

/** @import { Region, Segmentation } from "../api/types.js" */

import { createSvgElement, getContext2d, h } from "../core/dom.js";
import { formatPercent } from "../core/format.js";

const hitTestContext = getContext2d(h("canvas", { width: 1, height: 1 }));

/**
 * Returns a region's number, name and weight: "1 sky, 40%".
 * @param {Region} region
 */
export function describeRegion(region) {
  return `${region.number} ${region.concepts[0] ?? region.color_name}, ${formatPercent(region.weight)}`;
}

/**
 * Returns whether a point is inside a region's outline.
 * @param {Region} region
 * @param {number[]} point
 */
function containsPoint({ outline }, [x, y]) {
  return hitTestContext.isPointInPath(new Path2D(`M${outline.join(" ")}z`), x, y);
}

/**
 * Returns the position of a region's number. That is the centroid, unless another region is visible
 * there, as in a ring: then it is a point near the outline where this region is visible.
 * @param {Region} region
 * @param {Region[]} layers All regions, from bottom to top.
 */
function findLabelPosition(region, layers) {
  const insetVertices = region.outline.map((vertex) =>
    vertex.map((value, axis) => 0.85 * value + 0.15 * region.centroid[axis]),
  );
  const position = [region.centroid, ...insetVertices].find(
    (point) => layers.findLast((layer) => containsPoint(layer, point)) === region,
  );
  return position ?? region.centroid;
}

/**
 * Returns an SVG with the outline and the number of each region.
 * @param {Segmentation} segmentation
 * @param {{getState: (region: Region) => string, onClick: (region: Region) => void}} [selection]
 *   Makes the regions clickable. `getState` gives their `data-state` attribute.
 */
export function renderRegionOverlay({ width, height, regions }, selection) {
  // An outline has no holes, so a region inside another must be drawn on top of it.
  const layers = regions.toSorted((a, b) => b.box[2] * b.box[3] - a.box[2] * a.box[3]);
  const fontSize = Math.max(width, height) / (selection ? 20 : 40);
  const polygons = layers.map((region) =>
    createSvgElement("polygon", {
      points: region.outline.join(" "),
      "data-state": selection?.getState(region),
      onclick: selection && (() => selection.onClick(region)),
    }),
  );
  const labels = regions.map((region) => {
    const [x, y] = findLabelPosition(region, layers);
    return createSvgElement("text", { x, y, "font-size": fontSize }, region.number);
  });
  return createSvgElement(
    selection ? "svg.regions.clickable" : "svg.regions",
    { viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: "none", "aria-hidden": true },
    polygons,
    labels,
  );
}
