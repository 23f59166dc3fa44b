// The sections of the viewer's details panel.

/** @import { ImageInfo, Region, Swatch } from "../api/types.js" */
/** @import { Child } from "../core/dom.js" */

import { h, replaceContent } from "../core/dom.js";
import {
  formatBytes,
  formatCondition,
  formatDateTime,
  formatDimensions,
  formatPercent,
} from "../core/format.js";
import { buildViewUrl } from "../core/router.js";
import { canWrite, session } from "../core/session.js";
import { buildPaletteQuery } from "../search/color-tool.js";
import { searchById } from "../search/query.js";
import { renderButton, renderColorDot, renderMeter } from "./controls.js";
import { showEditLabelsDialog } from "./labeling.js";
import { describeRegion, renderRegionOverlay } from "./regions.js";
import { loadInto } from "./states.js";

const QUALITY_FIELDS = /** @type {const} */ ([
  { name: "brightness", label: "Brightness" },
  { name: "colorfulness", label: "Colourfulness" },
  { name: "sharpness", label: "Sharpness" },
  { name: "texture", label: "Texture" },
]);

// Persists from one image to the next.
let areRegionsVisible = false;

/**
 * Returns a section of the details panel.
 * @param {string} title
 * @param {Child} content
 * @param {Child} [action] A control beside the title.
 */
export function renderSection(title, content, action) {
  return h("section.stack", h("div.row.space-between", h("h3.overline", title), action), content);
}

/**
 * Returns a chip that links to the images with a label.
 * @param {"given" | "suggested"} className
 * @param {string} label
 * @param {string} [detail]
 */
function renderLabelLink(className, label, detail) {
  const href = buildViewUrl("library", { where: formatCondition("any_label", label) });
  return h(`a.chip.${className}`, { href }, h("span", label), detail && h("span.muted", detail));
}

/**
 * Returns the section with an image's assigned and predicted labels.
 * @param {ImageInfo} image
 * @param {() => void} onEdit Is called after the user has saved other labels.
 */
export function renderLabelsSection(image, onEdit) {
  const chipList = h("div.chips");

  function updateChips() {
    const chips = [
      ...image.labels.map((label) => renderLabelLink("given", label)),
      ...image.predicted.map(({ label, confidence }) =>
        renderLabelLink("suggested", label, `suggested, ${formatPercent(confidence)}`),
      ),
    ];
    replaceContent(chipList, chips.length ? chips : h("p.hint", "None yet"));
  }

  async function editLabels() {
    if (!(await showEditLabelsDialog(image))) return;
    updateChips();
    onEdit();
  }

  updateChips();
  const editButton =
    canWrite() &&
    renderButton("Edit", editLabels, {
      icon: "pen",
      variant: "ghost",
      "aria-label": "Edit the labels",
    });
  return renderSection("Labels", chipList, editButton);
}

/** @param {Swatch} swatch */
function describeSwatch({ name, share }) {
  return `${name} ${formatPercent(share)}`;
}

/**
 * Returns the section with an image's palette, or null if it has none.
 * @param {ImageInfo} image
 */
export function renderPaletteSection({ palette }) {
  if (!palette.length) return null;
  const segments = palette.map((swatch) =>
    h("span", {
      title: `${describeSwatch(swatch)}, ${swatch.color}`,
      style: { background: swatch.color, flex: swatch.share },
    }),
  );
  const colorBar = h(
    "div.color-bar",
    { role: "img", "aria-label": palette.map(describeSwatch).join(", ") },
    segments,
  );
  const searchUrl = buildViewUrl("search", { color: buildPaletteQuery(palette) });
  const searchLink = renderButton("Search", searchUrl, {
    icon: "colors",
    variant: "ghost",
    "aria-label": "Search by these colours",
  });
  return renderSection("Palette", colorBar, searchLink);
}

/**
 * Returns a chip that searches by one region of an image.
 * @param {string} id
 * @param {Region} region
 */
function renderRegionChip(id, region) {
  const words = Object.values(region.words).filter(Boolean).join(", ");
  return renderButton(
    [renderColorDot(region.color), describeRegion(region)],
    () => searchById(id, { tool: "regions", regions: region.number }),
    { variant: "chip", title: `Search by this region: ${words}` },
  );
}

/**
 * Returns the section that shows and hides an image's regions.
 * @param {string} id
 * @param {HTMLElement} stage The image's container, which receives the overlay.
 * @param {AbortSignal} signal
 */
export function renderRegionsSection(id, stage, signal) {
  const chipList = h("div.chips");
  const toggleButton = renderButton("Show", toggleRegions, {
    icon: "regions",
    variant: "ghost",
    "aria-label": "Show the regions",
  });
  /** @type {SVGElement | null} */
  let overlay = null;

  async function loadRegions() {
    const segmentation = await session.api.get("/regions/{id}", { path: { id }, signal });
    if (!areRegionsVisible) return null;
    overlay ??= stage.appendChild(renderRegionOverlay(segmentation));
    return segmentation.regions.map((region) => renderRegionChip(id, region));
  }

  async function updateSection() {
    toggleButton.ariaPressed = String(areRegionsVisible);
    overlay?.remove();
    overlay = null;
    if (areRegionsVisible) await loadInto(chipList, signal, loadRegions, null);
    else replaceContent(chipList);
  }

  function toggleRegions() {
    areRegionsVisible = !areRegionsVisible;
    return updateSection();
  }

  updateSection();
  return renderSection("Regions", chipList, toggleButton);
}

/**
 * Returns a description list of the non-empty values, or null if there are none.
 * @param {[name: string, value: string | null | undefined][]} properties
 */
function renderProperties(properties) {
  const items = properties
    .filter(([, value]) => value)
    .map(([name, value]) => [h("dt", name), h("dd", value)]);
  return items.length ? h("dl.properties", items) : null;
}

/**
 * Returns the section with an image's file properties.
 * @param {ImageInfo} image
 */
export function renderFileSection(image) {
  const properties = renderProperties([
    ["Source", image.source],
    ["Pixels", formatDimensions(image)],
    ["File", image.format && `${image.format.toUpperCase()}, ${formatBytes(image.bytes ?? 0)}`],
    ["Date", image.date && formatDateTime(image.date)],
    ["Caption", image.caption],
    ["Keywords", image.keywords.join(", ")],
    ["RAW", image.twin],
    ["Id", image.id],
    ["Error", image.error],
  ]);
  return renderSection("File", properties);
}

/**
 * Returns the section with an image's metadata, or null if it has none.
 * @param {ImageInfo} image
 */
export function renderMetadataSection({ metadata }) {
  const properties = renderProperties(
    Object.entries(metadata).map(([key, value]) => [key, [value].flat().join(", ")]),
  );
  return properties && renderSection("Metadata", properties);
}

/**
 * Returns the section with an image's quality measures, or null if it has none.
 * @param {ImageInfo} image
 */
export function renderQualitiesSection(image) {
  const meters = QUALITY_FIELDS.flatMap(({ name, label }) => {
    const value = image[name];
    return typeof value === "number" ? [renderMeter(label, value)] : [];
  });
  return meters.length ? renderSection("Qualities", h("div", meters)) : null;
}
