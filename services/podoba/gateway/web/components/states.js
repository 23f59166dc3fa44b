// Empty, loading and error states. Each one offers a next step.

/** @import { Child } from "../core/dom.js" */
/** @import { IconName } from "../core/icons.js" */

import { ProblemError } from "../api/errors.js";
import { h, replaceContent } from "../core/dom.js";
import { emit } from "../core/events.js";
import { formatSentence, stripBackticks } from "../core/format.js";
import { renderIcon } from "../core/icons.js";
import { getRoute } from "../core/router.js";
import { canWrite } from "../core/session.js";
import { renderButton } from "./controls.js";
import { renderClearFiltersButton } from "./filters.js";
import { addDescriptors } from "./jobs.js";

/** @type {Record<string, string | undefined>} */
const ERROR_TITLES = {
  unreachable: "Podoba does not answer",
  unavailable: "A service is away",
  busy: "Podoba is busy",
  forbidden: "This key may not do that",
  "not-found": "That is not here",
  "bad-image": "That file is no image that Podoba reads",
  "too-large": "That is too large",
  invalid: "That did not work",
  "no-file": "This search's image is not in this browser",
};
const NON_RETRYABLE_CODES = new Set([
  "forbidden",
  "not-found",
  "bad-image",
  "too-large",
  "invalid",
  "no-file",
]);
/** @type {Record<string, string | undefined>} */
const MODEL_DOWNLOAD_SIZES = { text: "1.5 GB", siglip2: "1.5 GB" };

/**
 * Returns a centered message with an icon and optional actions.
 * @param {IconName} icon
 * @param {string} title
 * @param {string} message
 * @param {Child[]} actions
 */
export function renderEmptyState(icon, title, message, ...actions) {
  return h(
    "div.empty-state",
    h("span.icon-badge", renderIcon(icon)),
    h("h2", title),
    h("p", message),
    h("div.row", actions),
  );
}

/** Returns the state for filters that match no image. */
export function renderNoFilterMatches() {
  return renderEmptyState(
    "filter",
    "No images",
    "None matches the filters.",
    renderClearFiltersButton(),
  );
}

/** Returns the placeholder for a grid that is loading. */
export function renderSkeleton(tileCount = 12) {
  const tiles = Array.from({ length: tileCount }, () => h("span.skeleton"));
  return h("div.skeletons", { role: "img", "aria-label": "Loading" }, tiles);
}

/**
 * Returns a button that adds descriptors and reloads the view, or a hint for a read-only key.
 * @param {string[]} names Descriptors, or plans whose descriptors to add.
 * @param {string} label
 */
export function renderAddDescriptorsButton(names, label = `Add ${names.join(", ")}`) {
  if (!canWrite()) return h("p.hint", "Adding it needs a key that may write.");
  const downloadSize = names.map((name) => MODEL_DOWNLOAD_SIZES[name]).find(Boolean);
  return renderButton(
    downloadSize ? `${label} (downloads ${downloadSize})` : label,
    () => addDescriptors(names).then(() => emit("reload")),
    { icon: "plus", variant: "primary" },
  );
}

/**
 * Returns the cause and the descriptor names from a server message that suggests
 * `podoba index --with NAMES`. Returns null for any other message.
 * @param {string} message
 */
export function parseMissingDescriptors(message) {
  const match = message.match(/^(.*); run `podoba index .*--with ([\w,-]+)`/s);
  return match && { cause: formatSentence(match[1]), names: match[2].split(",") };
}

/**
 * Returns whether the URL's filter caused the error, such as a filter on a deleted concept.
 * @param {ProblemError} error
 */
function isFilterError({ code, message }) {
  return (
    getRoute().params.has("where") &&
    ["invalid", "not-found"].includes(code) &&
    /^body\.where|no template/.test(message)
  );
}

/**
 * Returns an alert that describes `error`, with the actions that may resolve it.
 * @param {ProblemError} error
 * @param {() => void} onRetry
 */
export function renderErrorState(error, onRetry = () => emit("reload")) {
  const missing = error.code === "not-extracted" && parseMissingDescriptors(error.message);
  const element = missing
    ? renderEmptyState(
        "plus",
        "One more step",
        `${missing.cause} Adding what it lacks describes each image once more.`,
        renderAddDescriptorsButton(missing.names),
      )
    : renderEmptyState(
        "alert",
        ERROR_TITLES[error.code] ?? "Something went wrong",
        formatSentence(stripBackticks(error.message)),
        NON_RETRYABLE_CODES.has(error.code)
          ? history.length > 1 && renderButton("Go back", () => history.back(), { icon: "left" })
          : renderButton("Try again", onRetry, { icon: "retry" }),
        isFilterError(error) && renderClearFiltersButton(),
      );
  element.role = "alert";
  return element;
}

/**
 * Fills `container` with the result of `loadContent`, or with the error state if that fails.
 * @param {HTMLElement} container
 * @param {AbortSignal} signal After it aborts, the container is not modified.
 * @param {() => Child | Promise<Child>} loadContent
 * @param {HTMLElement | null} placeholder Shown while loading. Null keeps the current content.
 */
export async function loadInto(container, signal, loadContent, placeholder = renderSkeleton()) {
  if (placeholder) replaceContent(container, placeholder);
  container.ariaBusy = "true";
  try {
    const content = await loadContent();
    if (!signal.aborted) replaceContent(container, content);
  } catch (error) {
    if (signal.aborted) return;
    if (!(error instanceof ProblemError)) throw error;
    replaceContent(container, renderErrorState(error));
  }
  if (!signal.aborted) container.ariaBusy = "false";
}
