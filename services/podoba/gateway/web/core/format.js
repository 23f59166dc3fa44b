// Formatting of values as text.

const BYTE_UNITS = ["B", "KB", "MB", "GB"];
export const MAX_NAME_LENGTH = 63;

/**
 * Returns `value` with thousands separators.
 * @param {number} value
 */
export function formatNumber(value) {
  return value.toLocaleString("en");
}

/**
 * Returns a count with its noun: "1 image", "2 images".
 * @param {number} count
 * @param {string} noun
 */
export function formatCount(count, noun) {
  return `${formatNumber(count)} ${count === 1 ? noun : `${noun}s`}`;
}

/**
 * Returns a fraction as a whole percentage.
 * @param {number} fraction
 */
export function formatPercent(fraction) {
  return `${Math.round(fraction * 100)}%`;
}

/**
 * Returns "width × height", or an empty string if the size is unknown.
 * @param {{width?: number | null, height?: number | null}} image
 */
export function formatDimensions({ width, height }) {
  return width && height ? `${formatNumber(width)} × ${formatNumber(height)}` : "";
}

/**
 * Returns a duration in milliseconds, with one decimal below 10 ms.
 * @param {number} durationMs
 */
export function formatDuration(durationMs) {
  return `${durationMs < 10 ? durationMs.toFixed(1) : Math.round(durationMs)} ms`;
}

/**
 * Returns a file size in decimal units.
 * @param {number} byteCount
 */
export function formatBytes(byteCount) {
  const exponent = Math.min(3, Math.floor(Math.log10(Math.max(byteCount, 1)) / 3));
  return `${(byteCount / 1000 ** exponent).toFixed(exponent > 1 ? 1 : 0)} ${BYTE_UNITS[exponent]}`;
}

/**
 * Returns an ISO 8601 timestamp in the user's locale.
 * @param {string} timestamp
 */
export function formatDateTime(timestamp) {
  return new Date(timestamp).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
}

/**
 * Returns a server message as a sentence. It is capitalized only if it starts with a plain word,
 * because many messages start with a file name.
 * @param {string} message
 */
export function formatSentence(message) {
  const text = /^[a-z]+ /.test(message) ? capitalize(message) : message;
  return /[.?!]$/.test(text) ? text : `${text}.`;
}

/**
 * Returns the filter condition `field="value"`. The quotes keep the value from being split.
 * @param {string} field
 * @param {string} value
 */
export function formatCondition(field, value) {
  return `${field}="${value}"`;
}

/**
 * Returns the last component of a path or URL.
 * @param {string} source
 */
export function getFileName(source) {
  return source.split(/[\\/]/).findLast(Boolean) ?? source;
}

/**
 * Returns `text` with its first character in upper case.
 * @param {string} text
 */
export function capitalize(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/**
 * Removes the backticks that mark identifiers in the server's texts.
 * @param {string} text
 */
export function stripBackticks(text) {
  return text.replaceAll("`", "");
}

/**
 * Returns `text` reduced to a valid template or collection name, which may be empty.
 * @param {string} text
 */
export function slugify(text) {
  return text
    .normalize("NFD")
    .replace(/\p{M}/gu, "")
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, "-")
    .replace(/^-|-$/g, "")
    .slice(0, MAX_NAME_LENGTH);
}
