// Toasts, inline notes and screen reader announcements.

/** @import { Child } from "../core/dom.js" */

import { h } from "../core/dom.js";
import { renderIcon } from "../core/icons.js";

const TOAST_DURATION_MS = 4000;
const ERROR_TOAST_DURATION_MS = 10_000;

const toastContainer = h("div.toasts", { role: "status" });
const announcer = h("div.visually-hidden", { role: "status" });

export const liveRegions = [toastContainer, announcer];

/**
 * Announces a message to screen readers only.
 * @param {string} message
 */
export function announceMessage(message) {
  announcer.textContent = message;
}

/**
 * Shows a toast, which replaces the previous one.
 * @param {string} message
 * @param {"check" | "alert"} icon
 */
export function showToast(message, icon = "check", durationMs = TOAST_DURATION_MS) {
  // A modal dialog covers everything outside it, and makes that inert for screen readers.
  const parent = [...document.querySelectorAll("dialog[open]")].at(-1) ?? document.body;
  parent.append(toastContainer);
  const toast = h("div.toast", renderIcon(icon), h("span", message));
  toastContainer.replaceChildren(toast);
  setTimeout(() => toast.remove(), durationMs);
}

/**
 * Shows an error as a toast.
 * @param {string} message
 */
export function showErrorToast(message) {
  showToast(message, "alert", ERROR_TOAST_DURATION_MS);
}

/**
 * Returns an inline warning.
 * @param {string} message
 * @param {Child} [action]
 */
export function renderNote(message, action) {
  return h("div.note", renderIcon("alert"), h("p", message), action);
}
