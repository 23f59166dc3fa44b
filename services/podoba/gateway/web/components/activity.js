// Progress cards, in a panel that persists across views.

/** @import { Failure } from "../api/types.js" */

import { h, replaceContent } from "../core/dom.js";
import { emit, on } from "../core/events.js";
import { formatCount, formatNumber, formatSentence, getFileName } from "../core/format.js";
import { session, tryRefresh } from "../core/session.js";
import { renderButton, renderIconButton } from "./controls.js";
import { announceMessage } from "./notifications.js";

const MAX_LISTED_FAILURES = 20;
const AUTO_DISMISS_DELAY_MS = 4000;

const taskList = h("div.stack");
const indexingContainer = h("div");
let runningTaskCount = 0;

export const activityPanel = h(
  "section.activity",
  { "aria-label": "Work in progress" },
  indexingContainer,
  taskList,
);

/** Shows the progress of indexing that this tab did not start, such as that of a watch. */
function updateIndexingCard() {
  const { pending = 0, images = 0 } = session.status ?? {};
  const card = h(
    "div.task",
    h("strong", "Indexing"),
    h("progress", { "aria-label": "Indexing", max: pending + images, value: images }),
    h("p.hint", `${formatCount(pending, "image")} to go, ${formatNumber(images)} ready to search`),
  );
  replaceContent(indexingContainer, pending > 0 && !runningTaskCount && card);
}

on("status", updateIndexingCard);

/** @param {Failure[]} failures */
function renderFailureList(failures) {
  const items = failures
    .slice(0, MAX_LISTED_FAILURES)
    .map(({ source, error }) =>
      h("li", h("strong", getFileName(source)), " ", formatSentence(error)),
    );
  return h("ul.causes", { tabindex: 0, "aria-label": "Failures" }, items);
}

/** A card with a progress bar. Constructing one adds it to the activity panel. */
export class TaskCard {
  #statusText = h("p.hint", "Starting…");
  #title;
  #progressBar;
  #buttonContainer;
  #element;

  /**
   * @param {string} title
   * @param {() => void} [onStop] If set, the card has a Stop button.
   */
  constructor(title, onStop) {
    this.#title = title;
    this.#progressBar = h("progress", { "aria-label": title });
    this.#buttonContainer = h("span", onStop && renderButton("Stop", onStop, { variant: "ghost" }));
    const header = h("div.row.space-between", h("strong", title), this.#buttonContainer);
    this.#element = h("div.task", header, this.#progressBar, this.#statusText);
    taskList.append(this.#element);
    runningTaskCount++;
    replaceContent(indexingContainer);
  }

  /**
   * Updates the progress bar and the text below it.
   * @param {number} completed
   * @param {number} total With 0, the bar does not change.
   * @param {string} message
   */
  setProgress(completed, total, message) {
    if (total) Object.assign(this.#progressBar, { max: total, value: completed });
    this.#statusText.textContent = message;
  }

  /**
   * Shows the outcome and refreshes the status. Without failures or a retry, the card then closes.
   * @param {string} message
   * @param {Failure[]} failures
   * @param {() => unknown} [onRetry] If set, the card has a retry button.
   */
  async finish(message, failures = [], onRetry) {
    const removeCard = () => this.#element.remove();
    runningTaskCount--;
    this.#progressBar.remove();
    this.#statusText.textContent = message;
    announceMessage(`${this.#title}: ${message}`);
    replaceContent(this.#buttonContainer, renderIconButton("close", "Dismiss", removeCard));
    if (failures.length) this.#element.append(renderFailureList(failures));
    if (onRetry) {
      const retryTask = () => {
        removeCard();
        return onRetry();
      };
      this.#element.append(renderButton("Try these again", retryTask, { icon: "retry" }));
    }
    if (!failures.length && !onRetry) setTimeout(removeCard, AUTO_DISMISS_DELAY_MS);
    emit("changed");
    await tryRefresh();
  }
}
