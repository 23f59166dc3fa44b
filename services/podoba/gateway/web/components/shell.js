// The application shell: navigation, collection picker, theme toggle and sign-out.

/** @import { View } from "../main.js" */

import { getApiKey, setApiKey } from "../api/api-key.js";
import { h, replaceContent } from "../core/dom.js";
import { on } from "../core/events.js";
import { formatCount } from "../core/format.js";
import { renderIcon } from "../core/icons.js";
import { clearQueryFiles } from "../core/query-files.js";
import { buildViewUrl, getRoute, navigateTo } from "../core/router.js";
import { canWrite, session } from "../core/session.js";
import { StoredValue } from "../core/storage.js";
import { activityPanel } from "./activity.js";
import { showCreateCollectionDialog } from "./collections.js";
import { renderButton, renderIconButton, renderSelect } from "./controls.js";
import { liveRegions } from "./notifications.js";

const storedTheme = new StoredValue("theme");

/** Applies the stored theme. Without one, the page follows the system. */
export function applyTheme() {
  document.documentElement.dataset.theme = storedTheme.get() ?? "";
}

/** Switches between light and dark. Switching to the system's theme clears the stored one. */
function toggleTheme() {
  const systemTheme = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const nextTheme = (storedTheme.get() ?? systemTheme) === "dark" ? "light" : "dark";
  storedTheme.set(nextTheme === systemTheme ? null : nextTheme);
  applyTheme();
}

/** Deletes the API key and the stored query images, and reloads the page. */
async function signOut() {
  setApiKey(null);
  await clearQueryFiles();
  location.reload();
}

/** Returns the logo image. */
export function renderLogo() {
  return h("img", { src: "page/logo.svg", alt: "", width: 28, height: 28 });
}

/** Returns the select that switches the collection. It updates itself. */
function renderCollectionPicker() {
  const picker = h("label.picker");
  let renderedKey = "";

  function updatePicker() {
    const { collections, collectionName } = session;
    const names = [...new Set([...collections.map(({ name }) => name), collectionName])].sort();
    const key = `${collectionName} ${names}`;
    // Replacing the select would close its open dropdown.
    if (key === renderedKey) return;
    renderedKey = key;
    const options = names.map((name) => ({ value: name, label: name }));
    const select = renderSelect("collection", options, collectionName, (name) =>
      navigateTo(buildViewUrl(getRoute().view, { c: name })),
    );
    replaceContent(picker, h("span.visually-hidden", "Collection"), select);
  }

  on("viewchange", updatePicker);
  on("status", updatePicker);
  return picker;
}

/** Returns the current collection's image count. It updates itself. */
function renderImageCount() {
  const element = h("span.image-count");
  function updateCount() {
    element.textContent = session.status ? formatCount(session.status.images, "image") : "";
  }
  on("viewchange", updateCount);
  on("status", updateCount);
  return element;
}

/**
 * Returns the children of <body>.
 * @param {Record<string, View>} views By name, in the order of the navigation.
 * @param {HTMLElement} mainElement
 */
export function renderShell(views, mainElement) {
  const navigation = h("nav.main-nav", { "aria-label": "Views" });
  const homeLink = h("a.brand", { "aria-label": "Podoba" }, renderLogo(), h("span", "Podoba"));
  on("viewchange", (currentName) => {
    const links = Object.entries(views).map(([name, { icon, title }]) =>
      h(
        "a",
        { href: buildViewUrl(name), "aria-current": name === currentName ? "page" : null },
        renderIcon(icon),
        title,
      ),
    );
    replaceContent(navigation, links);
    homeLink.href = buildViewUrl("search");
  });
  const actions = h(
    "div.header-actions",
    renderImageCount(),
    renderCollectionPicker(),
    canWrite() && renderIconButton("plus", "New collection", showCreateCollectionDialog),
    renderIconButton("theme", "Switch between light and dark", toggleTheme),
    getApiKey() && renderIconButton("key", "Forget the API key", signOut),
  );
  const skipButton = renderButton("Skip to the content", () => mainElement.focus(), {
    variant: "skip",
  });
  const header = h("header.top", skipButton, homeLink, navigation, actions);
  return [header, mainElement, activityPanel, liveRegions];
}
