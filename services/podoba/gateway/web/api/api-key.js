// Storage of the API key.

import { StoredValue } from "../core/storage.js";

const sessionKey = new StoredValue("key", "sessionStorage");
const persistentKey = new StoredValue("key");

/** Returns the stored API key, or null. */
export function getApiKey() {
  return sessionKey.get() ?? persistentKey.get();
}

/**
 * Stores the API key.
 * @param {string | null} key Null removes the key.
 * @param {boolean} persist Whether to keep it on the device, rather than for this tab only.
 */
export function setApiKey(key, persist = false) {
  sessionKey.set(persist ? null : key);
  persistentKey.set(persist ? key : null);
}
