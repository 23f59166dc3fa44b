// The URL's `where` conditions as chips, and the dialog that adds one.

/** @import { Option } from "./controls.js" */

import { h, replaceContent } from "../core/dom.js";
import { formatSentence, stripBackticks } from "../core/format.js";
import { pushParams } from "../core/router.js";
import { session } from "../core/session.js";
import {
  renderButton,
  renderField,
  renderOption,
  renderRemovableChip,
  renderSelect,
} from "./controls.js";
import { showFormDialog } from "./dialog.js";
import { renderNote } from "./notifications.js";

const TEXT_OPERATORS = [
  { value: "=", label: "is" },
  { value: "!=", label: "is not" },
];
const RANGE_OPERATORS = [
  { value: ">=", label: "is at least" },
  { value: "<=", label: "is at most" },
];
const NUMBER_OPERATORS = [...RANGE_OPERATORS, ...TEXT_OPERATORS];
const DATE_OPERATORS = [
  { value: "=", label: "is in" },
  { value: ">=", label: "is from" },
  { value: "<=", label: "is up to" },
  { value: "!=", label: "is not in" },
];
const FRACTION_HINT = "From 0 to 1, such as 0.6";

/** @type {Record<string, {label: string, operators: Option[], hint: string}>} */
const FILTER_FIELDS = {
  any_label: {
    label: "Label",
    operators: TEXT_OPERATORS,
    hint: "Given or suggested. cat|dog takes either.",
  },
  label: { label: "Given label", operators: TEXT_OPERATORS, hint: "cat|dog takes either." },
  predicted: { label: "Suggested label", operators: TEXT_OPERATORS, hint: "cat|dog takes either." },
  template: {
    label: "Saved concept",
    operators: TEXT_OPERATORS,
    hint: "The name of a saved concept",
  },
  keyword: { label: "Keyword", operators: TEXT_OPERATORS, hint: "As embedded in the file" },
  folder: {
    label: "Folder",
    operators: TEXT_OPERATORS,
    hint: "A whole path. Its subfolders count too.",
  },
  date: { label: "Date", operators: DATE_OPERATORS, hint: "2024, 2024-05 or 2024-05-31" },
  format: { label: "Format", operators: TEXT_OPERATORS, hint: "Such as jpeg, png or raw" },
  width: { label: "Width", operators: NUMBER_OPERATORS, hint: "In pixels" },
  height: { label: "Height", operators: NUMBER_OPERATORS, hint: "In pixels" },
  size: { label: "File size", operators: NUMBER_OPERATORS, hint: "Such as 2MB" },
  brightness: { label: "Brightness", operators: NUMBER_OPERATORS, hint: FRACTION_HINT },
  colorfulness: { label: "Colourfulness", operators: NUMBER_OPERATORS, hint: FRACTION_HINT },
  sharpness: { label: "Sharpness", operators: NUMBER_OPERATORS, hint: FRACTION_HINT },
  texture: { label: "Texture", operators: NUMBER_OPERATORS, hint: FRACTION_HINT },
  metadata: {
    label: "Metadata",
    operators: [...TEXT_OPERATORS, ...RANGE_OPERATORS],
    hint: "Text or a number",
  },
};

/**
 * Returns a condition in words: "Width is at least 800" for `width>=800`.
 * @param {string} condition One that cannot be parsed is returned unchanged.
 */
function describeCondition(condition) {
  const match = condition.match(/^([^=!<>]+)([=!<>]+)"?(.*?)"?$/s);
  if (!match) return condition;
  const [, fieldName, operator, value] = match;
  const field = Object.hasOwn(FILTER_FIELDS, fieldName)
    ? FILTER_FIELDS[fieldName]
    : { label: fieldName, operators: NUMBER_OPERATORS };
  const operatorLabel = field.operators.find((option) => option.value === operator)?.label;
  return operatorLabel ? `${field.label} ${operatorLabel} ${value}` : condition;
}

/**
 * Asks for a condition, and adds it to the URL.
 * @param {string[]} conditions The current conditions.
 */
function showAddFilterDialog(conditions) {
  const fieldOptions = Object.entries(FILTER_FIELDS).map(([value, { label }]) => ({
    value,
    label,
  }));
  const operatorSelect = renderSelect("operator", []);
  const hint = h("span");
  const keyContainer = h("div");

  /** @param {string} fieldName */
  function selectField(fieldName) {
    replaceContent(operatorSelect, FILTER_FIELDS[fieldName].operators.map(renderOption));
    replaceContent(hint, FILTER_FIELDS[fieldName].hint);
    replaceContent(
      keyContainer,
      fieldName === "metadata" && renderField("Key", h("input", { name: "key", required: true })),
    );
  }

  selectField(fieldOptions[0].value);
  return showFormDialog({
    title: "Add a filter",
    fields: [
      h(
        "div.two-columns",
        renderField("Field", renderSelect("name", fieldOptions, null, selectField)),
        renderField("Comparison", operatorSelect),
      ),
      keyContainer,
      renderField(
        "Value",
        h("input", { name: "value", required: true, autocomplete: "off" }),
        hint,
      ),
    ],
    submitLabel: "Apply",
    async onSubmit({ name, key, operator, value }) {
      const condition = `${key ? `${name}.${key}` : name}${operator}${value.trim()}`;
      // Validate it on the server now, so that the error shows where the value can be corrected.
      await session.api.post("/list", { json: { where: [condition], limit: 1 } });
      pushParams({ where: [...new Set([...conditions, condition])] });
    },
  });
}

/**
 * Returns the Filter button, and a chip for each current condition.
 * @param {URLSearchParams} params
 */
export function renderFilters(params) {
  const conditions = params.getAll("where");
  const chips = conditions.map((condition) =>
    renderRemovableChip(describeCondition(condition), () =>
      pushParams({ where: conditions.filter((other) => other !== condition) }),
    ),
  );
  const addButton = renderButton("Filter", () => showAddFilterDialog(conditions), {
    icon: "filter",
    variant: "secondary.collapsible",
  });
  return [addButton, chips];
}

/**
 * Returns a note for each of the server's warnings about a filter.
 * @param {string[]} warnings
 */
export function renderFilterWarnings(warnings) {
  return warnings.map((warning) => renderNote(formatSentence(stripBackticks(warning))));
}

/** Returns a button that removes all conditions from the URL. */
export function renderClearFiltersButton() {
  return renderButton("Clear the filters", () => pushParams({ where: null }));
}
