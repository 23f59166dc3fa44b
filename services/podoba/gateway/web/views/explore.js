// The Explore view: the collection without a query, as clusters, a map and outliers.

/** @import { Cluster, CollectionRequest, MapPoint, Overview } from "../api/types.js" */
/** @import { UpdateView } from "../main.js" */

import { renderEmptyCollection } from "../components/collections.js";
import {
  renderButton,
  renderColorDot,
  renderSegmentedControl,
  renderSelect,
  renderViewHeader,
} from "../components/controls.js";
import { renderFilters, renderFilterWarnings } from "../components/filters.js";
import { getClusterColor, renderImageMap } from "../components/image-map.js";
import { renderLazyThumbnail } from "../components/images.js";
import { loadInto, renderEmptyState, renderNoFilterMatches } from "../components/states.js";
import { renderTile } from "../components/tile.js";
import { setViewerGallery } from "../components/viewer.js";
import { renderGrid } from "../components/virtual-grid.js";
import { TtlCache } from "../core/cache.js";
import { h, replaceContent } from "../core/dom.js";
import { formatCount, formatNumber } from "../core/format.js";
import { buildLinkUrl, pushParams } from "../core/router.js";
import { requireStatus, session } from "../core/session.js";

/** @typedef {CollectionRequest<"post", "/browse">["json"]["map"]} MapMethod */

export const title = "Explore";
export const icon = "explore";

const TABS = [
  { value: "clusters", label: "Clusters", render: renderClustersTab },
  { value: "map", label: "Map", render: renderMapTab },
  { value: "outliers", label: "Outliers", render: renderOutliersTab },
];
const MAP_METHOD_OPTIONS = [
  { value: "", label: "Automatic layout" },
  { value: "isomap", label: "Isomap" },
  { value: "lle", label: "LLE" },
  { value: "mds", label: "MDS" },
];
const THUMBNAILS_PER_CARD = 4;

/** @type {TtlCache<Overview>} */
const overviewCache = new TtlCache({ maxSize: 4, ttlMs: 600_000 });

/**
 * @param {URLSearchParams} params
 * @param {AbortSignal} signal
 */
function fetchOverview(params, signal) {
  // The server reports an unknown method.
  const map = /** @type {MapMethod} */ (params.get("map"));
  const where = params.getAll("where");
  return overviewCache.getOrLoad(JSON.stringify([session.collectionName, map, where]), () =>
    session.api.post("/browse", { json: { map, where }, signal }),
  );
}

/** @param {Overview} overview */
function describeOverview({ total, images, clusters }) {
  const prefix = images.length < total ? `A sample of ${formatNumber(images.length)} of ` : "";
  return `${prefix}${formatCount(total, "image")}, in ${formatCount(clusters.length, "cluster")}`;
}

/**
 * Returns a grid of images, and makes them the viewer's gallery.
 * @param {string} label
 * @param {MapPoint[]} images
 * @param {AbortSignal} signal
 */
function renderImageGrid(label, images, signal) {
  const list = { items: images };
  setViewerGallery(list, signal);
  return renderGrid({ label, list, renderItem: renderTile, signal });
}

/**
 * @param {Cluster} cluster
 * @param {AbortSignal} signal
 */
function renderClusterCard({ number, size, representatives }, signal) {
  const thumbnails = representatives
    .slice(0, THUMBNAILS_PER_CARD)
    .map(({ id }) => renderLazyThumbnail(id, signal));
  const caption = h(
    "div.row",
    renderColorDot(getClusterColor(number)),
    h("strong", `Cluster ${number}`),
    h("span.muted", formatCount(size, "image")),
  );
  return h(
    "li",
    h("a.card", { href: buildLinkUrl({ cluster: number }) }, h("div.mosaic", thumbnails), caption),
  );
}

/**
 * Returns the images of the URL's cluster, or else a card for each cluster.
 * @param {Overview} overview
 * @param {AbortSignal} signal
 * @param {URLSearchParams} params
 */
function renderClustersTab({ clusters, images }, signal, params) {
  const selected = clusters.find(({ number }) => number === Number(params.get("cluster")));
  if (!selected)
    return h(
      "ul.cards",
      clusters.map((cluster) => renderClusterCard(cluster, signal)),
    );
  const name = `Cluster ${selected.number}`;
  const backLink = renderButton("All clusters", buildLinkUrl({ cluster: null }), {
    icon: "left",
    variant: "ghost",
  });
  const members = images.filter((image) => image.cluster === selected.number);
  return [
    h("div.row", backLink, h("h2", name), h("span.muted", formatCount(selected.size, "image"))),
    renderImageGrid(name, members, signal),
  ];
}

/**
 * @param {Overview} overview
 * @param {AbortSignal} signal
 */
function renderMapTab({ images }, signal) {
  setViewerGallery({ items: images }, signal);
  return renderImageMap(images, signal);
}

/**
 * @param {Overview} overview
 * @param {AbortSignal} signal
 */
function renderOutliersTab({ outliers }, signal) {
  if (!outliers.length) {
    return renderEmptyState("check", "No outliers", "Every image has others like it.");
  }
  return [
    h("p.muted", "The images least like any other, the strangest first."),
    renderImageGrid("Outliers", outliers, signal),
  ];
}

/**
 * Mounts the view in `root`.
 * @param {HTMLElement} root
 * @returns {UpdateView}
 */
export function mount(root) {
  const summary = h("span", "Images that are alike, side by side.");
  const toolbar = h("div.toolbar");
  const container = h("div.stack");
  root.append(renderViewHeader(title, summary), toolbar, container);
  return (params, signal) => {
    const tab = TABS.find(({ value }) => value === params.get("tab")) ?? TABS[0];
    const methodSelect = renderSelect("map", MAP_METHOD_OPTIONS, params.get("map") ?? "", (map) =>
      pushParams({ map }),
    );
    methodSelect.ariaLabel = "Map method";
    replaceContent(
      toolbar,
      renderSegmentedControl("Show", TABS, tab.value, (value) =>
        pushParams({ tab: value, cluster: null }),
      ),
      h("div.row", tab.value === "map" && methodSelect, renderFilters(params)),
    );
    return loadInto(container, signal, async () => {
      if (!requireStatus().images) return renderEmptyCollection();
      const overview = await fetchOverview(params, signal);
      const warnings = renderFilterWarnings(overview.warnings);
      if (!overview.images.length) return [warnings, renderNoFilterMatches()];
      summary.textContent = describeOverview(overview);
      return [warnings, tab.render(overview, signal, params)];
    });
  };
}
