// Line icons with a 24 × 24 view box.

import { createSvgElement } from "./dom.js";

/**
 * Returns the SVG path data of a circle.
 * @param {number} x
 * @param {number} y
 * @param {number} radius
 */
function buildCirclePath(x, y, radius) {
  const arc = `a${radius} ${radius} 0 1 0`;
  return `M${x - radius} ${y}${arc} ${2 * radius} 0${arc} ${-2 * radius} 0`;
}

/**
 * Returns the SVG path data of a rectangle with rounded corners.
 * @param {number} x
 * @param {number} y
 * @param {number} width
 * @param {number} height
 */
function buildRectPath(x, y, width, height) {
  return `M${x + 2} ${y}h${width - 4}q2 0 2 2v${height - 4}q0 2-2 2h${4 - width}q-2 0-2-2v${4 - height}q0-2 2-2z`;
}

const PATHS = {
  search: `${buildCirclePath(10.5, 10.5, 6.5)}M15.5 15.5 20 20`,
  similar: `M4 8V6q0-2 2-2h2M16 4h2q2 0 2 2v2M20 16v2q0 2-2 2h-2M8 20H6q-2 0-2-2v-2${buildCirclePath(11.5, 11.5, 3)}M13.8 13.8 16 16`,
  image: `${buildRectPath(3, 4, 18, 16)}${buildCirclePath(8.5, 9.5, 1.4)}M4 18l5-4.5 3 2.5 4-5 5 5.5`,
  library:
    buildRectPath(3.5, 3.5, 7, 7) +
    buildRectPath(13.5, 3.5, 7, 7) +
    buildRectPath(3.5, 13.5, 7, 7) +
    buildRectPath(13.5, 13.5, 7, 7),
  explore: `${buildCirclePath(12, 12, 9)}M15.5 8.5l-2 5-5 2 2-5z`,
  copies: `${buildRectPath(8, 8, 12, 12)}M16 5q0-1-2-1H6Q4 4 4 6v8q0 2 1 2`,
  label: `M4 5q0-1 1-1h7l8 8q1 1 0 2l-6 6q-1 1-2 0l-8-8z${buildCirclePath(8.5, 8.5, 0.8)}`,
  concept: "M9.5 20.5h5M9 17h6v-1.5q0-1 1.2-2.2a6 6 0 1 0-8.4 0Q9 14.5 9 15.5z",
  pen: "M4 20l1-4.5L16 4.5q1-1 2 0L19.5 6q1 1 0 2L8.5 19zM14 6.5l3.5 3.5",
  colors: "M12 3.5q6.5 7 6.5 10.5a6.5 6.5 0 0 1-13 0Q5.5 10.5 12 3.5z",
  layout: `${buildRectPath(3, 4, 18, 16)}M3 11h18M11 11v9`,
  crop: "M7 3v12q0 2 2 2h12M3 7h12q2 0 2 2v12",
  regions: `${buildRectPath(3, 4, 18, 16)}M3 13q5-4 9 0t9-1M13 4q-3 4-1 9`,
  upload: "M12 16V4M7.5 8.5 12 4l4.5 4.5M4 15v3q0 2 2 2h12q2 0 2-2v-3",
  download: "M12 4v12M7.5 11.5 12 16l4.5-4.5M4 15v3q0 2 2 2h12q2 0 2-2v-3",
  folder: "M3 7q0-2 2-2h4l2 2.5h8q2 0 2 2V17q0 2-2 2H5q-2 0-2-2z",
  filter: "M4 7h16M7 12h10M10 17h4",
  check: "M5 12.5l4.5 4.5L19 7.5",
  close: "M6 6l12 12M18 6 6 18",
  plus: "M12 5v14M5 12h14",
  minus: "M5 12h14",
  left: "M14.5 5.5 8 12l6.5 6.5",
  right: "M9.5 5.5 16 12l-6.5 6.5",
  undo: "M8.5 5 4 9.5 8.5 14M4 9.5h10.5a5 5 0 0 1 0 10H11",
  retry: "M19.5 12a7.5 7.5 0 1 1-2.5-5.6M18 3v4h-4",
  trash: "M4 7h16M9.5 7V4.5h5V7M6 7l1 13h10l1-13",
  alert: `${buildCirclePath(12, 12, 9)}M12 7.5v5.5M12 16.3v.2`,
  question: `${buildCirclePath(12, 12, 9)}M9.5 9.7a2.5 2.5 0 1 1 3.6 2.2q-1.1.6-1.1 1.6M12 16.8v.2`,
  key: `${buildCirclePath(8, 15.5, 4)}M11 12.5 19.5 4M16.5 7l2.5 2.5`,
  theme: `${buildCirclePath(12, 12, 8.5)}M12 3.5v17M12 8h7M12 12h8.5M12 16h7`,
  star: "M12 4l2.4 5.2 5.6.7-4.2 3.8 1.1 5.6-4.9-2.8-4.9 2.8 1.1-5.6L4 9.9l5.6-.7z",
  fit: "M4 9V4h5M15 4h5v5M20 15v5h-5M9 20H4v-5",
};

/** @typedef {keyof typeof PATHS} IconName */

/**
 * Returns a decorative SVG icon.
 * @param {IconName} name
 */
export function renderIcon(name) {
  const path = createSvgElement("path", { d: PATHS[name] });
  return createSvgElement("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": true }, path);
}
