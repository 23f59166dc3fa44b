// The tool for a search by a layout of boxes, each with a color or a region concept.

/** @import { Concept } from "../api/types.js" */
/** @import { Box } from "../components/boxes.js" */
/** @import { UpdateTool } from "./query.js" */

import { BOX_KEYBOARD_HINT, enableBoxDrawing, renderEditableBox } from "../components/boxes.js";
import {
  renderButton,
  renderField,
  renderOption,
  renderRemovableChip,
} from "../components/controls.js";
import { h, replaceContent, setStyles } from "../core/dom.js";
import { capitalize } from "../core/format.js";
import { hasKey } from "../core/utils.js";
import { fetchConcepts } from "./concept-tool.js";
import { updateQuery } from "./query.js";
import { COLORS, toCssColor } from "./swatches.js";

/**
 * `word` is the name of a color or a concept.
 * @typedef {{word: string, box: Box}} LayoutItem
 */

// The "Add a box" button, which needs no pointer, cycles through these.
const PRESET_BOXES = [
  [0, 0, 1, 0.4],
  [0, 0.6, 1, 0.4],
  [0.35, 0.3, 0.3, 0.4],
  [0, 0.3, 0.3, 0.4],
  [0.7, 0.3, 0.3, 0.4],
];

/**
 * Parses an `arrangement` parameter, such as "sky:0,0,1,0.4 brown:0.1,0.6,0.8,0.3".
 * @param {string} text
 * @returns {LayoutItem[]}
 */
function parseLayout(text) {
  return [...text.matchAll(/(\S+):(\S+)/g)].map(([, word, coordinates]) => ({
    word,
    box: coordinates.split(",").map(Number),
  }));
}

/**
 * Searches by a layout. Coordinates are rounded down, so that no box extends past the stage.
 * @param {LayoutItem[]} items
 */
function searchByLayout(items) {
  const terms = items.map(
    ({ word, box }) => `${word}:${box.map((value) => Math.floor(value * 100 + 1e-6) / 100)}`,
  );
  updateQuery({ mode: "layout", arrangement: terms.join(" ") });
}

/**
 * Returns the CSS color of a box. A concept gets the first color in its definition.
 * @param {string} word
 * @param {Concept[]} concepts
 */
function getBoxColor(word, concepts) {
  const definitionWords = concepts.find(({ name }) => name === word)?.definition.match(/\w+/g);
  if (!definitionWords) return toCssColor(word);
  return toCssColor(definitionWords.find((candidate) => hasKey(COLORS, candidate)) ?? "green");
}

/**
 * @param {string} label
 * @param {string[]} names
 */
function renderOptionGroup(label, names) {
  return h(
    "optgroup",
    { label },
    names.map((name) => renderOption({ value: name, label: capitalize(name) })),
  );
}

/**
 * Returns the stage with an editable box for each item.
 * @param {LayoutItem[]} items
 * @param {Concept[]} concepts
 */
function renderLayoutStage(items, concepts) {
  const boxElements = items.map(({ word, box }, index) => {
    const element = renderEditableBox(
      box,
      `Box ${index + 1}, ${word}`,
      (newBox) => searchByLayout(items.with(index, { word, box: newBox })),
      h("span.box-label", word),
    );
    setStyles(element, { "--box-color": getBoxColor(word, concepts) });
    return element;
  });
  return h("div.stage.page", { style: { "--aspect-ratio": 4 / 3 } }, boxElements);
}

/**
 * Mounts the layout tool in `root`.
 * @param {HTMLElement} root
 * @returns {UpdateTool}
 */
export function mountLayoutTool(root) {
  const wordSelect = h(
    "select",
    { name: "word", value: "blue" },
    renderOptionGroup("Colours", Object.keys(COLORS)),
  );
  const stageContainer = h("div");
  const chipList = h("div.chips");
  /** @type {LayoutItem[]} */
  let items = [];
  /** @type {Concept[] | undefined} */
  let concepts;

  function addBox(box = PRESET_BOXES[items.length % PRESET_BOXES.length]) {
    items = [...items, { word: wordSelect.value, box }];
    searchByLayout(items);
  }

  replaceContent(
    root,
    stageContainer,
    h("p.hint", `Choose what, then drag on the page to say where. ${BOX_KEYBOARD_HINT}`),
    h(
      "div.row.bottom",
      renderField("What", wordSelect),
      renderButton("Add a box", addBox, { icon: "plus" }),
    ),
    chipList,
  );

  return async (params, signal) => {
    if (!concepts) {
      const fetchedConcepts = await fetchConcepts(signal);
      if (signal.aborted) return;
      concepts = fetchedConcepts;
      wordSelect.prepend(
        renderOptionGroup(
          "Concepts",
          concepts.map(({ name }) => name),
        ),
      );
    }
    items = parseLayout(params.get("arrangement") ?? "");
    const stage = renderLayoutStage(items, concepts);
    enableBoxDrawing(stage, addBox);
    replaceContent(stageContainer, stage);
    const chips = items.map(({ word }, index) =>
      renderRemovableChip(
        word,
        () => searchByLayout(items.toSpliced(index, 1)),
        `Remove box ${index + 1}, ${word}`,
      ),
    );
    replaceContent(chipList, chips);
  };
}
