// Hash-based routing. The URL holds the whole state: `#/VIEW?c=COLLECTION&...`.

import { appendFields } from "../api/client.js";
import { emit } from "./events.js";
import { session } from "./session.js";

/** @typedef {Record<string, string | number | string[] | null | undefined>} RouteParams */

// These parameters change only what overlays a view, not the data that it loads.
const OVERLAY_PARAMS = { open: null, like: null, unlike: null };

/** @type {Map<string, number>} */
const scrollPositions = new Map();
let scrollPositionToRestore = 0;

/** Returns the view name and the parameters of the current URL. */
export function getRoute() {
  const [, view, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s) ?? [];
  return { view: view || "search", params: new URLSearchParams(query) };
}

/**
 * Returns the URL of a view of the current collection.
 * @param {string} view
 * @param {RouteParams} params
 */
export function buildViewUrl(view, params = {}) {
  return `#/${view}?${appendFields(new URLSearchParams(), { c: session.collectionName, ...params })}`;
}

/**
 * Returns the current URL with some parameters replaced.
 * @param {RouteParams} changes A null value removes its parameter.
 */
export function buildUpdatedUrl(changes) {
  const { view, params } = getRoute();
  for (const name of Object.keys(changes)) params.delete(name);
  if (!params.has("c")) params.set("c", session.collectionName);
  return `#/${view}?${appendFields(params, changes)}`;
}

/**
 * Returns `buildUpdatedUrl(changes)` without the open image. Links in a view need this, because
 * closing the viewer does not render them again.
 * @param {RouteParams} changes
 */
export function buildLinkUrl(changes) {
  return buildUpdatedUrl({ open: null, ...changes });
}

/** Returns a key that changes whenever the view has to load other data. */
export function getViewKey() {
  return buildUpdatedUrl(OVERLAY_PARAMS);
}

/**
 * Navigates to `url`.
 * @param {string} url
 * @param {{replace?: boolean}} options `replace` adds no history entry.
 */
export function navigateTo(url, { replace = false } = {}) {
  const replaced = replace || url === location.hash;
  if (replaced) history.replaceState(history.state, "", url);
  else history.pushState({ from: buildUpdatedUrl({}) }, "", url);
  emit("routechange", { replaced });
}

/**
 * Changes URL parameters in a new history entry.
 * @param {RouteParams} changes
 */
export function pushParams(changes) {
  navigateTo(buildUpdatedUrl(changes));
}

/**
 * Changes URL parameters in the current history entry.
 * @param {RouteParams} changes
 */
export function replaceParams(changes) {
  navigateTo(buildUpdatedUrl(changes), { replace: true });
}

/**
 * Removes a URL parameter. If that gives the previous URL, it goes back, to leave no history entry.
 * @param {string} name
 */
export function removeParam(name) {
  const changes = { [name]: null };
  if (history.state?.from === buildUpdatedUrl(changes)) history.back();
  else replaceParams(changes);
}

/** Restores the scroll position after Back or Forward, once a new grid has set its height. */
export function restoreScrollPosition() {
  setTimeout(() => scrollTo(0, scrollPositionToRestore));
}

function saveScrollPosition() {
  scrollPositions.set(getViewKey(), scrollY);
}

/**
 * Returns whether a click has a modifier that opens a link in a new tab or window.
 * @param {MouseEvent} event
 */
export function isModifiedClick(event) {
  return event.ctrlKey || event.metaKey || event.shiftKey;
}

/** Intercepts internal links and history traversal, and emits the first "routechange". */
export function startRouter() {
  history.scrollRestoration = "manual";
  addEventListener("scrollend", saveScrollPosition);
  addEventListener("popstate", () => {
    scrollPositionToRestore = scrollPositions.get(getViewKey()) ?? 0;
    emit("routechange", { traversed: true });
  });
  addEventListener("click", (event) => {
    saveScrollPosition();
    if (!(event.target instanceof Element)) return;
    const url = event.target.closest('a[href^="#/"]')?.getAttribute("href");
    if (!url || event.defaultPrevented || isModifiedClick(event)) return;
    event.preventDefault();
    navigateTo(url);
  });
  replaceParams({});
}
