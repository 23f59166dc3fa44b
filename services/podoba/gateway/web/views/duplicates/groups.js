// Fetches groups of duplicates, and renders the lists of groups and of a group's files.

/** @import { CollectionRequest, Group, Member } from "../../api/types.js" */

import { renderIconButton } from "../../components/controls.js";
import { renderLazyThumbnail } from "../../components/images.js";
import { h } from "../../core/dom.js";
import {
  formatBytes,
  formatCount,
  formatDimensions,
  formatPercent,
  getFileName,
} from "../../core/format.js";
import { renderIcon } from "../../core/icons.js";
import { buildLinkUrl, buildUpdatedUrl, replaceParams } from "../../core/router.js";
import { session } from "../../core/session.js";

/** @typedef {NonNullable<CollectionRequest<"get", "/duplicates">["query"]>} GroupQuery */

/** The keys 1 to 9 select a member. */
export const MAX_MEMBER_SHORTCUT = 9;

const LEVEL_LABELS = { exact: "Identical", copy: "Copy", similar: "Similar" };
const EDIT_LABELS = { overlay: "overlaid", border: "framed", grey: "greyed", blur: "blurred" };
// The server's `reason` for a keeper that the user selected.
const USER_DECISION_REASON = "you chose it";

/**
 * Returns a group's smallest member id. Unlike the keeper, it does not change with a decision.
 * @param {Group} group
 */
export function getGroupKey(group) {
  return group.members.map((member) => member.id).sort()[0];
}

/**
 * Returns whether the user selected the group's keeper.
 * @param {Group} group
 */
export function isDecided(group) {
  return group.reason === USER_DECISION_REASON;
}

/**
 * Returns the first page with any groups, or else the last. A page can be empty and not the last.
 * @param {GroupQuery} query
 * @param {AbortSignal} signal
 */
export async function fetchGroupPage(query, signal) {
  const firstPage = await session.api.get("/duplicates", { query, signal });
  let page = firstPage;
  while (!page.groups.length && page.cursor) {
    page = await session.api.get("/duplicates", {
      query: { ...query, cursor: page.cursor },
      signal,
    });
  }
  return { ...page, failed: firstPage.failed };
}

/** The navigation list of a page's groups. It is reused while the user steps through them. */
export class GroupList {
  #groups;
  #links;

  /**
   * @param {Group[]} groups
   * @param {AbortSignal} signal
   */
  constructor(groups, signal) {
    this.#groups = groups;
    this.#links = groups.map((group) => renderGroupLink(group, signal));
    this.element = h("nav.side-list.card", { "aria-label": "Groups" }, this.#links);
  }

  /**
   * Marks a group as current, scrolls to it, and updates all links for the current URL.
   * @param {number} selectedIndex
   */
  selectGroup(selectedIndex) {
    this.#links.forEach((link, index) => {
      link.href = buildLinkUrl({ group: getGroupKey(this.#groups[index]), member: null });
      link.ariaCurrent = index === selectedIndex ? "true" : null;
    });
    const selectedLink = this.#links[selectedIndex];
    requestAnimationFrame(() =>
      this.element.scrollTo(
        selectedLink.offsetLeft - 40,
        selectedLink.offsetTop - this.element.clientHeight / 2,
      ),
    );
  }
}

/**
 * @param {Group} group
 * @param {AbortSignal} signal
 */
function renderGroupLink(group, signal) {
  const summary = `${formatCount(group.members.length, "file")}${group.dismissed ? ", dismissed" : ""}`;
  return h(
    "a",
    { "data-key": getGroupKey(group) },
    renderLazyThumbnail(group.keep, signal),
    h("div.item-text", h("strong", getFileName(group.members[0].source)), h("span.hint", summary)),
    isDecided(group) &&
      h("span.tag.success", renderIcon("check"), h("span.visually-hidden", "Decided")),
  );
}

/**
 * Returns how a member differs from the keeper: "Copy, cropped to 60%, mirrored".
 * @param {Member} member
 */
function describeRelation({ level, relation }) {
  if (!relation) return LEVEL_LABELS[level];
  const { crop, overlap, mirror, turn, scale, stretch, edits } = relation;
  const phrases = [
    LEVEL_LABELS[level],
    crop && `cropped to ${formatPercent(overlap)}`,
    mirror && "mirrored",
    turn && `turned ${turn}°`,
    scale !== 1 && `${formatPercent(scale)} of the size`,
    stretch !== 1 && "stretched",
    ...edits.map((edit) => EDIT_LABELS[edit]),
  ];
  return phrases.filter(Boolean).join(", ");
}

/**
 * Returns a member's name, size and path, and why it is the keeper or how it differs from that.
 * @param {Group} group
 * @param {Member} member
 */
function renderMemberText(group, member) {
  const keeperLabel = isDecided(group) ? "Keeper" : "Suggested keeper";
  return h(
    "span.item-text",
    h("strong", { title: member.source }, getFileName(member.source)),
    h(
      "span.hint",
      `${formatDimensions(member)}, ${formatBytes(member.bytes ?? 0)} · ${member.source}`,
    ),
    member.id === group.keep
      ? h("span.reason", renderIcon("star"), `${keeperLabel}: ${group.reason}`)
      : h("span", describeRelation(member)),
  );
}

/**
 * Returns the list of a group's files. Clicking one compares it with the keeper.
 * @param {Group} group
 * @param {Member} selectedMember
 * @param {AbortSignal} signal
 */
export function renderMemberList(group, selectedMember, signal) {
  const rows = group.members.map((member, index) => {
    const { id, source } = member;
    const content = [renderLazyThumbnail(id, signal), renderMemberText(group, member)];
    const body =
      id === group.keep
        ? h("div.member", content)
        : h(
            "button.member",
            {
              type: "button",
              "aria-pressed": member === selectedMember,
              "data-key": id,
              onclick: () => replaceParams({ member: id }),
            },
            content,
            index <= MAX_MEMBER_SHORTCUT && h("kbd", { "aria-hidden": true }, index),
          );
    return h(
      "li",
      body,
      renderIconButton("fit", `Open ${getFileName(source)}`, buildUpdatedUrl({ open: id })),
    );
  });
  return h("ul.members.card", { "aria-label": "The group's files" }, rows);
}
