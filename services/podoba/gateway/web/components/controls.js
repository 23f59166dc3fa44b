// Buttons, selection controls and form fields.

/** @import { Attributes, Child } from "../core/dom.js" */
/** @import { IconName } from "../core/icons.js" */

import { ProblemError } from "../api/errors.js";
import { h } from "../core/dom.js";
import { formatPercent, formatSentence } from "../core/format.js";
import { renderIcon } from "../core/icons.js";
import { showErrorToast } from "./notifications.js";

/**
 * A URL makes a link, and a function makes a button.
 * @typedef {string | (() => unknown)} ButtonAction
 */
/**
 * `variant` holds class names of controls.css. Other properties become attributes.
 * @typedef {Attributes & {icon?: IconName, variant?: string, shortcut?: string}} ButtonOptions
 */
/**
 * @template [T=string]
 * @typedef {{value: T, label: string, icon?: IconName}} Option
 */
/** @typedef {Record<string, string>} FormValues */

/**
 * Returns an event handler that runs `action`. While it runs, the handler ignores further events
 * and marks the event's element as loading. A `ProblemError` is shown as a toast.
 * @param {() => unknown} action
 * @returns {(event?: Event) => Promise<void>}
 */
export function createActionHandler(action) {
  let isRunning = false;
  return async (event) => {
    if (isRunning) return;
    const element = event?.currentTarget instanceof Element ? event.currentTarget : null;
    isRunning = true;
    element?.classList.add("loading");
    try {
      await action();
    } catch (error) {
      if (error instanceof ProblemError) showErrorToast(formatSentence(error.message));
      else if (!(error instanceof Error && error.name === "AbortError")) throw error;
    } finally {
      isRunning = false;
      element?.classList.remove("loading");
    }
  };
}

/**
 * Returns a button, or a link that is styled as one.
 * @param {Child} label
 * @param {ButtonAction} action
 * @param {ButtonOptions} options
 * @returns {HTMLElement}
 */
export function renderButton(label, action, options = {}) {
  const { icon, variant = "secondary", shortcut, ...attributes } = options;
  const content = [
    icon && renderIcon(icon),
    label,
    shortcut && h("kbd", { "aria-hidden": true }, shortcut),
  ];
  if (typeof action === "string") {
    return h(`a.button.${variant}`, { href: action, ...attributes }, content);
  }
  const onclick = createActionHandler(action);
  return h(
    `button.button.${variant}`,
    { type: "button", onclick, "aria-keyshortcuts": shortcut, ...attributes },
    content,
  );
}

/**
 * Returns a round button that shows only an icon.
 * @param {IconName} icon
 * @param {string} label The accessible name, and the default tooltip.
 * @param {ButtonAction} action
 * @param {ButtonOptions} [options]
 */
export function renderIconButton(icon, label, action, options) {
  return renderButton(null, action, {
    icon,
    variant: "round",
    "aria-label": label,
    title: label,
    ...options,
  });
}

/**
 * Returns a form's submit button.
 * @param {string} label
 * @param {string} variant
 */
export function renderSubmitButton(label, variant = "primary") {
  return h(`button.button.${variant}`, label);
}

/**
 * Returns a row of toggle buttons, of which one is selected.
 * @template T
 * @param {string} groupLabel The accessible name.
 * @param {readonly Option<T>[]} options
 * @param {unknown} selectedValue
 * @param {(value: T) => void} onSelect
 * @param {"segmented-control" | "tabs"} className
 */
export function renderSegmentedControl(
  groupLabel,
  options,
  selectedValue,
  onSelect,
  className = "segmented-control",
) {
  const buttons = options.map(({ value, label, icon }) =>
    h(
      "button",
      {
        type: "button",
        "aria-pressed": value === selectedValue,
        "data-key": `${groupLabel} ${value}`,
        onclick: () => onSelect(value),
      },
      icon && renderIcon(icon),
      h("span", label),
    ),
  );
  return h(`div.${className}`, { role: "group", "aria-label": groupLabel }, buttons);
}

/**
 * Returns an <option>.
 * @param {Option} option
 */
export function renderOption({ value, label }) {
  return h("option", { value }, label);
}

/**
 * Returns a <select>.
 * @param {string} name
 * @param {Option[]} options
 * @param {string | null} [selectedValue] By default, the first option is selected.
 * @param {(value: string) => void} [onChange]
 */
export function renderSelect(name, options, selectedValue, onChange) {
  const select = h("select", { name, value: selectedValue }, options.map(renderOption));
  select.addEventListener("change", () => onChange?.(select.value));
  return select;
}

/**
 * Returns a control with its label and an optional hint.
 * @param {string} label
 * @param {HTMLElement} control
 * @param {Child} [hint]
 */
export function renderField(label, control, hint) {
  return h("div.field", h("label", h("span", label), control), hint && h("p.hint", hint));
}

/**
 * Returns a form that is handled in the page, as described at `createActionHandler`.
 * @param {Attributes} attributes
 * @param {(values: FormValues) => unknown} onSubmit Receives the text values by field name.
 * @param {Child[]} children
 */
export function renderForm(attributes, onSubmit, ...children) {
  const form = h("form", attributes, children);
  const handleSubmit = createActionHandler(() => {
    const entries = [...new FormData(form)].map(([name, value]) => [name, String(value)]);
    return onSubmit(Object.fromEntries(entries));
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    handleSubmit(event);
  });
  return form;
}

/**
 * Returns a chip with a remove button.
 * @param {string} label
 * @param {() => void} onRemove
 * @param {string} removeLabel The accessible name of the button.
 */
export function renderRemovableChip(label, onRemove, removeLabel = `Remove ${label}`) {
  return h("span.chip", h("span", label), renderIconButton("close", removeLabel, onRemove));
}

/**
 * Returns a small circle of a CSS color.
 * @param {string} color
 */
export function renderColorDot(color) {
  return h("span.dot", { style: { background: color } });
}

/**
 * Returns a labeled horizontal bar with its percentage.
 * @param {string} label
 * @param {number} fraction From 0 to 1.
 * @param {string | null} [tooltip]
 */
export function renderMeter(label, fraction, tooltip) {
  const percentage = formatPercent(fraction);
  return h(
    "div.meter",
    { title: tooltip },
    h("span", label),
    h("span.track", h("span", { style: { width: percentage } })),
    h("span", percentage),
  );
}

/**
 * Returns the header of a view.
 * @param {string} title
 * @param {Child} summary
 * @param {Child} [actions]
 */
export function renderViewHeader(title, summary, actions) {
  return h("header.view-header", h("h1", title), h("p", summary), h("div.row", actions));
}
