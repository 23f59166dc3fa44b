// Helpers that do not depend on the DOM.

/**
 * Returns `value` limited to the range from `min` to `max`.
 * @param {number} value
 * @param {number} min
 * @param {number} max
 */
export function clamp(value, min, max) {
  return Math.min(Math.max(value, min), max);
}

/**
 * Resolves after `delayMs` milliseconds.
 * @param {number} delayMs
 * @returns {Promise<void>}
 */
export function sleep(delayMs) {
  return new Promise((resolve) => setTimeout(resolve, delayMs));
}

/**
 * Returns whether `key` is an own property of `object`. Use it for keys from the URL.
 * @template {object} T
 * @param {T} object
 * @param {string | null | undefined} key
 * @returns {key is keyof T & string}
 */
export function hasKey(object, key) {
  return typeof key === "string" && Object.hasOwn(object, key);
}

/**
 * Returns the 64-bit FNV-1a hash of `text` in hexadecimal. Web Crypto is not used, because browsers
 * provide it only over TLS.
 * @param {string} text
 */
export function hashString(text) {
  let hash = 0xcbf29ce484222325n;
  for (const byte of new TextEncoder().encode(text)) {
    hash = BigInt.asUintN(64, (hash ^ BigInt(byte)) * 0x100000001b3n);
  }
  return hash.toString(16).padStart(16, "0");
}
