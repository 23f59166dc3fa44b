// A color picker with the basic colors that the API knows by name.

import { h } from "../core/dom.js";
import { capitalize } from "../core/format.js";
import { hasKey } from "../core/utils.js";

export const COLORS = {
  red: "#d92b2b",
  orange: "#f28a1d",
  yellow: "#f5d327",
  green: "#3f9b3a",
  blue: "#2f74d8",
  purple: "#8346c2",
  pink: "#f291b8",
  brown: "#80522d",
  white: "#ffffff",
  grey: "#8c8c8c",
  black: "#111111",
};
const DEFAULT_CUSTOM_COLOR = "#14a39a";

/**
 * Returns the hex code of a basic color's name, and any other color unchanged.
 * @param {string} color
 */
export function toCssColor(color) {
  return hasKey(COLORS, color) ? COLORS[color] : color;
}

/**
 * Returns a button for each basic color, and the browser's picker for any other.
 * @param {string} label The accessible name.
 * @param {string[]} selectedColors
 * @param {(color: string) => void} onSelect Receives a name, or a hex code from the picker.
 */
export function renderSwatches(label, selectedColors, onSelect) {
  const buttons = Object.entries(COLORS).map(([name, hexCode]) =>
    h("button.swatch", {
      type: "button",
      title: capitalize(name),
      "aria-label": capitalize(name),
      "aria-pressed": selectedColors.includes(name),
      style: { background: hexCode },
      onclick: () => onSelect(name),
    }),
  );
  const picker = h("input.swatch", {
    type: "color",
    value: selectedColors.findLast((color) => /^#[\da-f]{6}$/.test(color)) ?? DEFAULT_CUSTOM_COLOR,
    title: "Another colour",
    "aria-label": "Another colour",
  });
  picker.addEventListener("change", () => onSelect(picker.value));
  return h("div.swatches", { role: "group", "aria-label": label }, buttons, picker);
}
