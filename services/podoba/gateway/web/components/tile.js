// One image in a grid.

/** @import { ImageRef } from "../api/types.js" */
/** @import { Child } from "../core/dom.js" */

import { h } from "../core/dom.js";
import { getFileName } from "../core/format.js";
import { buildUpdatedUrl, isModifiedClick, pushParams } from "../core/router.js";
import { searchById } from "../search/query.js";
import { renderIconButton } from "./controls.js";
import { renderThumbnail } from "./images.js";

/**
 * Returns a thumbnail that opens the viewer, with a button that searches by the image.
 * @param {ImageRef} image
 * @param {AbortSignal} signal
 * @param {{caption?: Child, badge?: Child, actions?: Child}} slots
 */
export function renderTile({ id, source }, signal, { caption, badge, actions } = {}) {
  const fileName = getFileName(source);
  const link = h(
    "a.tile-link",
    { href: buildUpdatedUrl({ open: id }), title: fileName },
    renderThumbnail(id, signal, fileName),
  );
  link.addEventListener("click", (event) => {
    if (isModifiedClick(event)) return;
    event.preventDefault();
    pushParams({ open: id });
  });
  return h(
    "div.tile",
    link,
    badge && h("span.badge", badge),
    actions && h("div.actions", actions),
    renderIconButton("similar", `More like ${fileName}`, () => searchById(id), {
      title: "More like this",
    }),
    caption && h("div.caption", caption),
  );
}
