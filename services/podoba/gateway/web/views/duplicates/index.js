// The Duplicates view: reviews one group at a time, by keyboard or pointer. It deletes nothing.

/** @import { Group, GroupPage } from "../../api/types.js" */
/** @import { UpdateView } from "../../main.js" */
/** @import { GroupQuery } from "./groups.js" */
/** @import { Shortcuts } from "./review.js" */

import { renderEmptyCollection } from "../../components/collections.js";
import {
  createActionHandler,
  renderButton,
  renderSegmentedControl,
  renderViewHeader,
} from "../../components/controls.js";
import { retryFailedImages, runJob } from "../../components/jobs.js";
import { renderNote } from "../../components/notifications.js";
import { loadInto, renderEmptyState, renderSkeleton } from "../../components/states.js";
import { h, isModalOpen, isShortcutEvent, replaceContent } from "../../core/dom.js";
import { emit, on } from "../../core/events.js";
import { downloadFile } from "../../core/files.js";
import { formatCount } from "../../core/format.js";
import { buildLinkUrl, pushParams, replaceParams } from "../../core/router.js";
import { canWrite, requireStatus, session } from "../../core/session.js";
import { DecisionHistory } from "./decisions.js";
import { fetchGroupPage, GroupList } from "./groups.js";
import { GroupReview } from "./review.js";

/**
 * The current page of groups, which is reused while the user steps through it.
 * @typedef {object} LoadedPage
 * @property {string | null} key The serialized query. Null marks the page as stale.
 * @property {GroupPage} page
 * @property {GroupList} list
 * @property {AbortController} controller Cancels the list's thumbnail requests.
 */

export const title = "Duplicates";
export const icon = "copies";

const LEVEL_OPTIONS = [
  { value: "exact", label: "Exact" },
  { value: "copy", label: "Copies" },
  { value: "similar", label: "Similar" },
];
// Another filter starts at its first group.
const FIRST_GROUP_PARAMS = { cursor: null, group: null, member: null };

/**
 * Returns the API query of the URL's parameters.
 * @param {URLSearchParams} params
 * @returns {GroupQuery}
 */
function buildGroupQuery(params) {
  // The server reports an unknown level.
  const level = /** @type {Group["level"]} */ (params.get("level") ?? "copy");
  return { level, dismissed: params.has("dismissed"), cursor: params.get("cursor") };
}

/** Returns whether the collection checks its images for duplicates. */
function isDetectionEnabled() {
  return "copies" in requireStatus().chores;
}

async function detectDuplicates() {
  await runJob("Looking for duplicates", (api) => api.post("/duplicates"));
  emit("reload");
}

/** @param {string} label */
function renderDetectButton(label) {
  if (!canWrite()) return h("p.hint", "That needs a key that may write.");
  return renderButton(label, detectDuplicates, { icon: "copies", variant: "primary" });
}

/**
 * Downloads all pages of a query as CSV.
 * @param {GroupQuery} query
 */
async function exportCsv(query) {
  const blob = await session.api.get("/duplicates.csv", {
    query: { ...query, cursor: null },
    responseType: "blob",
  });
  downloadFile("duplicates.csv", blob);
}

/** @param {GroupQuery} query */
function renderFilterControls({ level, dismissed }) {
  const levelControl = renderSegmentedControl("Level", LEVEL_OPTIONS, level, (value) =>
    pushParams({ level: value, ...FIRST_GROUP_PARAMS }),
  );
  const checkbox = h("input", {
    type: "checkbox",
    name: "dismissed",
    checked: dismissed,
    onchange: () => pushParams({ dismissed: dismissed ? null : 1, ...FIRST_GROUP_PARAMS }),
  });
  return h("div.row", levelControl, h("label.checkbox", checkbox, "Dismissed"));
}

/**
 * Returns notes about the images that the groups do not cover.
 * @param {GroupPage} page
 */
function renderCoverageNotes({ unchecked, failed, stale }) {
  const retryButton =
    canWrite() && renderButton("Try again", () => retryFailedImages().then(detectDuplicates));
  return [
    unchecked > 0 &&
      renderNote(
        `${formatCount(unchecked, "image")} still to be checked.`,
        renderDetectButton("Finish the check"),
      ),
    failed > 0 && renderNote(`The check failed for ${formatCount(failed, "image")}.`, retryButton),
    stale > 0 &&
      renderNote(
        `${formatCount(stale, "file")} changed after indexing, and will be listed once indexed again.`,
      ),
  ];
}

/** @param {GroupQuery} query */
function renderNoGroups({ level, cursor }) {
  return renderEmptyState(
    "check",
    cursor ? "No more duplicates" : "No duplicates",
    "None is left to review at this level.",
    level !== "similar" &&
      renderButton("Show similar images too", buildLinkUrl({ level: "similar", cursor: null })),
  );
}

class DuplicatesView {
  #headerActions = h("div.row");
  #toolbar = h("div.toolbar");
  #container = h("div.stack");
  #reviewPanel = h("div.stack");
  #decisions = new DecisionHistory(session.api, (groupKey) =>
    this.#showGroupAfterDecision(groupKey),
  );
  #undoDecision = createActionHandler(() => this.#decisions.undo());
  /** @type {Shortcuts} */
  #shortcuts = {};
  /** @type {LoadedPage | null} */
  #loaded = null;
  #mountSignal;

  /**
   * @param {HTMLElement} root
   * @param {AbortSignal} mountSignal
   */
  constructor(root, mountSignal) {
    this.#mountSignal = mountSignal;
    const summary = "Decide what to keep, and export the list. Podoba deletes no file.";
    root.append(
      renderViewHeader(title, summary, this.#headerActions),
      this.#toolbar,
      this.#container,
    );
    on("reload", () => this.#invalidatePage(), mountSignal);
    addEventListener("keydown", (event) => this.#handleKeyDown(event), { signal: mountSignal });
    mountSignal.addEventListener("abort", () => this.#loaded?.controller.abort());
  }

  /**
   * Renders the group that the URL selects.
   * @param {URLSearchParams} params
   * @param {AbortSignal} signal
   */
  update(params, signal) {
    const query = buildGroupQuery(params);
    const variant = "secondary.collapsible";
    this.#shortcuts = { u: this.#undoDecision };
    replaceContent(this.#toolbar, renderFilterControls(query));
    replaceContent(
      this.#headerActions,
      canWrite() &&
        renderButton("Undo", this.#undoDecision, { icon: "undo", variant, shortcut: "U" }),
      isDetectionEnabled() &&
        renderButton("Export CSV", () => exportCsv(query), { icon: "download", variant }),
    );
    const placeholder = this.#loaded ? null : renderSkeleton();
    return loadInto(
      this.#container,
      signal,
      () => this.#loadContent(query, params, signal),
      placeholder,
    );
  }

  /**
   * @param {GroupQuery} query
   * @param {URLSearchParams} params
   * @param {AbortSignal} signal
   */
  async #loadContent(query, params, signal) {
    if (!requireStatus().images) return renderEmptyCollection();
    if (!isDetectionEnabled()) {
      return renderEmptyState(
        "copies",
        "Not checked yet",
        "Podoba compares each image with its nearest neighbours, and from then on checks new ones as they arrive.",
        renderDetectButton("Look for duplicates"),
      );
    }
    const key = JSON.stringify(query);
    if (this.#loaded?.key !== key) {
      const page = await fetchGroupPage(query, signal);
      const controller = new AbortController();
      this.#loaded?.controller.abort();
      this.#loaded = { key, page, controller, list: new GroupList(page.groups, controller.signal) };
    }
    const { page, list } = this.#loaded;
    const notes = renderCoverageNotes(page);
    if (!page.groups.length) return [notes, renderNoGroups(query)];
    const review = new GroupReview(page, params, this.#decisions);
    Object.assign(this.#shortcuts, review.createShortcuts());
    list.selectGroup(review.groupIndex);
    replaceContent(this.#reviewPanel, review.render(signal));
    return [notes, h("div.split", list.element, this.#reviewPanel)];
  }

  #invalidatePage() {
    if (this.#loaded) this.#loaded.key = null;
  }

  /**
   * Loads the groups again, and opens the one with `groupKey`.
   * @param {string} groupKey
   */
  #showGroupAfterDecision(groupKey) {
    if (this.#mountSignal.aborted) return;
    this.#shortcuts = {};
    this.#invalidatePage();
    replaceParams({ group: groupKey, member: null });
    emit("reload");
  }

  /** @param {KeyboardEvent} event */
  #handleKeyDown(event) {
    if (event.repeat || !isShortcutEvent(event) || isModalOpen()) return;
    this.#shortcuts[event.key.toLowerCase()]?.();
  }
}

/**
 * Mounts the view in `root`.
 * @param {HTMLElement} root
 * @param {AbortSignal} mountSignal
 * @returns {UpdateView}
 */
export function mount(root, mountSignal) {
  const view = new DuplicatesView(root, mountSignal);
  return (params, signal) => view.update(params, signal);
}
