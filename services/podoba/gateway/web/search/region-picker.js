// Selection of the query image's regions to search for or to exclude.

/** @import { Region, Segmentation } from "../api/types.js" */

import { renderColorDot } from "../components/controls.js";
import { describeRegion, renderRegionOverlay } from "../components/regions.js";
import { h } from "../core/dom.js";
import { updateQuery } from "./query.js";

/** @typedef {"" | "wanted" | "unwanted"} RegionState */

const NEXT_STATE = /** @type {const} */ ({ "": "wanted", wanted: "unwanted", unwanted: "" });

/**
 * Returns the states by region number of a `regions` parameter, such as "1 and not 2".
 * @param {string} expression
 * @returns {Map<number, RegionState>}
 */
function parseRegionStates(expression) {
  const matches = [...expression.matchAll(/(not )?(\d+)/g)];
  return new Map(
    matches.map(([, negation, number]) => [Number(number), negation ? "unwanted" : "wanted"]),
  );
}

/**
 * Returns the `regions` parameter, or null if no region is included.
 * @param {Map<number, RegionState>} states
 */
function serializeRegionStates(states) {
  const numbers = [...states.keys()];
  const included = numbers.filter((number) => states.get(number) === "wanted");
  const excluded = numbers.filter((number) => states.get(number) === "unwanted");
  if (!included.length) return null;
  return [...included, ...excluded.map((number) => `not ${number}`)].join(" and ");
}

/**
 * Adds a clickable overlay to `stage`, and returns the same choices as chips.
 * @param {HTMLElement} stage
 * @param {Segmentation} segmentation
 * @param {URLSearchParams} params
 */
export function renderRegionPicker(stage, segmentation, params) {
  const states = parseRegionStates(params.get("regions") ?? "");

  /** @param {Region} region */
  function getState(region) {
    return states.get(region.number) ?? "";
  }

  /** @param {Region} region */
  function cycleState(region) {
    states.set(region.number, NEXT_STATE[getState(region)]);
    updateQuery({ regions: serializeRegionStates(states) });
  }

  const chips = segmentation.regions.map((region) => {
    const state = getState(region);
    return h(
      "button.chip",
      {
        "data-state": state,
        "data-key": `region ${region.number}`,
        "aria-pressed": Boolean(state),
        onclick: () => cycleState(region),
      },
      renderColorDot(region.color),
      h("span", `${state === "unwanted" ? "Not " : ""}${describeRegion(region)}`),
    );
  });
  stage.append(renderRegionOverlay(segmentation, { getState, onClick: cycleState }));
  return [
    h("p.hint", "Click the regions to look for. A second click rules one out."),
    h("div.chips", { role: "group", "aria-label": "Regions" }, chips),
  ];
}
