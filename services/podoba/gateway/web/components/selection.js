// Multi-selection in a grid, and its bulk actions.

/** @import { LabeledImage } from "../api/types.js" */

import { h, replaceContent } from "../core/dom.js";
import { formatCount, getFileName } from "../core/format.js";
import { buildViewUrl } from "../core/router.js";
import { canWrite, reloadData, session } from "../core/session.js";
import { serializeRound } from "../search/query.js";
import { renderButton, renderField, renderIconButton } from "./controls.js";
import { showFormDialog } from "./dialog.js";
import { suggestLabels } from "./jobs.js";
import { updateLabels } from "./labeling.js";

/**
 * Asks for confirmation, and deletes images from the current collection.
 * @param {string[]} ids
 */
export async function confirmAndRemoveImages(ids) {
  const wasRemoved = await showFormDialog({
    title: `Remove ${formatCount(ids.length, "image")}?`,
    description:
      "Uploads are deleted from the library. Files that were indexed in place stay on their disk, and a watched folder brings them back.",
    submitLabel: "Remove",
    submitVariant: "danger",
    onSubmit: () => session.api.post("/delete", { json: { ids } }),
  });
  if (wasRemoved) await reloadData();
}

/** The selected images of a grid. */
export class ImageSelection {
  /** The bulk actions. It is hidden while the selection is empty. */
  actionBar = h("div.action-bar", { hidden: true, role: "group", "aria-label": "Selection" });
  /** @type {Map<string, LabeledImage>} */
  #imagesById = new Map();

  get isEmpty() {
    return this.#imagesById.size === 0;
  }

  /**
   * Returns the button that selects and deselects `image`.
   * @param {LabeledImage} image
   */
  renderToggle(image) {
    const toggleImage = () => {
      if (!this.#imagesById.delete(image.id)) this.#imagesById.set(image.id, image);
      button.ariaPressed = String(this.#imagesById.has(image.id));
      this.#updateActionBar();
    };
    const button = renderIconButton("check", `Select ${getFileName(image.source)}`, toggleImage, {
      title: "Select",
      "aria-pressed": this.#imagesById.has(image.id),
    });
    button.classList.add("select-toggle");
    return button;
  }

  #clear() {
    this.#imagesById.clear();
    for (const button of document.querySelectorAll(".select-toggle")) button.ariaPressed = "false";
    this.#updateActionBar();
  }

  /** Asks for a label, adds it to the selected images, and updates the predicted labels. */
  async #addLabel() {
    const { api } = session;
    const wasSaved = await showFormDialog({
      title: `Label ${formatCount(this.#imagesById.size, "image")}`,
      description: "They become examples, and Podoba suggests the label for others like them.",
      fields: renderField(
        "Label",
        h("input", { name: "label", required: true, autocomplete: "off" }),
      ),
      submitLabel: "Add the label",
      onSubmit: ({ label }) =>
        updateLabels([...this.#imagesById.values()], (image) => [...image.labels, label.trim()]),
    });
    if (!wasSaved) return;
    this.#clear();
    await suggestLabels(api);
  }

  #updateActionBar() {
    const ids = [...this.#imagesById.keys()];
    this.actionBar.hidden = this.isEmpty;
    replaceContent(
      this.actionBar,
      h("p", { role: "status" }, `${ids.length} selected`),
      renderButton("Clear", () => this.#clear(), { icon: "close", variant: "ghost" }),
      canWrite() && [
        renderButton("Remove", () => confirmAndRemoveImages(ids), {
          icon: "trash",
          variant: "ghost",
        }),
        renderButton("Label", () => this.#addLabel(), { icon: "label", variant: "ghost" }),
      ],
      renderButton("More like these", buildViewUrl("search", { round: serializeRound(ids, []) }), {
        variant: "primary",
      }),
    );
  }
}
