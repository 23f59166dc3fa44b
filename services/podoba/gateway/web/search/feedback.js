// Relevance feedback: judging hits, and refining the search in rounds.
//
// The URL parameters `like` and `unlike` hold the pending judgments. Refining moves them into a
// `round` parameter. Every search sends all rounds, so undoing one is exact.

/** @import { Hit } from "../api/types.js" */

import { renderButton, renderIconButton } from "../components/controls.js";
import { h, replaceContent } from "../core/dom.js";
import { on } from "../core/events.js";
import { formatCount, getFileName } from "../core/format.js";
import { getRoute, pushParams, replaceParams } from "../core/router.js";
import { canWrite } from "../core/session.js";
import { mergeRounds, serializeRound } from "./query.js";
import { showSaveTemplateDialog } from "./templates.js";

const JUDGMENTS = /** @type {const} */ ([
  { param: "like", icon: "check", label: "Right" },
  { param: "unlike", icon: "close", label: "Wrong" },
]);

/**
 * Sets or clears an image's pending judgment, and clears the opposite one.
 * @param {string} id
 * @param {"like" | "unlike"} toggledParam
 */
function toggleJudgment(id, toggledParam) {
  const { params } = getRoute();
  const changes = JUDGMENTS.map(({ param }) => {
    const ids = params.getAll(param).filter((otherId) => otherId !== id);
    if (param === toggledParam && !params.has(param, id)) ids.push(id);
    return [param, ids];
  });
  replaceParams(Object.fromEntries(changes));
}

/**
 * Returns the Right and Wrong toggles of a hit. They follow the URL until `signal` aborts.
 * @param {Hit} hit
 * @param {AbortSignal} signal
 */
export function renderJudgmentButtons(hit, signal, { withText = false } = {}) {
  return JUDGMENTS.map(({ param, icon, label }) => {
    const handleClick = () => toggleJudgment(hit.id, param);
    const button = withText
      ? renderButton(label, handleClick, { icon })
      : renderIconButton(icon, `${label}: ${getFileName(hit.source)}`, handleClick, {
          title: label,
        });
    function updatePressedState() {
      button.ariaPressed = String(getRoute().params.has(param, hit.id));
    }
    button.classList.add(param);
    on("routechange", updatePressedState, signal);
    updatePressedState();
    return button;
  });
}

/**
 * Returns the URL's rounds, followed by a round of the pending judgments if there are any.
 * @param {URLSearchParams} params
 */
function getRoundsWithPending(params) {
  const rounds = params.getAll("round");
  if (params.has("like") || params.has("unlike")) {
    rounds.push(serializeRound(params.getAll("like"), params.getAll("unlike")));
  }
  return rounds;
}

/**
 * Searches with the given rounds, and clears the pending judgments.
 * @param {string[]} rounds
 */
function applyRounds(rounds) {
  pushParams({ round: rounds, like: null, unlike: null, ask: null });
}

/** Saves the current search as a template, including the pending judgments. */
function saveSearchAsTemplate() {
  const { params } = getRoute();
  const rounds = getRoundsWithPending(params);
  params.delete("round");
  for (const round of rounds) params.append("round", round);
  return showSaveTemplateDialog(params);
}

/**
 * Returns the counts of the pending judgments, or else of those that were applied.
 * @param {URLSearchParams} params
 */
function describeFeedback(params) {
  if (params.has("like") || params.has("unlike")) {
    return `${params.getAll("like").length} right, ${params.getAll("unlike").length} wrong`;
  }
  const { like, unlike } = mergeRounds(params);
  const roundCount = params.getAll("round").length;
  return `Refined by ${formatCount(like.length + unlike.length, "mark")} in ${formatCount(roundCount, "round")}`;
}

/** @param {HTMLElement} bar */
function updateFeedbackBar(bar) {
  const { params } = getRoute();
  const hasPending = params.has("like") || params.has("unlike");
  const hasRounds = params.has("round");
  bar.hidden = !hasPending && !hasRounds;
  replaceContent(
    bar,
    h("p", { role: "status" }, describeFeedback(params)),
    hasRounds && [
      renderButton("Ask me", () => pushParams({ ask: params.has("ask") ? null : 1 }), {
        icon: "question",
        variant: "ghost",
        "aria-pressed": params.has("ask"),
        title: "Show the images whose marks would teach most",
      }),
      renderButton("Undo", () => applyRounds(params.getAll("round").slice(0, -1)), {
        icon: "undo",
        variant: "ghost",
      }),
    ],
    canWrite() &&
      (params.has("like") || hasRounds) &&
      renderButton("Save as a concept", saveSearchAsTemplate, {
        icon: "concept",
        variant: "ghost",
      }),
    hasPending &&
      renderButton("Refine", () => applyRounds(getRoundsWithPending(params)), {
        variant: "primary",
      }),
  );
}

/**
 * Returns the bar with the feedback actions. It follows the URL until `signal` aborts.
 * @param {AbortSignal} signal
 */
export function renderFeedbackBar(signal) {
  const bar = h("div.action-bar", { role: "group", "aria-label": "Feedback" });
  on("routechange", () => updateFeedbackBar(bar), signal);
  updateFeedbackBar(bar);
  return bar;
}
