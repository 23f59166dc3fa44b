// Saves the user's decisions about groups of duplicates, with undo.

/** @import { CollectionClient, Decision, Group, Member } from "../../api/types.js" */

import { showToast } from "../../components/notifications.js";
import { getFileName } from "../../core/format.js";
import { getGroupKey, isDecided } from "./groups.js";

/**
 * @typedef {object} Command
 * @property {Decision} decision
 * @property {string} nextGroupKey The group to show afterwards.
 * @property {string} message The confirmation to show.
 */

/** Sends decisions one at a time, and keeps a stack of the commands that undo them. */
export class DecisionHistory {
  /** @type {Command[]} */
  #undoStack = [];
  #isSaving = false;
  #api;
  #onSave;

  /**
   * @param {CollectionClient} api
   * @param {(nextGroupKey: string) => void} onSave Is called after each saved decision.
   */
  constructor(api, onSave) {
    this.#api = api;
    this.#onSave = onSave;
  }

  /**
   * Makes `member` the keeper of its group.
   * @param {Group} group
   * @param {Member} member
   * @param {Group} nextGroup
   */
  keepMember(group, member, nextGroup) {
    // If the user had already selected this keeper, undoing must leave it selected.
    const isUnchanged = isDecided(group) && member.id === group.members[0].id;
    /** @type {Command} */
    const command = {
      decision: { action: "keep", ids: [member.id] },
      nextGroupKey: getGroupKey(nextGroup),
      message: `${getFileName(member.source)} is the keeper.`,
    };
    return this.#saveWithUndo(command, group, isUnchanged ? "keep" : "unkeep");
  }

  /**
   * Dismisses a group as not being duplicates, or restores a dismissed one.
   * @param {Group} group
   * @param {Group} nextGroup
   */
  toggleDismissed(group, nextGroup) {
    const ids = group.members.map((member) => member.id);
    /** @type {Command} */
    const command = {
      decision: { action: group.dismissed ? "undismiss" : "dismiss", ids },
      nextGroupKey: getGroupKey(nextGroup),
      message: group.dismissed ? "They are a group again." : "They will not be grouped again.",
    };
    return this.#saveWithUndo(command, group, group.dismissed ? "dismiss" : "undismiss");
  }

  /** Reverts the latest decision, and returns to its group. */
  async undo() {
    const command = this.#undoStack.at(-1);
    if (!command) showToast("There is nothing to undo.");
    else if (await this.#save(command)) this.#undoStack.pop();
  }

  /**
   * @param {Command} command
   * @param {Group} group The group that `command` applies to.
   * @param {Decision["action"]} undoAction
   */
  async #saveWithUndo(command, group, undoAction) {
    if (!(await this.#save(command))) return;
    this.#undoStack.push({
      decision: { action: undoAction, ids: command.decision.ids },
      nextGroupKey: getGroupKey(group),
      message: "Undone.",
    });
  }

  /**
   * Sends a decision. Returns false, without sending, while another one is in flight: a quick
   * second key press would otherwise decide on a group that is no longer shown.
   * @param {Command} command
   */
  async #save({ decision, nextGroupKey, message }) {
    if (this.#isSaving) return false;
    this.#isSaving = true;
    try {
      await this.#api.post("/duplicates/decisions", { json: decision });
    } finally {
      this.#isSaving = false;
    }
    showToast(message);
    this.#onSave(nextGroupKey);
    return true;
  }
}
