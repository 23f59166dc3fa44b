// Handles files that are dropped or pasted anywhere. The library uploads them, and any other view
// uses the file as a query.

/** @import { FileEntry } from "./upload.js" */

import { h, matchesTarget } from "../core/dom.js";
import { renderIcon } from "../core/icons.js";
import { getRoute } from "../core/router.js";
import { canWrite, session } from "../core/session.js";
import { searchByFile } from "../search/query.js";
import { showCreateCollectionDialog } from "./collections.js";
import { isFormDialogOpen } from "./dialog.js";
import { showErrorToast } from "./notifications.js";
import { uploadFiles } from "./upload.js";

/**
 * Returns the file of `entry`, or all files below it if it is a directory.
 * @param {FileSystemEntry} entry
 * @returns {Promise<FileEntry[]>}
 */
async function readEntryRecursively(entry) {
  if (entry.isFile) {
    const fileEntry = /** @type {FileSystemFileEntry} */ (entry);
    /** @type {File} */
    const file = await new Promise((resolve, reject) => fileEntry.file(resolve, reject));
    return [{ file, path: entry.fullPath.slice(1) }];
  }
  const reader = /** @type {FileSystemDirectoryEntry} */ (entry).createReader();
  const filesByChild = [];
  // `readEntries` returns a directory in batches, and then an empty array.
  while (true) {
    /** @type {FileSystemEntry[]} */
    const children = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (!children.length) return filesByChild.flat();
    for (const child of children) filesByChild.push(await readEntryRecursively(child));
  }
}

/**
 * Returns all files of a drop or paste, including those in directories.
 * @param {DataTransfer} transfer
 * @returns {Promise<FileEntry[]>}
 */
async function readTransferredFiles(transfer) {
  const items = [...transfer.items].filter((item) => item.kind === "file");
  const filesByItem = items.map(async (item) => {
    const entry = item.webkitGetAsEntry();
    const file = item.getAsFile();
    if (entry?.isDirectory) return readEntryRecursively(entry);
    if (!file) throw new Error("the transferred item has no readable file");
    return [{ file, path: file.name }];
  });
  return (await Promise.all(filesByItem)).flat();
}

/** Returns whether dropped files are uploaded, rather than used as a query. */
function shouldUploadOnDrop() {
  return canWrite() && (getRoute().view === "library" || !session.status);
}

/**
 * Uploads the transferred files, or searches by the single one.
 * @param {DataTransfer} transfer
 */
async function processTransfer(transfer) {
  // Decide first: the view may change while a large directory is read.
  const shouldUpload = shouldUploadOnDrop();
  const api = session.status && session.api;
  const entries = await readTransferredFiles(transfer).catch(() => []);
  if (!entries.length) {
    showErrorToast("No file could be read there.");
  } else if (shouldUpload) {
    if (api || (await showCreateCollectionDialog())) uploadFiles(entries, { api });
  } else if (entries.length === 1) {
    searchByFile(entries[0].file);
  } else {
    showErrorToast("A search takes one image. To add several, drop them on the library.");
  }
}

/**
 * Returns whether an event carries files that this module handles.
 * @param {Event} event
 * @param {DataTransfer} transfer
 */
function shouldHandleTransfer(event, { types }) {
  // A file input handles its own drop.
  if (!types.includes("Files") || matchesTarget(event, "input[type=file]")) return false;
  // A spreadsheet cell is copied both as text and as an image. An input gets the text.
  return !(event.type === "paste" && types.includes("text/plain") && matchesTarget(event, "input"));
}

/** Adds the window's drop and paste listeners, and the overlay that shows during a drag. */
export function installFileDropHandlers() {
  const overlayText = h("p");
  const overlay = h(
    "div.drop-overlay",
    { hidden: true },
    h("div", renderIcon("upload"), overlayText),
  );

  /**
   * @param {Event} event
   * @param {DataTransfer | null} transfer
   */
  function handleTransfer(event, transfer) {
    overlay.hidden = true;
    if (!transfer || !shouldHandleTransfer(event, transfer)) return;
    event.preventDefault();
    if (!isFormDialogOpen()) processTransfer(transfer);
  }

  document.body.append(overlay);
  addEventListener("dragover", (event) => {
    if (!event.dataTransfer || !shouldHandleTransfer(event, event.dataTransfer)) return;
    event.preventDefault();
    overlayText.textContent = shouldUploadOnDrop()
      ? `Drop to add to ${session.collectionName}`
      : "Drop to search";
    overlay.hidden = isFormDialogOpen();
  });
  addEventListener("dragleave", (event) => {
    if (!event.relatedTarget) overlay.hidden = true;
  });
  addEventListener("drop", (event) => handleTransfer(event, event.dataTransfer));
  addEventListener("paste", (event) => handleTransfer(event, event.clipboardData));
}
