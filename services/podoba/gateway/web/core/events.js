// The application's event bus.

/**
 * @typedef {object} RouteChange
 * @property {boolean} [replaced] The current history entry was replaced.
 * @property {boolean} [traversed] The user went back or forward.
 */
/**
 * The events, each with the type of its detail.
 * @typedef {object} EventDetails
 * @property {RouteChange} routechange The URL changed.
 * @property {string} viewchange The view of this name, or another collection, is displayed.
 * @property {void} reload The view must load its data again.
 * @property {void} status The status of the collections was fetched.
 * @property {void} changed Images or labels changed, so cached data is stale.
 * @property {void} uploaded An upload ended.
 * @property {void} unauthorized The API key is no longer valid.
 */

const bus = new EventTarget();

/**
 * Calls the listeners of an event.
 * @template {keyof EventDetails} Name
 * @param {Name} name
 * @param {EventDetails[Name]} [detail]
 */
export function emit(name, detail) {
  bus.dispatchEvent(new CustomEvent(name, { detail }));
}

/**
 * Adds an event listener.
 * @template {keyof EventDetails} Name
 * @param {Name} name
 * @param {(detail: EventDetails[Name]) => unknown} listener
 * @param {AbortSignal} [signal] Removes the listener when it aborts.
 */
export function on(name, listener, signal) {
  bus.addEventListener(
    name,
    (event) => listener(/** @type {CustomEvent<EventDetails[Name]>} */ (event).detail),
    { signal },
  );
}
