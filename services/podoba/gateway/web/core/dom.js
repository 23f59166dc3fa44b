// DOM helpers. Strings only ever become text nodes, so no name or label can inject markup.

/** @typedef {Node | string | number | false | null | undefined | Child[]} Child */
/** @typedef {Record<string, string | number>} Styles */
/**
 * @typedef {{
 *   [K in keyof HTMLElementEventMap as `on${K}`]?: (event: HTMLElementEventMap[K]) => unknown
 * } & { style?: Styles, [name: string]: unknown }} Attributes
 */
/**
 * The element type of a selector such as "a.button".
 * @template {string} S
 * @typedef {HTMLElementTagNameMap[
 *   (S extends `${infer Tag}.${string}` ? Tag : S) & keyof HTMLElementTagNameMap
 * ]} ElementFor
 */

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";
// These are assigned as properties, because the attributes only set the default state.
const PROPERTY_NAMES = new Set(["value", "checked"]);

/**
 * Returns a flat list of the children, without false, null, undefined and empty strings.
 * @param {Child} child
 * @returns {(Node | string)[]}
 */
function flattenChildren(child) {
  if (Array.isArray(child)) return child.flatMap(flattenChildren);
  if (!child && child !== 0) return [];
  return [child instanceof Node ? child : String(child)];
}

/**
 * Returns whether an argument of `h` is the attributes object, rather than a child.
 * @param {Attributes | Child} argument
 * @returns {argument is Attributes}
 */
function isAttributes(argument) {
  return argument?.constructor === Object;
}

/**
 * Sets attributes, properties, styles and event listeners. Null and undefined values are skipped.
 * @param {HTMLElement | SVGElement} element
 * @param {Attributes} attributes
 */
function setAttributes(element, { style, ...attributes }) {
  if (style) setStyles(element, style);
  for (const [name, value] of Object.entries(attributes)) {
    if (value === undefined || value === null) continue;
    if (name.startsWith("on")) {
      element.addEventListener(name.slice(2), /** @type {EventListener} */ (value));
    } else if (PROPERTY_NAMES.has(name)) {
      Reflect.set(element, name, value);
    } else if (typeof value === "boolean" && !name.startsWith("aria-")) {
      element.toggleAttribute(name, value);
    } else {
      element.setAttribute(name, String(value));
    }
  }
}

/**
 * Adds classes, children and attributes to a new element. Children come before attributes, because
 * the `value` of a select needs its options.
 * @param {HTMLElement | SVGElement} element
 * @param {string[]} classNames
 * @param {Attributes | Child} attributesOrChild
 * @param {Child[]} children
 */
function initializeElement(element, classNames, attributesOrChild, children) {
  if (classNames.length) element.classList.add(...classNames);
  if (isAttributes(attributesOrChild)) {
    element.append(...flattenChildren(children));
    setAttributes(element, attributesOrChild);
  } else {
    element.append(...flattenChildren([attributesOrChild, children]));
  }
}

/**
 * Creates an HTML element, in the hyperscript convention: `h("a.button", { href }, "text", child)`.
 * @template {string} S
 * @param {S} selector A tag name, followed by any `.class` names.
 * @param {Attributes | Child} [attributesOrChild]
 * @param {Child[]} children Arrays are flattened. False, null and undefined are omitted.
 * @returns {ElementFor<S>}
 */
export function h(selector, attributesOrChild, ...children) {
  const [tagName, ...classNames] = selector.split(".");
  const element = document.createElement(tagName);
  initializeElement(element, classNames, attributesOrChild, children);
  return /** @type {ElementFor<S>} */ (element);
}

/**
 * Creates an SVG element. The arguments are those of `h`.
 * @param {string} selector
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function createSvgElement(selector, attributes, ...children) {
  const [tagName, ...classNames] = selector.split(".");
  const element = document.createElementNS(SVG_NAMESPACE, tagName);
  initializeElement(element, classNames, attributes, children);
  return element;
}

/**
 * Sets CSS properties through the CSSOM, since the content security policy blocks style attributes.
 * @param {HTMLElement | SVGElement} element
 * @param {Styles} styles
 */
export function setStyles(element, styles) {
  for (const [name, value] of Object.entries(styles))
    element.style.setProperty(name, String(value));
}

/**
 * Returns a key that identifies a control across renders.
 * @param {Element} element
 */
function getFocusKey(element) {
  const label =
    element.getAttribute("aria-label") ?? (element.getAttribute("name") || element.textContent);
  return element.getAttribute("data-key") ?? `${element.tagName} ${label}`;
}

/**
 * Replaces the children of `parent`. If a descendant had the focus, the new control with the same
 * key receives it, or else `parent` does.
 * @param {HTMLElement} parent
 * @param {Child[]} children
 */
export function replaceContent(parent, ...children) {
  const { activeElement } = document;
  const focusKey =
    activeElement &&
    activeElement !== parent &&
    parent.contains(activeElement) &&
    getFocusKey(activeElement);
  parent.replaceChildren(...flattenChildren(children));
  if (!focusKey) return;
  /** @type {NodeListOf<HTMLElement>} */
  const controls = parent.querySelectorAll("a, button, input, select, [tabindex]");
  const replacement = [...controls].find(
    (control) => getFocusKey(control) === focusKey && !control.hasAttribute("disabled"),
  );
  if (!replacement) parent.tabIndex = -1;
  (replacement ?? parent).focus({ preventScroll: true });
}

/**
 * Returns whether the target of `event` is an element that matches `selector`.
 * @param {Event} event
 * @param {string} selector
 */
export function matchesTarget({ target }, selector) {
  return target instanceof Element && target.matches(selector);
}

/**
 * Returns whether a key press may trigger a shortcut: it has no modifier and is not in a field.
 * @param {KeyboardEvent} event
 */
export function isShortcutEvent(event) {
  const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
  return !hasModifier && !matchesTarget(event, "input, select, textarea");
}

/** Returns whether a modal dialog or the image viewer is open. */
export function isModalOpen() {
  return Boolean(document.querySelector("dialog[open]"));
}

/**
 * Returns the 2D rendering context of `canvas`.
 * @param {HTMLCanvasElement} canvas
 */
export function getContext2d(canvas) {
  const context = canvas.getContext("2d");
  if (!context) throw new Error("the canvas has no 2D rendering context");
  return context;
}
