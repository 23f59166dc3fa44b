// The entry point. Renders the shell, and keeps the view in sync with the URL.

/** @import { RouteChange } from "./core/events.js" */
/** @import { IconName } from "./core/icons.js" */

import { ProblemError } from "./api/errors.js";
import { renderMissingCollection } from "./components/collections.js";
import { installFileDropHandlers } from "./components/file-drop.js";
import { applyTheme, renderShell } from "./components/shell.js";
import { renderErrorState } from "./components/states.js";
import { syncViewer } from "./components/viewer.js";
import { h, replaceContent } from "./core/dom.js";
import { emit, on } from "./core/events.js";
import { getRoute, getViewKey, restoreScrollPosition, startRouter } from "./core/router.js";
import { openSession, selectCollection, session, tryRefresh } from "./core/session.js";
import { hasKey } from "./core/utils.js";
import * as concepts from "./views/concepts.js";
import * as duplicates from "./views/duplicates/index.js";
import * as explore from "./views/explore.js";
import * as labels from "./views/labels.js";
import * as library from "./views/library/index.js";
import { promptForApiKey } from "./views/login.js";
import * as search from "./views/search.js";

/**
 * Renders a mounted view for the URL's parameters. `signal` aborts at the next update.
 * @typedef {(params: URLSearchParams, signal: AbortSignal) => Promise<void> | void} UpdateView
 */
/**
 * The exports of a view module.
 * @typedef {object} View
 * @property {string} title
 * @property {IconName} icon
 * @property {(root: HTMLElement, signal: AbortSignal) => UpdateView} mount Renders the static parts
 *   into `root`. `signal` aborts when the view is unmounted.
 */

/** @satisfies {Record<string, View>} */
const VIEWS = { search, library, explore, duplicates, labels, concepts };

const mainElement = h("main", { id: "main", tabindex: -1 });
/** @type {{key: string, controller: AbortController, update: UpdateView} | undefined} */
let mountedView;
/** @type {{key: string, controller: AbortController} | undefined} */
let lastUpdate;

/**
 * Unmounts the current view, mounts the view `name`, and returns its state.
 * @param {keyof typeof VIEWS} name
 * @param {string} key Identifies the view and its collection.
 */
function mountView(name, key) {
  /** @type {View} */
  const view = VIEWS[name];
  mountedView?.controller.abort();
  const controller = new AbortController();
  const root = h(`div.view.${name}-view`);
  mainElement.replaceChildren(root);
  const update = session.status
    ? view.mount(root, controller.signal)
    : () => renderMissingCollection(root);
  document.title = `${view.title} · Podoba`;
  if (mountedView) {
    mainElement.focus({ preventScroll: true });
    // The collection may have been created since this tab last fetched the status.
    if (!session.status) tryRefresh();
  }
  return { key, controller, update };
}

/**
 * Renders the view of the current URL.
 * @param {RouteChange & {reload?: boolean}} options `reload` updates it even for the same URL.
 */
async function renderRoute({ reload = false, traversed = false, replaced = false }) {
  const { view, params } = getRoute();
  const name = hasKey(VIEWS, view) ? view : "search";
  selectCollection(params.get("c"));
  const mountKey = `${name} ${session.collectionName} ${Boolean(session.status)}`;
  const updateKey = `${mountKey} ${getViewKey()}`;
  if (mountKey !== mountedView?.key) mountedView = mountView(name, mountKey);
  emit("viewchange", name);
  syncViewer();
  if (updateKey === lastUpdate?.key && !reload) return;
  lastUpdate?.controller.abort();
  const controller = new AbortController();
  lastUpdate = { key: updateKey, controller };
  if (!reload && !traversed && !replaced) scrollTo(0, 0);
  await mountedView.update(params, controller.signal);
  if (traversed && !controller.signal.aborted) restoreScrollPosition();
}

/** Authenticates, renders the shell and starts the router. */
async function startApp() {
  applyTheme();
  try {
    while (!(await openSession())) await promptForApiKey(document.body);
  } catch (error) {
    if (!(error instanceof ProblemError)) throw error;
    const errorState = renderErrorState(error, () => location.reload());
    replaceContent(
      document.body,
      h("main.centered", h("h1.visually-hidden", "Podoba"), errorState),
    );
    return;
  }
  selectCollection(getRoute().params.get("c"));
  replaceContent(document.body, renderShell(VIEWS, mainElement));
  on("unauthorized", () => location.reload());
  on("routechange", renderRoute);
  on("reload", () => renderRoute({ reload: true }));
  installFileDropHandlers();
  startRouter();
}

startApp();
