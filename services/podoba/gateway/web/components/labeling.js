// Editing of image labels.

/** @import { CollectionClient, ImageChange, LabeledImage } from "../api/types.js" */

import { h } from "../core/dom.js";
import { emit } from "../core/events.js";
import { session } from "../core/session.js";
import { renderField } from "./controls.js";
import { showFormDialog } from "./dialog.js";

const UPDATE_BATCH_SIZE = 1000;

/**
 * Returns the non-empty items of a comma-separated list.
 * @param {string} text
 */
function parseLabels(text) {
  return text
    .split(",")
    .map((label) => label.trim())
    .filter(Boolean);
}

/**
 * Returns the stored labels by image id. A write replaces all labels of an image, so it must start
 * from these and not from a cached copy.
 * @param {CollectionClient} api
 * @param {{id: string}[]} images Those that are not stored have no entry in the result.
 */
export async function fetchStoredLabels(api, images) {
  const ids = images.map((image) => image.id);
  const page = await api.post("/list", { json: { where: { id: ids }, limit: ids.length } });
  return new Map(page.images.map((image) => [image.id, image.labels]));
}

/**
 * Replaces the labels of `images` as a user's correction, on the server and in those objects.
 * @param {LabeledImage[]} images
 * @param {(image: LabeledImage) => string[]} getNewLabels Gets the image with its stored labels.
 */
export async function updateLabels(images, getNewLabels) {
  const { api } = session;
  for (let start = 0; start < images.length; start += UPDATE_BATCH_SIZE) {
    const batch = images.slice(start, start + UPDATE_BATCH_SIZE);
    const storedLabels = await fetchStoredLabels(api, batch);
    const changes = batch.map(
      (image) =>
        /** @satisfies {ImageChange} */ ({
          id: image.id,
          labels: [
            ...new Set(getNewLabels({ ...image, labels: storedLabels.get(image.id) ?? [] })),
          ],
        }),
    );
    await api.patch("/images", { json: { changes } });
    batch.forEach((image, index) => {
      image.labels = changes[index].labels;
      image.predicted = [];
    });
    emit("changed");
  }
}

/**
 * Returns the union of an image's assigned and predicted labels.
 * @param {LabeledImage} image
 */
export function getAllLabels({ labels, predicted }) {
  return [...new Set([...labels, ...predicted.map((prediction) => prediction.label)])];
}

/**
 * Lets the user edit the labels of `image`, and resolves to whether they were saved.
 * @param {LabeledImage} image
 */
export async function showEditLabelsDialog(image) {
  const { api } = session;
  image.labels = (await fetchStoredLabels(api, [image])).get(image.id) ?? [];
  if (api.name !== session.collectionName) return false;
  const initialLabels = getAllLabels(image);
  const initialText = initialLabels.join(", ");
  return showFormDialog({
    title: "Correct the labels",
    description: "Podoba learns from this, and leaves these labels as you set them.",
    fields: renderField(
      "Labels",
      h("input", { name: "labels", value: initialText }),
      "Separated by commas. Leave it empty for none.",
    ),
    submitLabel: "Save",
    // Unchanged text is not parsed, so that a label that contains a comma is preserved.
    onSubmit: ({ labels }) =>
      updateLabels([image], () => (labels === initialText ? initialLabels : parseLabels(labels))),
  });
}
