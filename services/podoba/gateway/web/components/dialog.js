// A modal dialog with a form.

/** @import { Child } from "../core/dom.js" */
/** @import { FormValues } from "./controls.js" */

import { ProblemError } from "../api/errors.js";
import { h } from "../core/dom.js";
import { formatSentence } from "../core/format.js";
import { renderButton, renderForm, renderSubmitButton } from "./controls.js";
import { showErrorToast } from "./notifications.js";

/** @returns {NodeListOf<HTMLDialogElement>} */
function findFormDialogs() {
  return document.querySelectorAll("dialog.question");
}

/** Returns whether a dialog of `showFormDialog` is open. */
export function isFormDialogOpen() {
  return findFormDialogs().length > 0;
}

// A dialog refers to the view that opened it. After Back, it could modify another collection.
addEventListener("popstate", () => findFormDialogs().forEach((dialog) => dialog.close()));

/**
 * Shows a modal form, and resolves to whether it was submitted successfully.
 * @param {object} options
 * @param {string} options.title
 * @param {string} [options.description]
 * @param {Child} [options.fields]
 * @param {string} options.submitLabel
 * @param {string} [options.submitVariant]
 * @param {(values: FormValues) => unknown} [options.onSubmit] If it throws a `ProblemError`, the
 *   dialog shows the message and stays open.
 * @returns {Promise<boolean>}
 */
export function showFormDialog({
  title,
  description,
  fields,
  submitLabel,
  submitVariant,
  onSubmit,
}) {
  const dialog = h("dialog.question", { "aria-label": title });
  const errorText = h("p.error", { role: "alert" });
  let submission = Promise.resolve(false);

  /** @param {FormValues} values */
  async function submitForm(values) {
    try {
      await onSubmit?.(values);
      dialog.close();
      return true;
    } catch (error) {
      if (!(error instanceof ProblemError)) throw error;
      if (dialog.open) errorText.textContent = formatSentence(error.message);
      else showErrorToast(formatSentence(error.message));
      return false;
    }
  }

  const form = renderForm(
    { class: "stack" },
    (values) => {
      submission = submitForm(values);
      return submission;
    },
    h("h2", title),
    description && h("p.muted", description),
    fields,
    errorText,
    h(
      "div.row.end",
      renderButton("Cancel", () => dialog.close()),
      renderSubmitButton(submitLabel, submitVariant),
    ),
  );
  dialog.append(form);
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      // Closing the dialog does not cancel a request in flight, so the result waits for it.
      resolve(submission);
    };
  });
}
