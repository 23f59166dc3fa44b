// The explanation of a hit: each descriptor's share of its score, and the stages of the plan.

/** @import { Hit, SearchResult, StageReport } from "../api/types.js" */

import { renderMeter } from "../components/controls.js";
import { h } from "../core/dom.js";
import { capitalize, formatDuration, formatNumber, formatPercent } from "../core/format.js";

/** @param {StageReport} stage */
function renderStageRow({ op, using, candidates, kept, milliseconds, skipped }) {
  const header = h(
    "th",
    { scope: "row" },
    h("strong", op === "rerank" ? "Re-rank" : capitalize(op)),
    h("span.hint", Object.keys(using).join(", ")),
  );
  const values = [formatNumber(candidates), formatNumber(kept), formatDuration(milliseconds)];
  const cells = skipped
    ? h("td", { colspan: 3 }, `Skipped: ${skipped}`)
    : values.map((value) => h("td", value));
  return h("tr", header, cells);
}

/** @param {StageReport[]} stages */
function renderStageTable(stages) {
  const headers = ["Stage", "Seen", "Kept", "Time"].map((title) =>
    h("th", { scope: "col" }, title),
  );
  return h("table.stages", h("thead", h("tr", headers)), h("tbody", stages.map(renderStageRow)));
}

/**
 * Returns a meter for each descriptor of a hit, by decreasing share.
 * @param {Hit} hit
 */
function renderShareMeters(hit) {
  const shares = hit.shares ?? {};
  const distances = hit.distances ?? {};
  return Object.keys({ ...distances, ...shares })
    .sort((a, b) => (shares[b] ?? 0) - (shares[a] ?? 0))
    .map((name) =>
      renderMeter(
        name,
        shares[name] ?? 0,
        name in distances ? `Distance ${distances[name].toPrecision(3)}` : null,
      ),
    );
}

/**
 * Returns the explanation of a hit.
 * @param {Hit} hit
 * @param {number} rank Starts at 1.
 * @param {SearchResult} result
 */
export function renderExplanation(hit, rank, { plan, stages }) {
  const meters = renderShareMeters(hit);
  return [
    h(
      "p",
      `Number ${rank} by ${plan}, with a score of ${formatPercent(hit.score)}.`,
      hit.weak && " It is a weak match.",
    ),
    meters.length > 0 && h("div", { role: "group", "aria-label": "Each measure's share" }, meters),
    stages?.length ? renderStageTable(stages) : null,
  ];
}
