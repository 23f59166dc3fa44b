// The Concepts view: saved searches (templates) and the definitions of region concepts.

/** @import { Concept, Template } from "../api/types.js" */
/** @import { FormValues } from "../components/controls.js" */
/** @import { UpdateView } from "../main.js" */

import { ProblemError } from "../api/errors.js";
import {
  renderButton,
  renderField,
  renderIconButton,
  renderViewHeader,
} from "../components/controls.js";
import { showFormDialog } from "../components/dialog.js";
import { renderLazyThumbnail } from "../components/images.js";
import { applyTemplates } from "../components/jobs.js";
import { loadInto, renderEmptyState } from "../components/states.js";
import { h } from "../core/dom.js";
import { downloadFile, pickFiles } from "../core/files.js";
import { formatCondition } from "../core/format.js";
import { buildViewUrl } from "../core/router.js";
import { canWrite, reloadData, session } from "../core/session.js";
import { generateTemplateName } from "../search/templates.js";

export const title = "Concepts";
export const icon = "concept";

const THUMBNAILS_PER_CARD = 4;

/**
 * Returns a button that deletes a template or a concept after confirmation.
 * @param {"/templates/{name}" | "/concepts/{name}"} path
 * @param {string} name
 */
function renderDeleteButton(path, name) {
  return renderIconButton("trash", `Delete ${name}`, async () => {
    const wasDeleted = await showFormDialog({
      title: `Delete ${name}?`,
      description: "No image is removed.",
      submitLabel: "Delete",
      submitVariant: "danger",
      onSubmit: () => session.api.delete(path, { path: { name } }),
    });
    if (wasDeleted) await reloadData();
  });
}

/** Asks for an exported JSON file, saves it as a template, and applies it. */
async function importTemplate() {
  const [file] = await pickFiles({ accept: ".json" });
  if (!file) return;
  /** @type {Template | null} The server validates the fields. */
  const template = await file
    .text()
    .then(JSON.parse)
    .catch(() => null);
  if (!template) {
    throw new ProblemError("invalid", `${file.name} is not a concept that Podoba exported.`);
  }
  const { api } = session;
  const name = await generateTemplateName(api, file.name.replace(/\.json$/, ""));
  await api.put("/templates/{name}", { path: { name }, json: template });
  await applyTemplates(api);
  await reloadData();
}

/**
 * @param {string} name
 * @param {Template} template
 */
function exportTemplate(name, template) {
  downloadFile(`${name}.json`, new Blob([JSON.stringify(template)], { type: "application/json" }));
}

/**
 * Asks for a region concept and saves it. Replacing an existing one takes a second submit.
 * @param {Record<string, string[]>} vocabulary The words that a definition may use, by aspect.
 */
async function showDefineConceptDialog(vocabulary) {
  const { api } = session;
  /** @type {string | undefined} */
  let warnedName;

  /** @param {FormValues} values */
  async function saveConcept({ name, definition }) {
    const { concepts } = await api.get("/concepts");
    const normalizedName = name.normalize("NFKC").toLowerCase();
    const existing = concepts.find((concept) => concept.own && concept.name === normalizedName);
    if (existing && warnedName !== existing.name) {
      warnedName = existing.name;
      throw new ProblemError(
        "conflict",
        `There is one named ${existing.name} already: ${existing.definition}. Save again to replace it.`,
      );
    }
    await api.post("/concepts", { json: { text: `${name} = ${definition}` } });
  }

  const vocabularyItems = Object.entries(vocabulary).map(([aspect, words]) => [
    h("dt", aspect),
    h("dd", words.join(", ")),
  ]);
  const wasSaved = await showFormDialog({
    title: "Define a kind of region",
    fields: [
      renderField(
        "Name",
        h("input", { name: "name", required: true, pattern: "[^\\s=:]+", autocomplete: "off" }),
      ),
      renderField(
        "Definition",
        h("input", { name: "definition", required: true, autocomplete: "off" }),
        "Such as: vivid red and not large",
      ),
      h("dl.properties", vocabularyItems),
    ],
    submitLabel: "Save",
    onSubmit: saveConcept,
  });
  if (wasSaved) await reloadData();
}

/**
 * Returns a template's card. Its thumbnails load in the background.
 * @param {string} name
 * @param {Template} template
 * @param {AbortSignal} signal
 */
function renderTemplateCard(name, template, signal) {
  const mosaic = h("div.mosaic");
  session.api
    .post("/search", { json: { template: name, limit: THUMBNAILS_PER_CARD }, signal })
    .then(
      ({ hits }) => mosaic.append(...hits.map((hit) => renderLazyThumbnail(hit.id, signal))),
      () => {}, // The card works without thumbnails.
    );
  const summary = template.summary || `By ${Object.keys(template.weights).join(", ")}`;
  const libraryUrl = buildViewUrl("library", { where: formatCondition("template", name) });
  return h(
    "li.card",
    mosaic,
    h("div.item-text", h("strong", template.label ?? name), h("span.hint", summary)),
    h(
      "div.row.tight",
      renderButton("Search", buildViewUrl("search", { template: name }), {
        icon: "search",
        "aria-label": `Search by ${name}`,
      }),
      renderIconButton("filter", `Show the images that fit ${name}`, libraryUrl),
      renderIconButton("download", `Export ${name}`, () => exportTemplate(name, template)),
      canWrite() && renderDeleteButton("/templates/{name}", name),
    ),
  );
}

/** @param {Concept} concept */
function renderConceptRow({ name, definition, own }) {
  return h(
    "li",
    h("div.item-text", h("strong", name), h("p.hint", definition)),
    own && canWrite() && renderDeleteButton("/concepts/{name}", name),
    renderIconButton("search", `Search for ${name}`, buildViewUrl("search", { concept: name })),
  );
}

/** @param {AbortSignal} signal */
async function loadContent(signal) {
  const [templates, { concepts, words }] = await Promise.all([
    session.api.get("/templates", { signal }),
    session.api.get("/concepts", { signal }),
  ]);
  const cards = Object.entries(templates).map(([name, template]) =>
    renderTemplateCard(name, template, signal),
  );
  return [
    h(
      "div.toolbar",
      h("h2", "Saved from searches"),
      canWrite() && renderButton("Import", importTemplate, { icon: "upload" }),
    ),
    cards.length
      ? h("ul.cards", cards)
      : renderEmptyState(
          "concept",
          "None saved yet",
          "Search, mark some results as right or wrong, and choose Save as a concept.",
          renderButton("Start a search", buildViewUrl("search")),
        ),
    h(
      "div.toolbar",
      h("h2", "Kinds of region"),
      canWrite() &&
        renderButton("Define one", () => showDefineConceptDialog(words), { icon: "plus" }),
    ),
    h("ul.rows.card.columns", concepts.map(renderConceptRow)),
  ];
}

/**
 * Mounts the view in `root`.
 * @param {HTMLElement} root
 * @returns {UpdateView}
 */
export function mount(root) {
  const container = h("div.stack");
  root.append(renderViewHeader(title, "Ideas with a name, to search and filter by."), container);
  return (_params, signal) => loadInto(container, signal, () => loadContent(signal));
}
