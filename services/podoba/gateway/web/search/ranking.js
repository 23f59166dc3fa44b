// The select for a plan or a single descriptor.

/** @import { SearchMethod } from "../api/types.js" */
/** @import { SearchMode } from "./query.js" */

import { renderField, renderOption } from "../components/controls.js";
import { h } from "../core/dom.js";
import { stripBackticks } from "../core/format.js";
import { pushParams } from "../core/router.js";
import { fetchMethods, hasDescriptor } from "../core/session.js";
import { getSearchMode } from "./query.js";

const SKETCH_PLANS = ["shape", "sketch", "color-sketch"];

/**
 * Whether a plan or a descriptor applies to a mode. The other modes have a fixed ranking.
 * @type {Partial<Record<SearchMode, (method: SearchMethod, params: URLSearchParams) => boolean>>}
 */
const METHOD_FILTERS = {
  image: (method, params) => method.name !== "chosen-regions" || params.has("regions"),
  sketch: (method) => method.kind === "plan" && SKETCH_PLANS.includes(method.name),
  layout: (method) => method.details.stored_as === "relations",
};

const OPTION_GROUPS = [
  { label: "Plans", kind: "plan", isReady: true },
  { label: "One descriptor", kind: "descriptor", isReady: true },
  { label: "Plans to add first", kind: "plan", isReady: false },
  { label: "Descriptors to add first", kind: "descriptor", isReady: false },
];

/**
 * Returns the descriptors that a plan's stages use, or the name of a descriptor itself.
 * @param {SearchMethod} method
 */
export function getRequiredDescriptors({ name, details }) {
  return details.stages?.flatMap((stage) => Object.keys(stage.using)) ?? [name];
}

/**
 * Returns whether the collection stores everything that a plan or a descriptor requires.
 * @param {SearchMethod} method
 * @param {SearchMethod[]} descriptors All descriptors.
 */
export function isMethodReady(method, descriptors) {
  return getRequiredDescriptors(method).every((name) => {
    const descriptor = descriptors.find((candidate) => candidate.name === name);
    return !descriptor || hasDescriptor(descriptor.details.stored_as ?? name);
  });
}

/**
 * Returns a method's option value: its URL parameter and its name.
 * @param {SearchMethod} method
 */
function getOptionValue({ kind, name }) {
  return `${kind === "plan" ? "plan" : "using"} ${name}`;
}

/** @param {URLSearchParams} params */
function getSelectedValue(params) {
  const param = ["using", "plan"].find((name) => params.has(name));
  return param ? `${param} ${params.get(param)}` : "";
}

/**
 * Returns the Plan field for the current mode, or null if the mode has a fixed ranking.
 * @param {URLSearchParams} params
 */
export async function loadRankingField(params) {
  const appliesToMode = METHOD_FILTERS[getSearchMode(params)];
  if (!appliesToMode) return null;
  const descriptors = await fetchMethods("descriptor");
  const plans = await fetchMethods("plan");
  const methods = [...plans, ...descriptors].filter((method) => appliesToMode(method, params));
  const groups = OPTION_GROUPS.map(({ label, kind, isReady }) => {
    const options = methods
      .filter((method) => method.kind === kind && isMethodReady(method, descriptors) === isReady)
      .map((method) => renderOption({ value: getOptionValue(method), label: method.name }));
    return options.length > 0 && h("optgroup", { label }, options);
  });
  const value = getSelectedValue(params);
  const select = h(
    "select",
    { name: "ranking", value },
    renderOption({ value: "", label: "Automatic" }),
    groups,
  );
  select.addEventListener("change", () => {
    const [param, name] = select.value.split(" ");
    pushParams({ plan: null, using: null, ...(name && { [param]: name }) });
  });
  const summary = methods.find((method) => getOptionValue(method) === value)?.summary;
  return renderField(
    "Plan",
    select,
    summary ? stripBackticks(summary) : "The best that this collection can run",
  );
}
