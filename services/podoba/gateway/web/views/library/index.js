// The Library view, with tabs for the images, the failures and the descriptors.

/** @import { CollectionStatus } from "../../api/types.js" */
/** @import { UpdateView } from "../../main.js" */

import { renderEmptyCollection } from "../../components/collections.js";
import { renderSegmentedControl, renderViewHeader } from "../../components/controls.js";
import { renderFilters, renderFilterWarnings } from "../../components/filters.js";
import { renderNote } from "../../components/notifications.js";
import { ImageSelection } from "../../components/selection.js";
import {
  loadInto,
  renderEmptyState,
  renderNoFilterMatches,
  renderSkeleton,
} from "../../components/states.js";
import { renderTile } from "../../components/tile.js";
import { renderUploadButtons } from "../../components/upload.js";
import { setViewerGallery } from "../../components/viewer.js";
import { renderGrid } from "../../components/virtual-grid.js";
import { h, isModalOpen, replaceContent } from "../../core/dom.js";
import { emit, on } from "../../core/events.js";
import { formatCount, formatNumber } from "../../core/format.js";
import { fetchImageList } from "../../core/image-list.js";
import { buildViewUrl, navigateTo } from "../../core/router.js";
import { canWrite, requireStatus, session } from "../../core/session.js";
import { hasKey } from "../../core/utils.js";
import { loadDescriptorsTab } from "./descriptors.js";
import { loadFailuresTab } from "./failures.js";

export const title = "Library";
export const icon = "library";

const TAB_LOADERS = {
  images: loadImagesTab,
  failures: loadFailuresTab,
  descriptors: loadDescriptorsTab,
};
const IMAGES_PER_SCREEN = 40;

/**
 * Reloads the view when the image count changes, unless that would interrupt the user.
 * @param {AbortSignal} signal
 * @param {() => boolean} isInUse Whether the user is working with the view's own controls.
 */
export function reloadOnImageCountChange(signal, isInUse = () => false) {
  const initialCount = requireStatus().images;
  function handleStatus() {
    const { status } = session;
    if (!status || status.images === initialCount) return;
    // During an import, a screen that is already full stays as it is.
    if (status.pending && initialCount >= IMAGES_PER_SCREEN) return;
    if (scrollY === 0 && !isModalOpen() && !isInUse()) emit("reload");
  }
  on("status", handleStatus, signal);
}

/**
 * Returns the content of the Images tab.
 * @param {URLSearchParams} params
 * @param {AbortSignal} signal
 */
async function loadImagesTab(params, signal) {
  const list = await fetchImageList(params.getAll("where"), signal);
  const selection = new ImageSelection();
  setViewerGallery(list, signal);
  reloadOnImageCountChange(
    signal,
    () => !selection.isEmpty || Boolean(document.activeElement?.closest(".grid")),
  );
  const warnings = renderFilterWarnings(list.warnings);
  if (list.items.length) {
    const grid = renderGrid({
      label: "Images",
      list,
      renderItem: (image, tileSignal) =>
        renderTile(image, tileSignal, { actions: selection.renderToggle(image) }),
      signal,
    });
    return [warnings, grid, selection.actionBar];
  }
  if (params.has("where")) return [warnings, renderNoFilterMatches()];
  return requireStatus().pending
    ? renderEmptyState("retry", "Indexing", "The first images will be here in a moment.")
    : renderEmptyCollection();
}

/** @param {CollectionStatus} status */
function describeStatus({ name, images, pending, missing }) {
  const phrases = [
    formatCount(images, "image"),
    pending && `${formatNumber(pending)} waiting`,
    missing && `${formatNumber(missing)} missing from their folder`,
  ];
  return `${phrases.filter(Boolean).join(", ")} in ${name}`;
}

/**
 * @param {string} selectedTab
 * @param {number} failureCount
 */
function renderTabs(selectedTab, failureCount) {
  const options = [
    { value: "images", label: "Images" },
    {
      value: "failures",
      label: failureCount ? `Failures (${formatNumber(failureCount)})` : "Failures",
    },
    { value: "descriptors", label: "Descriptors" },
  ];
  return renderSegmentedControl("Section", options, selectedTab, (tab) =>
    navigateTo(buildViewUrl("library", { tab: tab === "images" ? null : tab })),
  );
}

/** @param {string} path */
function renderUnavailableNote(path) {
  return renderNote(
    `${path} cannot be reached. Its images stay searchable; connect the disk to update them.`,
  );
}

/**
 * Mounts the view in `root`.
 * @param {HTMLElement} root
 * @param {AbortSignal} mountSignal
 * @returns {UpdateView}
 */
export function mount(root, mountSignal) {
  const summary = h("span");
  const unavailableNotes = h("div.stack");
  const tabContainer = h("div");
  const filterBar = h("div.row");
  const container = h("div.stack");
  /** @type {keyof typeof TAB_LOADERS} */
  let tab = "images";

  function showStatus() {
    const { status } = session;
    if (!status) return;
    summary.textContent = describeStatus(status);
    replaceContent(tabContainer, renderTabs(tab, status.failed));
    replaceContent(unavailableNotes, status.unavailable.map(renderUnavailableNote));
  }

  function reloadFailures() {
    if (tab === "failures") emit("reload");
  }

  on("status", showStatus, mountSignal);
  on("uploaded", reloadFailures, mountSignal);
  root.append(
    renderViewHeader(title, summary, canWrite() && renderUploadButtons()),
    unavailableNotes,
    h("div.toolbar", tabContainer, filterBar),
    container,
  );
  return (params, signal) => {
    const requestedTab = params.get("tab");
    tab = hasKey(TAB_LOADERS, requestedTab) ? requestedTab : "images";
    showStatus();
    replaceContent(filterBar, tab === "images" && renderFilters(params));
    return loadInto(container, signal, () => TAB_LOADERS[tab](params, signal), renderSkeleton(18));
  };
}
