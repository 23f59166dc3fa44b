// The Labels view: training a label from examples, and reviewing its predictions.

/** @import { LabelCounts, LabeledImage } from "../api/types.js" */
/** @import { UpdateView } from "../main.js" */

import {
  renderButton,
  renderField,
  renderIconButton,
  renderSegmentedControl,
  renderViewHeader,
} from "../components/controls.js";
import { showFormDialog } from "../components/dialog.js";
import { suggestLabels } from "../components/jobs.js";
import { getAllLabels, showEditLabelsDialog, updateLabels } from "../components/labeling.js";
import { announceMessage, renderNote } from "../components/notifications.js";
import { loadInto, renderEmptyState, renderSkeleton } from "../components/states.js";
import { renderTile } from "../components/tile.js";
import { uploadFiles } from "../components/upload.js";
import { setViewerGallery } from "../components/viewer.js";
import { renderGrid } from "../components/virtual-grid.js";
import { h, replaceContent } from "../core/dom.js";
import { emit } from "../core/events.js";
import { ACCEPTED_IMAGE_TYPES } from "../core/files.js";
import {
  formatCondition,
  formatCount,
  formatNumber,
  formatPercent,
  getFileName,
} from "../core/format.js";
import { fetchImageList } from "../core/image-list.js";
import { buildViewUrl, navigateTo, pushParams } from "../core/router.js";
import { canWrite, requireStatus, session } from "../core/session.js";

export const title = "Labels";
export const icon = "label";

const CAPTION_HEIGHT = 42;
const MIN_TILE_WIDTH = 230;

async function updateSuggestions() {
  await suggestLabels(session.api);
  emit("reload");
}

/**
 * Asks for a label and example files, uploads them, and opens the label's predictions.
 * @param {AbortSignal} mountSignal
 */
async function trainLabel(mountSignal) {
  const { api } = session;
  const fileInput = h("input", {
    type: "file",
    multiple: true,
    required: true,
    accept: ACCEPTED_IMAGE_TYPES,
  });
  const labelInput = h("input", {
    name: "label",
    required: true,
    pattern: ".*\\S.*",
    autocomplete: "off",
  });
  const wasSubmitted = await showFormDialog({
    title: "Teach a label",
    description:
      "Five or more examples work best. To use images that are in the library, select them there and choose Label.",
    fields: [renderField("Label", labelInput), renderField("Example images", fileInput)],
    submitLabel: "Teach",
  });
  if (!wasSubmitted) return;
  const label = labelInput.value.trim().normalize();
  const entries = [...(fileInput.files ?? [])].map((file) => ({ file, path: file.name }));
  await uploadFiles(entries, { api, label });
  await suggestLabels(api);
  // The user may have moved to another view in the meantime.
  if (mountSignal.aborted) return;
  navigateTo(buildViewUrl("labels", { label }));
  emit("reload");
}

/** @param {AbortSignal} mountSignal */
function renderTrainButton(mountSignal) {
  return renderButton("Teach a label", () => trainLabel(mountSignal), {
    icon: "plus",
    variant: "primary",
  });
}

/**
 * Returns a tile's caption, with buttons that accept, reject or correct a predicted label. A
 * reviewed image stays in the grid, so that the next one does not move under the pointer.
 * @param {LabeledImage} image
 * @param {string} label
 * @param {() => void} onReview Is called after the image's labels were saved.
 */
function renderReviewCaption(image, label, onReview) {
  const fileName = getFileName(image.source);
  const caption = h("div.review");

  function handleSaved() {
    updateCaption();
    announceMessage(`${fileName}: ${image.labels.join(", ") || "no labels"}`);
    onReview();
  }

  async function acceptPredictions() {
    await updateLabels([image], getAllLabels);
    handleSaved();
  }

  async function rejectLabel() {
    await updateLabels([image], (stored) =>
      getAllLabels(stored).filter((other) => other !== label),
    );
    handleSaved();
  }

  async function correctLabels() {
    if (await showEditLabelsDialog(image)) handleSaved();
  }

  function updateCaption() {
    const prediction = image.predicted.find((candidate) => candidate.label === label);
    const text = getAllLabels(image).join(", ") || "No labels";
    replaceContent(
      caption,
      prediction
        ? h(
            "span.name",
            { title: text },
            h("strong", formatPercent(prediction.confidence)),
            ` ${text}`,
          )
        : h("span.name", h("span.tag.success", { title: text }, text)),
      canWrite() && [
        prediction && [
          renderIconButton("check", `Accept ${text} for ${fileName}`, acceptPredictions, {
            title: "Accept",
          }),
          renderIconButton("close", `Not ${label}: ${fileName}`, rejectLabel, {
            title: `Not ${label}`,
          }),
        ],
        renderIconButton("pen", `Correct the labels of ${fileName}`, correctLabels, {
          title: "Correct",
        }),
      ],
    );
  }

  updateCaption();
  return caption;
}

/**
 * Returns a count, with a "+" if the server did not count all images.
 * @param {number} count
 * @param {boolean} isComplete
 */
function formatLowerBound(count, isComplete) {
  return `${formatNumber(count)}${isComplete ? "" : "+"}`;
}

/**
 * Returns a link for each label.
 * @param {LabelCounts} counts
 * @param {string} selectedLabel
 */
function renderLabelLinks({ labels, complete }, selectedLabel) {
  return labels.map(({ label, given, predicted }) =>
    h(
      "a",
      {
        href: buildViewUrl("labels", { label }),
        "aria-current": label === selectedLabel ? "true" : null,
        "data-key": label,
      },
      h("div.item-text", h("strong", label), h("span.hint", formatCount(given, "example"))),
      predicted > 0 &&
        h(
          "span.tag",
          formatLowerBound(predicted, complete),
          h("span.visually-hidden", " suggested"),
        ),
    ),
  );
}

/**
 * Returns the tabs for a label's predictions and examples.
 * @param {LabelCounts} counts
 * @param {string} label
 * @param {string} selectedTab
 */
function renderTabs({ labels, complete }, label, selectedTab) {
  const { given = 0, predicted = 0 } = labels.find((count) => count.label === label) ?? {};
  const options = [
    { value: "predicted", label: `Suggested (${formatLowerBound(predicted, complete)})` },
    { value: "label", label: `Examples (${formatLowerBound(given, complete)})` },
  ];
  return renderSegmentedControl("Show", options, selectedTab, (show) =>
    pushParams({ label, show }),
  );
}

/** @param {string} tab */
function renderEmptyTab(tab) {
  return tab === "label"
    ? renderEmptyState(
        "label",
        "No examples",
        "Accept a suggestion, or label images in the library.",
      )
    : renderEmptyState("check", "Nothing to review", "More examples may bring more suggestions.");
}

/**
 * Returns the list of labels beside the images of the selected one.
 * @param {LabelCounts} initialCounts Has at least one label.
 * @param {URLSearchParams} params
 * @param {AbortSignal} signal
 */
async function loadReview(initialCounts, params, signal) {
  const { labels } = initialCounts;
  const { label, predicted } =
    labels.find((count) => count.label === params.get("label")) ??
    labels.find((count) => count.predicted) ??
    labels[0];
  const tab = params.get("show") ?? (predicted ? "predicted" : "label");
  const labelList = h("nav.side-list.card", { "aria-label": "Labels" });
  const tabContainer = h("div");

  /** @param {LabelCounts} counts */
  function showCounts(counts) {
    replaceContent(labelList, renderLabelLinks(counts, label));
    replaceContent(tabContainer, renderTabs(counts, label, tab));
  }

  /** Fetches the counts again. If that fails, the previous ones stay. */
  function refreshCounts() {
    session.api.get("/labels", { signal }).then(showCounts, () => {});
  }

  // Clear the caches, so that the list agrees with the counts.
  emit("changed");
  const condition = formatCondition(tab === "label" ? "label" : "predicted", label);
  const list = await fetchImageList([condition], signal);
  showCounts(initialCounts);
  setViewerGallery(list, signal);
  const pendingCount = requireStatus().chores.labels;
  const images = list.items.length
    ? renderGrid({
        label: `Images for ${label}`,
        list,
        renderItem: (image, tileSignal) =>
          renderTile(image, tileSignal, {
            caption: renderReviewCaption(image, label, refreshCounts),
          }),
        captionHeight: CAPTION_HEIGHT,
        minTileWidth: MIN_TILE_WIDTH,
        signal,
      })
    : renderEmptyTab(tab);
  return h(
    "div.split",
    labelList,
    h(
      "div.stack",
      h("div.toolbar", h("h2", label), tabContainer),
      pendingCount > 0 && renderNote(`${formatCount(pendingCount, "image")} still to be labelled.`),
      images,
    ),
  );
}

/**
 * Mounts the view in `root`.
 * @param {HTMLElement} root
 * @param {AbortSignal} mountSignal
 * @returns {UpdateView}
 */
export function mount(root, mountSignal) {
  const container = h("div");
  const actions = canWrite() && [
    renderButton("Update the suggestions", updateSuggestions, {
      icon: "retry",
      variant: "secondary.collapsible",
    }),
    renderTrainButton(mountSignal),
  ];
  root.append(
    renderViewHeader(
      title,
      "Give a few examples, and Podoba suggests the label for the rest.",
      actions,
    ),
    container,
  );
  return (params, signal) => {
    async function loadContent() {
      const counts = await session.api.get("/labels", { signal });
      if (counts.labels.length) return loadReview(counts, params, signal);
      return renderEmptyState(
        "label",
        "No labels yet",
        "Teach one from example files, or select images in the library and label them.",
        renderButton("Open the library", buildViewUrl("library")),
        canWrite() && renderTrainButton(mountSignal),
      );
    }
    return loadInto(container, signal, loadContent, container.firstChild ? null : renderSkeleton());
  };
}
