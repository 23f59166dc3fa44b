// The tool for a search by a saved template, or by a description of regions in words.

/** @import { Concept } from "../api/types.js" */
/** @import { UpdateTool } from "./query.js" */

import { ProblemError } from "../api/errors.js";
import { renderField, renderForm, renderSubmitButton } from "../components/controls.js";
import { h, replaceContent } from "../core/dom.js";
import { requireStatus, session } from "../core/session.js";
import { updateQuery } from "./query.js";

/**
 * Returns the collection's region concepts, or an empty array if the request fails or is aborted.
 * @param {AbortSignal} signal
 */
export async function fetchConcepts(signal) {
  try {
    return (await session.api.get("/concepts", { signal })).concepts;
  } catch (error) {
    if (error instanceof ProblemError || signal.aborted) return [];
    throw error;
  }
}

/** @param {{concept?: string, template?: string}} query The omitted field is cleared. */
function searchByConcept({ concept, template }) {
  updateQuery({ mode: "concept", concept, template });
}

/**
 * Returns a titled group of toggle chips, or null if `names` is empty.
 * @param {string} title
 * @param {string[]} names
 * @param {string | null} selectedName
 * @param {(name: string) => void} onSelect
 */
function renderChipGroup(title, names, selectedName, onSelect) {
  if (!names.length) return null;
  const chips = names.map((name) =>
    h(
      "button.chip",
      {
        type: "button",
        "aria-pressed": name === selectedName,
        "data-key": `${title} ${name}`,
        onclick: () => onSelect(name),
      },
      h("span", name),
    ),
  );
  return h("div.field", h("h2.overline", title), h("div.chips", chips));
}

/**
 * Mounts the concept tool in `root`.
 * @param {HTMLElement} root
 * @returns {UpdateTool}
 */
export function mountConceptTool(root) {
  /** @type {Concept[] | undefined} */
  let cachedConcepts;
  return async (params, signal) => {
    const concepts = cachedConcepts ?? (await fetchConcepts(signal));
    if (signal.aborted) return;
    cachedConcepts = concepts;
    const input = h("input", {
      name: "concept",
      value: params.get("concept"),
      placeholder: "sky and grass",
      autocomplete: "off",
    });
    replaceContent(
      root,
      renderForm(
        { class: "row bottom" },
        ({ concept }) => searchByConcept({ concept: concept.trim() }),
        renderField("Regions in words", input),
        renderSubmitButton("Find"),
      ),
      h(
        "p.hint",
        "Colours, places, sizes and textures, joined by and, or and not: “large red round”.",
      ),
      renderChipGroup(
        "Saved concepts",
        requireStatus().templates,
        params.get("template"),
        (template) => searchByConcept({ template }),
      ),
      renderChipGroup(
        "Kinds of region",
        concepts.map(({ name }) => name),
        params.get("concept"),
        (concept) => searchByConcept({ concept }),
      ),
    );
  };
}
