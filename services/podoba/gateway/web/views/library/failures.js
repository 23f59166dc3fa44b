// The Failures tab: the images that could not be indexed, with their errors.

/** @import { ImageInfo } from "../../api/types.js" */

import { renderButton, renderIconButton } from "../../components/controls.js";
import { retryFailedImages } from "../../components/jobs.js";
import { confirmAndRemoveImages } from "../../components/selection.js";
import { renderEmptyState } from "../../components/states.js";
import { h } from "../../core/dom.js";
import { emit } from "../../core/events.js";
import { formatSentence, getFileName } from "../../core/format.js";
import { renderIcon } from "../../core/icons.js";
import { buildUpdatedUrl } from "../../core/router.js";
import { canWrite, session } from "../../core/session.js";

/** @param {{id?: string}} where An empty filter matches all failed images. */
async function retryAndReload(where) {
  await retryFailedImages(where);
  emit("reload");
}

/** @param {ImageInfo} image */
function renderFailureRow({ id, source, error }) {
  const fileName = getFileName(source);
  return h(
    "li",
    h("span.icon-badge.warning", renderIcon("alert")),
    h(
      "div.item-text",
      h("strong", fileName),
      source !== fileName && h("span.hint", { title: source }, source),
      h("p.muted", formatSentence(error ?? "no cause was recorded")),
    ),
    canWrite() && [
      renderIconButton("retry", `Try ${fileName} again`, () => retryAndReload({ id })),
      renderIconButton("trash", `Remove ${fileName}`, () => confirmAndRemoveImages([id])),
    ],
  );
}

/**
 * Returns the tab's content: the page of failed images at the URL's `cursor`.
 * @param {URLSearchParams} params
 * @param {AbortSignal} signal
 */
export async function loadFailuresTab(params, signal) {
  const { images, cursor } = await session.api.post("/list", {
    json: { where: "state=failed", cursor: params.get("cursor") },
    signal,
  });
  if (!images.length) {
    return renderEmptyState(
      "check",
      "Nothing failed",
      "A file that cannot be read is listed here, with the cause.",
    );
  }
  return [
    h(
      "div.toolbar",
      h("p.muted", "Mend or replace a file and add it again. If the cause was passing, try again."),
      canWrite() && renderButton("Try all again", () => retryAndReload({}), { icon: "retry" }),
    ),
    h("ul.rows.card", { "aria-label": "Failed images" }, images.map(renderFailureRow)),
    cursor && h("div.row.end", renderButton("Next page", buildUpdatedUrl({ cursor }))),
  ];
}
