// The tool for a search by an image: by all of it, by a box, or by some of its regions.

/** @import { Box } from "../components/boxes.js" */
/** @import { QueryImage, QueryImageRef } from "./query-image.js" */
/** @import { UpdateTool } from "./query.js" */

import { ProblemError } from "../api/errors.js";
import {
  BOX_KEYBOARD_HINT,
  enableBoxDrawing,
  normalizeBox,
  renderEditableBox,
} from "../components/boxes.js";
import { renderButton, renderIconButton, renderSegmentedControl } from "../components/controls.js";
import { setImageBlob } from "../components/images.js";
import { h, replaceContent } from "../core/dom.js";
import { ACCEPTED_IMAGE_TYPES, pickFiles } from "../core/files.js";
import { formatDimensions, formatSentence, getFileName } from "../core/format.js";
import { renderIcon } from "../core/icons.js";
import { fetchQueryImage, fetchQueryRegions, getQueryImageRef } from "./query-image.js";
import { parseBox, searchByFile, startSearch, updateQuery } from "./query.js";
import { renderRegionPicker } from "./region-picker.js";

const SELECTION_TOOL_OPTIONS = [
  { value: "whole", label: "Whole" },
  { value: "box", label: "Box" },
  { value: "regions", label: "Regions" },
];
const DEFAULT_BOX = [0.25, 0.25, 0.5, 0.5];

/**
 * Returns the name of the active selection tool.
 * @param {URLSearchParams} params
 */
function getSelectionTool(params) {
  if (params.has("box")) return "box";
  if (params.has("regions")) return "regions";
  return params.get("tool") ?? "whole";
}

/**
 * Switches the selection tool, and clears the selection and the plan.
 * @param {string} tool
 */
function setSelectionTool(tool) {
  updateQuery({
    tool: tool === "whole" ? null : tool,
    box: null,
    regions: null,
    plan: null,
    using: null,
  });
}

/**
 * Makes `stage` a box editor, and returns its hint and its button.
 * @param {HTMLElement} stage
 * @param {QueryImage} image
 * @param {URLSearchParams} params
 */
function renderBoxPicker(stage, image, params) {
  /** @param {Box} box */
  function searchByBox([x, y, width, height]) {
    const pixelBox = [
      Math.max(0, Math.round(x * image.width)),
      Math.max(0, Math.round(y * image.height)),
      Math.max(1, Math.round(width * image.width)),
      Math.max(1, Math.round(height * image.height)),
    ];
    updateQuery({ box: pixelBox.join(",") });
  }

  enableBoxDrawing(stage, searchByBox);
  const boxText = params.get("box");
  if (boxText === null) {
    return [
      h("p.hint", "Drag over the thing to look for."),
      renderButton("Place a box", () => searchByBox(DEFAULT_BOX), { icon: "crop" }),
    ];
  }
  const currentBox = normalizeBox(parseBox(boxText), image);
  stage.append(renderEditableBox(currentBox, "The box to look for", searchByBox));
  return h("p.hint", `Drag the box or its corner. ${BOX_KEYBOARD_HINT}`);
}

async function pickQueryFile() {
  const [file] = await pickFiles({ accept: ACCEPTED_IMAGE_TYPES });
  if (file) searchByFile(file);
}

function renderDropZone() {
  return h(
    "button.drop-zone",
    { type: "button", onclick: pickQueryFile },
    h("span.icon-badge", renderIcon("upload")),
    h("strong", "Choose an image"),
    h("span.hint", "or drop or paste one anywhere"),
  );
}

/**
 * Loads the query image, and returns it with its selection controls.
 * @param {QueryImageRef} ref
 * @param {URLSearchParams} params
 * @param {AbortSignal} signal
 */
async function loadImageEditor(ref, params, signal) {
  const image = await fetchQueryImage(ref, signal);
  const tool = getSelectionTool(params);
  const fileName = getFileName(image.source);
  const preview = h("img", { alt: `The query, ${fileName}`, draggable: "false" });
  setImageBlob(preview, image.blob);
  const stage = h(
    "div.stage",
    { style: { "--aspect-ratio": image.width / image.height } },
    preview,
  );
  const segmentation = tool === "regions" && (await fetchQueryRegions(ref, signal));
  await preview.decode().catch(() => {});
  const caption = h(
    "div.row.space-between.tight",
    h(
      "div.item-text",
      h("strong", { title: image.source }, fileName),
      h("span.hint", formatDimensions(image)),
    ),
    renderIconButton("upload", "Choose another image", pickQueryFile),
    renderIconButton("close", "Remove the image", () =>
      startSearch("image", { text: params.get("text") }),
    ),
  );
  return [
    h(
      tool === "whole" ? "div.query-image.whole" : "div.query-image",
      h("div.easel", stage),
      caption,
    ),
    renderSegmentedControl("The part to look for", SELECTION_TOOL_OPTIONS, tool, setSelectionTool),
    tool === "box" && renderBoxPicker(stage, image, params),
    segmentation && renderRegionPicker(stage, segmentation, params),
  ];
}

/**
 * Mounts the image tool in `root`.
 * @param {HTMLElement} root
 * @returns {UpdateTool}
 */
export function mountImageTool(root) {
  /** @type {string | undefined} */
  let displayedKey;
  return async (params, signal, isFileReadable) => {
    const ref = getQueryImageRef(params);
    const isNewImage = ref?.key !== displayedKey;
    displayedKey = ref?.key;
    if (!ref) {
      replaceContent(root, renderDropZone());
      return;
    }
    if (isNewImage) replaceContent(root, h("div.skeleton.query"));
    try {
      // A file's preview waits for the search, so that it does not compete with the results.
      const canDisplay = params.has("id") || (await isFileReadable);
      const content = canDisplay ? await loadImageEditor(ref, params, signal) : renderDropZone();
      if (!signal.aborted) replaceContent(root, content);
    } catch (error) {
      if (signal.aborted) return;
      if (!(error instanceof ProblemError)) throw error;
      replaceContent(root, renderDropZone(), h("p.error", formatSentence(error.message)));
    }
  };
}
