// The Descriptors tab: what the collection can be searched by, and what can be added.

/** @import { SearchMethod } from "../../api/types.js" */
/** @import { IconName } from "../../core/icons.js" */

import { renderButton } from "../../components/controls.js";
import { showFormDialog } from "../../components/dialog.js";
import { addDescriptors } from "../../components/jobs.js";
import { h } from "../../core/dom.js";
import { emit } from "../../core/events.js";
import { capitalize, stripBackticks } from "../../core/format.js";
import { renderIcon } from "../../core/icons.js";
import { canWrite, fetchMethods, hasDescriptor, requireStatus } from "../../core/session.js";
import { getRequiredDescriptors, isMethodReady } from "../../search/ranking.js";

/**
 * Each feature is a plan, whose descriptors are added together.
 * @type {{planName: string, title: string, icon: IconName}[]}
 */
const FEATURES = [
  { planName: "standard", title: "Subjects", icon: "image" },
  { planName: "text", title: "Words", icon: "search" },
  { planName: "sketch", title: "Sketches", icon: "pen" },
  { planName: "box", title: "Boxes", icon: "crop" },
  { planName: "arrangement", title: "Regions and layout", icon: "layout" },
  { planName: "texture", title: "Textures", icon: "regions" },
];

/**
 * These families stay expanded when the tab is rendered again.
 * @type {Set<string>}
 */
const expandedFamilies = new Set();

/**
 * Returns the models of a method's descriptors that the collection does not have yet.
 * @param {SearchMethod} method
 * @param {SearchMethod[]} descriptors All descriptors.
 */
function getMissingModels(method, descriptors) {
  const requiredNames = getRequiredDescriptors(method);
  const models = descriptors
    .filter(({ name }) => requiredNames.includes(name) && !hasDescriptor(name))
    .flatMap(({ details }) => details.model || []);
  return [...new Set(models)];
}

/**
 * Adds a plan or a descriptor to the collection, after confirmation if it needs a model.
 * @param {string} name
 * @param {string[]} models
 */
async function addMethod(name, models) {
  if (models.length) {
    const wasConfirmed = await showFormDialog({
      title: `Add ${name}?`,
      description: `This needs the model ${models.join(" and ")}, which is downloaded once and may be large.`,
      submitLabel: "Add",
    });
    if (!wasConfirmed) return;
  }
  await addDescriptors([name]);
  emit("reload");
}

/**
 * Returns a method's status tag, or the button that adds it.
 * @param {SearchMethod} method
 * @param {SearchMethod[]} descriptors All descriptors.
 */
function renderMethodStatus(method, descriptors) {
  if (isMethodReady(method, descriptors)) return h("span.tag.success", renderIcon("check"), "On");
  if (requireStatus().backfilling.includes(method.name)) return h("span.tag", "Being added");
  if (!canWrite()) return h("span.tag", "Off");
  const models = getMissingModels(method, descriptors);
  return renderButton("Add", () => addMethod(method.name, models), {
    icon: "plus",
    "aria-label": `Add ${method.name}`,
  });
}

/**
 * Returns a method's title, summary and status.
 * @param {string} title
 * @param {SearchMethod} method
 * @param {SearchMethod[]} descriptors All descriptors.
 */
function renderMethod(title, method, descriptors) {
  return [
    h("div.item-text", h("strong", title), h("p.hint", stripBackticks(method.summary))),
    renderMethodStatus(method, descriptors),
  ];
}

/**
 * Returns a collapsible list of a family's descriptors.
 * @param {string} family
 * @param {SearchMethod[]} members
 * @param {SearchMethod[]} descriptors All descriptors.
 */
function renderFamily(family, members, descriptors) {
  const readyCount = members.filter((member) => isMethodReady(member, descriptors)).length;
  const rows = members.map((member) => h("li", renderMethod(member.name, member, descriptors)));
  const element = h(
    "details.card",
    { open: expandedFamilies.has(family) },
    h(
      "summary",
      h("strong", capitalize(family)),
      h("span.muted", `${readyCount} of ${members.length} on`),
    ),
    h("ul.rows", rows),
  );
  element.addEventListener("toggle", () => {
    if (element.open) expandedFamilies.add(family);
    else expandedFamilies.delete(family);
  });
  return element;
}

/** Returns the tab's content. */
export async function loadDescriptorsTab() {
  const descriptors = await fetchMethods("descriptor");
  const plans = await fetchMethods("plan");
  const featureCards = FEATURES.map(({ planName, title, icon }) => {
    const plan = plans.find(({ name }) => name === planName);
    return (
      plan &&
      h("li.card", h("span.icon-badge", renderIcon(icon)), renderMethod(title, plan, descriptors))
    );
  });
  const families = Map.groupBy(descriptors, ({ details }) => details.family ?? "");
  return [
    h("p.muted", "Adding one describes every stored image once more. Search goes on meanwhile."),
    h("ul.features", featureCards),
    h("h2.overline", "Every descriptor"),
    [...families].map(([family, members]) => renderFamily(family, members, descriptors)),
  ];
}
