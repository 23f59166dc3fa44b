// The dialog that creates a collection, and the states for a missing or empty collection.

/** @import { CollectionRequest } from "../api/types.js" */

import { createCollectionClient } from "../api/client.js";
import { ProblemError } from "../api/errors.js";
import { h, replaceContent } from "../core/dom.js";
import { buildViewUrl, navigateTo } from "../core/router.js";
import { canWrite, refresh, session } from "../core/session.js";
import { renderButton, renderField, renderSelect } from "./controls.js";
import { showFormDialog } from "./dialog.js";
import { renderEmptyState } from "./states.js";
import { renderUploadButtons } from "./upload.js";

/** @typedef {NonNullable<CollectionRequest<"post", "/scans">["json"]["profile"]>} Profile */

/** @type {{value: Profile, label: string}[]} */
const PROFILE_OPTIONS = [
  { value: "standard", label: "Standard: knows what images show (88 MB, once)" },
  { value: "fast", label: "Fast: colour and layout, with no download" },
];

/** Asks for a name and a profile, and opens the new collection. Resolves to false if canceled. */
export function showCreateCollectionDialog() {
  const nameInput = h("input", {
    name: "name",
    value: session.status ? "" : session.collectionName,
    required: true,
    pattern: "[a-z0-9][a-z0-9_\\-]{0,62}",
  });
  return showFormDialog({
    title: "New collection",
    fields: [
      renderField("Name", nameInput, "Small letters, digits, - and _"),
      renderField(
        "Profile",
        renderSelect("profile", PROFILE_OPTIONS),
        "You can add more descriptors later.",
      ),
    ],
    submitLabel: "Create",
    async onSubmit({ name, profile }) {
      if (session.collections.some((collection) => collection.name === name)) {
        throw new ProblemError("conflict", `There is a collection named ${name} already.`);
      }
      await createCollectionClient(name).post("/scans", {
        json: { profile: /** @type {Profile} */ (profile) },
      });
      await refresh();
      navigateTo(buildViewUrl("library", { c: name }));
    },
  });
}

/**
 * Renders into `root` the state for a current collection that does not exist.
 * @param {HTMLElement} root
 */
export function renderMissingCollection(root) {
  const otherName = session.collections.at(0)?.name;
  const createButton =
    canWrite() &&
    renderButton("Create a collection", showCreateCollectionDialog, {
      icon: "plus",
      variant: "primary",
    });
  const emptyState = otherName
    ? renderEmptyState(
        "library",
        `There is no collection named ${session.collectionName}`,
        "It was dropped, or this key is not for it.",
        renderButton(`Open ${otherName}`, buildViewUrl("search", { c: otherName })),
        createButton,
      )
    : renderEmptyState(
        "library",
        "Welcome to Podoba",
        createButton
          ? "Create a collection, and add some images to it."
          : "This key may see no collection yet.",
        createButton,
      );
  replaceContent(root, h("h1.visually-hidden", "Podoba"), emptyState);
}

/** Returns the state for a collection without images. */
export function renderEmptyCollection() {
  const message = canWrite()
    ? "Add some here, or start the server with a folder to index it where it lies: podoba serve FOLDER"
    : "This key may only read. Images appear here once someone adds them.";
  return renderEmptyState("image", "No images yet", message, canWrite() && renderUploadButtons());
}
