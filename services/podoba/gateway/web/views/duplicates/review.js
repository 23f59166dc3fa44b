// The panel that reviews one group: navigation, comparison, decisions and the list of files.

/** @import { GroupPage } from "../../api/types.js" */
/** @import { DecisionHistory } from "./decisions.js" */

import {
  createActionHandler,
  renderButton,
  renderIconButton,
  renderSegmentedControl,
} from "../../components/controls.js";
import { loadInto } from "../../components/states.js";
import { h } from "../../core/dom.js";
import { pushParams, replaceParams } from "../../core/router.js";
import { canWrite } from "../../core/session.js";
import { loadAlignedComparison, renderSideBySide } from "./comparison.js";
import { getGroupKey, MAX_MEMBER_SHORTCUT, renderMemberList } from "./groups.js";

/**
 * Actions by lowercase key.
 * @typedef {Record<string, (() => unknown) | undefined>} Shortcuts
 */

const COMPARISON_MODES = /** @type {const} */ ([
  { value: "sides", label: "Side by side" },
  { value: "flicker", label: "Flicker" },
  { value: "difference", label: "Difference" },
]);

function renderShortcutHint() {
  return h(
    "p.hint.shortcuts",
    h("kbd", "J"),
    h("kbd", "K"),
    " groups ",
    h("kbd", "1"),
    "–",
    h("kbd", "9"),
    " files ",
    h("kbd", "V"),
    " view",
  );
}

/** The group, the member and the comparison mode that the URL selects, with their actions. */
export class GroupReview {
  #page;
  #decisions;
  #group;
  #keeper;
  #otherMembers;
  #selectedMember;
  #modeIndex;

  /**
   * @param {GroupPage} page Has at least one group.
   * @param {URLSearchParams} params
   * @param {DecisionHistory} decisions
   */
  constructor(page, params, decisions) {
    const groupIndex = page.groups.findIndex(({ members }) =>
      members.some(({ id }) => id === params.get("group")),
    );
    const modeIndex = COMPARISON_MODES.findIndex(({ value }) => value === params.get("way"));
    this.groupIndex = Math.max(0, groupIndex);
    this.#modeIndex = Math.max(0, modeIndex);
    this.#page = page;
    this.#decisions = decisions;
    this.#group = page.groups[this.groupIndex];
    this.#keeper = this.#group.members[0];
    this.#otherMembers = this.#group.members.slice(1);
    this.#selectedMember =
      this.#otherMembers.find(({ id }) => id === params.get("member")) ?? this.#otherMembers[0];
  }

  /** Returns the keyboard shortcuts that apply to this group. */
  createShortcuts() {
    const nextMode = COMPARISON_MODES[(this.#modeIndex + 1) % COMPARISON_MODES.length];
    /** @type {Shortcuts} */
    const shortcuts = {
      j: () => this.#moveToGroup(1),
      k: () => this.#moveToGroup(-1),
      v: () => replaceParams({ way: nextMode.value }),
    };
    this.#otherMembers.slice(0, MAX_MEMBER_SHORTCUT).forEach(({ id }, index) => {
      shortcuts[index + 1] = () => replaceParams({ member: id });
    });
    for (const { key, action } of this.#listDecisionActions()) {
      shortcuts[key.toLowerCase()] = createActionHandler(action);
    }
    return shortcuts;
  }

  /**
   * Returns the content of the panel.
   * @param {AbortSignal} signal
   */
  render(signal) {
    const buttons = this.#listDecisionActions().map(({ label, key, action, variant }) =>
      renderButton(label, action, { variant, shortcut: key }),
    );
    return [
      this.#renderToolbar(),
      this.#renderComparison(signal),
      buttons.length > 0 && h("div.row", buttons, renderShortcutHint()),
      renderMemberList(this.#group, this.#selectedMember, signal),
    ];
  }

  /**
   * Opens the previous or the next group. After the last one, it opens the next page.
   * @param {1 | -1} offset
   */
  #moveToGroup(offset) {
    const { groups, cursor } = this.#page;
    const group = groups[this.groupIndex + offset];
    if (group) replaceParams({ group: getGroupKey(group), member: null });
    else if (offset > 0 && cursor) pushParams({ cursor, group: null, member: null });
  }

  /**
   * Returns the decisions that the user may make about this group.
   * @returns {{label: string, key: string, action: () => Promise<void>, variant?: string}[]}
   */
  #listDecisionActions() {
    if (!canWrite()) return [];
    const group = this.#group;
    const decisions = this.#decisions;
    const { groups } = this.#page;
    const nextGroup = groups[this.groupIndex + 1] ?? group;
    // A dismissed group needs no keeper.
    if (group.dismissed) {
      return [
        {
          label: "Group them again",
          key: "D",
          action: () => decisions.toggleDismissed(group, nextGroup),
        },
      ];
    }
    // Dismissing removes the group from the list, so the last one falls back to its predecessor.
    const remainingGroup = groups[this.groupIndex + 1] ?? groups[this.groupIndex - 1] ?? group;
    return [
      {
        label: "Accept the keeper",
        key: "A",
        variant: "primary",
        action: () => decisions.keepMember(group, this.#keeper, nextGroup),
      },
      {
        label: "Keep the other",
        key: "S",
        action: () => decisions.keepMember(group, this.#selectedMember, nextGroup),
      },
      {
        label: "Not duplicates",
        key: "D",
        action: () => decisions.toggleDismissed(group, remainingGroup),
      },
    ];
  }

  #renderToolbar() {
    const { groups, cursor } = this.#page;
    const index = this.groupIndex;
    const pager = h(
      "div.row.tight",
      renderIconButton("left", "Previous group (K)", () => this.#moveToGroup(-1), {
        "aria-disabled": index === 0,
      }),
      h(
        "h2",
        { "aria-live": "polite" },
        `Group ${index + 1} of ${groups.length}${cursor ? "+" : ""}`,
      ),
      renderIconButton("right", "Next group (J)", () => this.#moveToGroup(1), {
        "aria-disabled": index === groups.length - 1 && !cursor,
      }),
    );
    const modeControl = renderSegmentedControl(
      "Compare",
      COMPARISON_MODES,
      COMPARISON_MODES[this.#modeIndex].value,
      (mode) => replaceParams({ way: mode }),
    );
    return h("div.toolbar", pager, modeControl);
  }

  /**
   * Returns a container into which the comparison loads.
   * @param {AbortSignal} signal
   */
  #renderComparison(signal) {
    const container = h("div", h("div.comparison"));
    const mode = COMPARISON_MODES[this.#modeIndex].value;
    const loadComparison = () =>
      mode === "sides"
        ? renderSideBySide(this.#keeper, this.#selectedMember, signal)
        : loadAlignedComparison(this.#keeper, this.#selectedMember, mode, signal);
    loadInto(container, signal, loadComparison, null);
    return container;
  }
}
