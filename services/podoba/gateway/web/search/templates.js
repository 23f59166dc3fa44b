// Saving a search as a template, which the page calls a saved concept.

/** @import { CollectionClient } from "../api/types.js" */

import { ProblemError } from "../api/errors.js";
import { createActionHandler, renderField } from "../components/controls.js";
import { showFormDialog } from "../components/dialog.js";
import { applyTemplates } from "../components/jobs.js";
import { showToast } from "../components/notifications.js";
import { h } from "../core/dom.js";
import { MAX_NAME_LENGTH, slugify } from "../core/format.js";
import { refresh, session } from "../core/session.js";
import { hashString } from "../core/utils.js";
import { createFeedbackSession } from "./request.js";

/**
 * Returns the template name for `label`, or throws a `ProblemError` if it is in use. It asks the
 * server, because another tab may just have created that template.
 * @param {CollectionClient} api
 * @param {string} label
 */
export async function generateTemplateName(api, label) {
  const name = slugify(label) || `concept-${hashString(label).slice(-6)}`;
  if (!Object.hasOwn(await api.get("/templates"), name)) return name;
  throw new ProblemError(
    "conflict",
    `There is a concept named ${name} already. Choose another name, or delete that one under Concepts.`,
  );
}

/**
 * Creates a template from a query, through a temporary feedback session.
 * @param {CollectionClient} api
 * @param {URLSearchParams} params
 * @param {string} label
 */
async function createTemplate(api, params, label) {
  const name = await generateTemplateName(api, label);
  const sessionId = await createFeedbackSession(api, params);
  try {
    await api.put("/templates/{name}", { path: { name }, json: { session: sessionId, label } });
  } finally {
    await api.delete("/sessions/{session}", { path: { session: sessionId } });
  }
  await refresh();
}

/**
 * Asks for a name, saves the query as a template, and starts applying it to the collection.
 * @param {URLSearchParams} params
 */
export async function showSaveTemplateDialog(params) {
  const { api } = session;
  const wasSaved = await showFormDialog({
    title: "Save as a concept",
    description:
      "Podoba keeps what this search and your marks have in common, and labels the images that fit.",
    fields: renderField(
      "Name",
      h("input", {
        name: "label",
        required: true,
        maxlength: MAX_NAME_LENGTH,
        autocomplete: "off",
      }),
    ),
    submitLabel: "Save",
    onSubmit: ({ label }) => createTemplate(api, params, label),
  });
  if (!wasSaved) return;
  showToast("Saved. You find it under Concepts.");
  // Not awaited: the job's card shows its progress.
  createActionHandler(() => applyTemplates(api))();
}
