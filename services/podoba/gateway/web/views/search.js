// The Search view: the query tools beside the results.

/** @import { UpdateView } from "../main.js" */
/** @import { Option } from "../components/controls.js" */
/** @import { SearchMode, UpdateTool } from "../search/query.js" */
/** @import { HitList } from "../search/results.js" */

import { renderEmptyCollection } from "../components/collections.js";
import { renderForm, renderSegmentedControl, renderSubmitButton } from "../components/controls.js";
import { renderFilters } from "../components/filters.js";
import { loadInto, renderNoFilterMatches } from "../components/states.js";
import { renderTile } from "../components/tile.js";
import { setViewerGallery } from "../components/viewer.js";
import { renderGrid } from "../components/virtual-grid.js";
import { h, replaceContent } from "../core/dom.js";
import { on } from "../core/events.js";
import { renderIcon } from "../core/icons.js";
import { fetchImageList } from "../core/image-list.js";
import { requireStatus, session } from "../core/session.js";
import { mountColorTool } from "../search/color-tool.js";
import { mountConceptTool } from "../search/concept-tool.js";
import { renderFeedbackBar } from "../search/feedback.js";
import { mountImageTool } from "../search/image-tool.js";
import { mountLayoutTool } from "../search/layout-tool.js";
import { getSearchMode, hasQuery, startSearch, updateQuery } from "../search/query.js";
import { loadRankingField } from "../search/ranking.js";
import { describeResults, fetchHits, renderResults } from "../search/results.js";
import { mountSketchTool } from "../search/sketch-tool.js";
import { reloadOnImageCountChange } from "./library/index.js";

export const title = "Search";
export const icon = "search";

/** @type {Option<SearchMode>[]} */
const MODE_OPTIONS = [
  { value: "image", label: "Image", icon: "image" },
  { value: "sketch", label: "Sketch", icon: "pen" },
  { value: "colors", label: "Colours", icon: "colors" },
  { value: "layout", label: "Layout", icon: "layout" },
  { value: "concept", label: "Concept", icon: "concept" },
];
const TOOL_MOUNTERS = {
  image: mountImageTool,
  sketch: mountSketchTool,
  colors: mountColorTool,
  layout: mountLayoutTool,
  concept: mountConceptTool,
};
const UNREADABLE_FILE_CODES = ["bad-image", "too-large", "no-file"];

/**
 * Returns a grid of stored images to start a search from.
 * @param {URLSearchParams} params
 * @param {AbortSignal} signal
 */
async function loadStartImages(params, signal) {
  const list = await fetchImageList(params.getAll("where"), signal);
  setViewerGallery(list, signal);
  if (list.items.length) {
    return renderGrid({ label: "Images to start from", list, renderItem: renderTile, signal });
  }
  reloadOnImageCountChange(signal);
  return params.has("where") ? renderNoFilterMatches() : renderEmptyCollection();
}

class SearchView {
  #textInput = h("input", {
    type: "search",
    name: "text",
    placeholder: "Search by words",
    "aria-label": "Words",
    autocomplete: "off",
  });
  #modeTabs = h("div");
  #toolContainer = h("div");
  #rankingContainer = h("div.ranking");
  #statusText = h("p.muted", { role: "status" });
  #filterBar = h("div.row");
  #resultsContainer = h("div.stack");
  /** @type {{mode: SearchMode, update: UpdateTool} | undefined} */
  #tool;
  /** Identifies the inputs of the Plan field, so that it loads only when they change. */
  #rankingKey = "";

  /**
   * @param {HTMLElement} root
   * @param {AbortSignal} mountSignal
   */
  constructor(root, mountSignal) {
    root.append(
      h("h1.visually-hidden", title),
      this.#renderSearchBar(),
      h(
        "section.query.card",
        { "aria-label": "Query" },
        this.#modeTabs,
        this.#toolContainer,
        this.#rankingContainer,
      ),
      h(
        "section.results",
        { "aria-label": "What was found" },
        h("div.toolbar", this.#statusText, this.#filterBar),
        this.#resultsContainer,
        renderFeedbackBar(mountSignal),
      ),
    );
  }

  /**
   * Runs the URL's query, and updates all parts of the view.
   * @param {URLSearchParams} params
   * @param {AbortSignal} signal
   */
  update(params, signal) {
    const updateTool = this.#selectTool(getSearchMode(params));
    this.#textInput.value = params.get("text") ?? "";
    replaceContent(this.#filterBar, renderFilters(params));
    const search = hasQuery(params) ? fetchHits(params, signal) : undefined;
    if (search) this.#showSearchStatus(search, params, signal);
    else this.#showIdleStatus(signal);
    const isFileReadable = search?.then(
      () => true,
      (error) => !UNREADABLE_FILE_CODES.includes(error.code),
    );
    updateTool(params, signal, isFileReadable);
    this.#updateRankingField(params);
    return loadInto(this.#resultsContainer, signal, async () =>
      search ? renderResults(await search, params, signal) : loadStartImages(params, signal),
    );
  }

  #renderSearchBar() {
    const input = this.#textInput;
    // The browser's clear button fires an event without `inputType`, unlike typing.
    input.addEventListener("input", (event) => {
      if (!event.inputType && !input.value) updateQuery({ text: null });
    });
    return renderForm(
      { class: "search-bar", role: "search" },
      ({ text }) => updateQuery({ text: text.trim() }),
      renderIcon("search"),
      input,
      renderSubmitButton("Search"),
    );
  }

  /**
   * Mounts the tool of `mode` unless it is mounted, and returns its update function.
   * @param {SearchMode} mode
   */
  #selectTool(mode) {
    if (this.#tool?.mode === mode) return this.#tool.update;
    const toolRoot = h("div.stack");
    const tabs = renderSegmentedControl(
      "Search by",
      MODE_OPTIONS,
      mode,
      (newMode) => {
        if (newMode !== mode) startSearch(newMode);
      },
      "tabs",
    );
    replaceContent(this.#toolContainer, toolRoot);
    replaceContent(this.#modeTabs, tabs);
    this.#tool = { mode, update: TOOL_MOUNTERS[mode](toolRoot) };
    return this.#tool.update;
  }

  /** @param {AbortSignal} signal */
  #showIdleStatus(signal) {
    const updateText = () => {
      this.#statusText.textContent = session.status?.images
        ? "Or start from one of your images"
        : "";
    };
    updateText();
    on("status", updateText, signal);
  }

  /**
   * @param {Promise<HitList>} search
   * @param {URLSearchParams} params
   * @param {AbortSignal} signal
   */
  async #showSearchStatus(search, params, signal) {
    this.#statusText.textContent = "Searching…";
    // The results container reports an error.
    const hitList = await search.catch(() => null);
    if (signal.aborted) return;
    replaceContent(
      this.#statusText,
      hitList && [
        describeResults(hitList, params),
        hitList.items.length > 0 &&
          h("span.wide-only", ". Mark some as right or wrong to refine them."),
      ],
    );
  }

  /**
   * Loads the Plan field if its inputs changed. After a failure, the next update tries again.
   * @param {URLSearchParams} params
   */
  async #updateRankingField(params) {
    const key = [
      getSearchMode(params),
      params.has("regions"),
      params.get("plan"),
      params.get("using"),
      requireStatus().descriptors,
    ].join();
    if (key === this.#rankingKey) return;
    this.#rankingKey = key;
    try {
      const field = await loadRankingField(params);
      if (key === this.#rankingKey) replaceContent(this.#rankingContainer, field);
    } catch {
      this.#rankingKey = "";
    }
  }
}

/**
 * Mounts the view in `root`.
 * @param {HTMLElement} root
 * @param {AbortSignal} mountSignal
 * @returns {UpdateView}
 */
export function mount(root, mountSignal) {
  const view = new SearchView(root, mountSignal);
  return (params, signal) => view.update(params, signal);
}
