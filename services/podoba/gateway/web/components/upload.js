// Uploads files in batches. The server indexes each batch while the next one is sent.

/** @import { CollectionClient, Failure, Job } from "../api/types.js" */

import { ProblemError } from "../api/errors.js";
import { emit } from "../core/events.js";
import { ACCEPTED_IMAGE_TYPES, IMAGE_EXTENSIONS, pickFiles } from "../core/files.js";
import { formatCount, formatNumber, formatSentence } from "../core/format.js";
import { session, tryRefresh } from "../core/session.js";
import { hashString } from "../core/utils.js";
import { TaskCard } from "./activity.js";
import { renderButton } from "./controls.js";
import { waitForJob } from "./jobs.js";
import { fetchStoredLabels } from "./labeling.js";
import { showErrorToast } from "./notifications.js";

/**
 * `path` starts with the selected directory's name, or is the name of a selected file.
 * @typedef {{file: File, path: string}} FileEntry
 */
/** @typedef {FileEntry & {id: string}} IdentifiedEntry */

const MAX_BATCH_FILES = 16;
const MAX_BATCH_BYTES = 24_000_000;
const ID_SAMPLE_COUNT = 8;
const ID_SAMPLE_BYTES = 256;

/**
 * Returns whether to upload an entry. Within a directory, hidden files and other file types are
 * skipped. A file that was selected individually is always uploaded.
 * @param {FileEntry} entry
 */
function shouldUpload({ file, path }) {
  const [, ...nestedNames] = path.split("/");
  if (!nestedNames.length) return true;
  const isImage =
    file.type.startsWith("image/") ||
    IMAGE_EXTENSIONS.some((extension) => path.toLowerCase().endsWith(extension));
  return isImage && !nestedNames.some((name) => name.startsWith("."));
}

/**
 * Returns an image id that is stable for a file. Uploading it again therefore adds nothing, and
 * another file of the same name replaces nothing. Content samples distinguish uncompressed files
 * from one archive, which can also have the same size and modification time.
 * @param {FileEntry} entry
 */
async function computeImageId({ file, path }) {
  const samples = Array.from({ length: ID_SAMPLE_COUNT }, (_, index) => {
    const offset = Math.floor((file.size * index) / ID_SAMPLE_COUNT);
    return file.slice(offset, offset + ID_SAMPLE_BYTES);
  });
  const content = String.fromCharCode(...new Uint8Array(await new Blob(samples).arrayBuffer()));
  return hashString(`${path} ${file.size} ${file.lastModified} ${content}`);
}

/**
 * Yields batches within `MAX_BATCH_FILES` and `MAX_BATCH_BYTES`. A larger file is its own batch.
 * @param {FileEntry[]} entries
 */
function* splitIntoBatches(entries) {
  /** @type {FileEntry[]} */
  let batch = [];
  let batchBytes = 0;
  for (const entry of entries) {
    const exceedsBytes = batch.length > 0 && batchBytes + entry.file.size > MAX_BATCH_BYTES;
    if (batch.length === MAX_BATCH_FILES || exceedsBytes) {
      yield batch;
      batch = [];
      batchBytes = 0;
    }
    batch.push(entry);
    batchBytes += entry.file.size;
  }
  yield batch;
}

/** One upload of several files, with its progress card. */
class Upload {
  #controller = new AbortController();
  #counts = { sent: 0, indexed: 0, added: 0, unchanged: 0 };
  /** @type {Failure[]} */
  #failures = [];
  /** @type {FileEntry[]} */
  #entriesToRetry = [];
  #entries;
  #api;
  #label;
  #card;

  /**
   * @param {FileEntry[]} entries
   * @param {CollectionClient} api
   * @param {string} [label]
   */
  constructor(entries, api, label) {
    this.#entries = entries;
    this.#api = api;
    this.#label = label;
    this.#card = new TaskCard(`Adding ${formatCount(entries.length, "image")}`, () =>
      this.#controller.abort(),
    );
  }

  /** Sends all batches, waits until they are indexed, and shows the outcome. */
  async run() {
    const { signal } = this.#controller;
    /** @param {Event} event */
    const confirmUnload = (event) => event.preventDefault();
    addEventListener("beforeunload", confirmUnload);
    let indexing = Promise.resolve();
    for (const entries of splitIntoBatches(this.#entries)) {
      if (signal.aborted) {
        this.#entriesToRetry.push(...entries);
        continue;
      }
      const batch = await this.#assignIds(entries);
      if (!batch.length) continue;
      try {
        signal.throwIfAborted();
        const job = await this.#sendBatch(batch);
        indexing = indexing
          .then(() => this.#waitForIndexing(batch, job))
          .catch((error) => this.#recordError(batch, error));
      } catch (error) {
        this.#recordError(batch, error);
      }
    }
    removeEventListener("beforeunload", confirmUnload);
    await indexing;
    await this.#showOutcome();
  }

  /**
   * Returns the entries with their ids, without duplicates. An unreadable file is recorded as a
   * failure, and does not fail the rest of its batch.
   * @param {FileEntry[]} entries
   */
  async #assignIds(entries) {
    const results = await Promise.allSettled(entries.map(computeImageId));
    /** @type {Map<string, IdentifiedEntry>} */
    const entriesById = new Map();
    results.forEach((result, index) => {
      if (result.status === "fulfilled") {
        entriesById.set(result.value, { ...entries[index], id: result.value });
      } else {
        const error = new ProblemError("invalid", "the browser cannot read it; choose it again");
        this.#recordError([entries[index]], error);
      }
    });
    return [...entriesById.values()];
  }

  /**
   * Sends a batch, and returns the job that indexes it.
   * @param {IdentifiedEntry[]} batch
   */
  async #sendBatch(batch) {
    const job = await this.#api.post("/images", {
      form: {
        file: batch.map((entry) => entry.file),
        id: batch.map((entry) => entry.id),
        source: batch.map((entry) => entry.path),
        labels: await this.#buildLabelFields(batch),
      },
      signal: this.#controller.signal,
      // Status 429 means that the backlog or the upload queue is full, so wait until it drains.
      maxRetries: Infinity,
    });
    this.#counts.sent += batch.length;
    this.#showProgress();
    return job;
  }

  /**
   * Returns each entry's stored labels plus the upload's label as JSON, or null without a label.
   * @param {IdentifiedEntry[]} batch
   */
  async #buildLabelFields(batch) {
    if (!this.#label) return null;
    const storedLabels = await fetchStoredLabels(this.#api, batch);
    return batch.map(({ id }) =>
      JSON.stringify([...new Set([...(storedLabels.get(id) ?? []), this.#label])]),
    );
  }

  /**
   * Waits for a batch's job, and records its results.
   * @param {IdentifiedEntry[]} batch
   * @param {Job} job
   */
  async #waitForIndexing(batch, job) {
    const { failed, added, unchanged } = await waitForJob(this.#api, job, ({ pending, waiting }) =>
      this.#showProgress(batch.length - pending, waiting),
    );
    const failedIds = new Set(failed.map((failure) => failure.id));
    this.#failures.push(...failed);
    this.#entriesToRetry.push(...batch.filter((entry) => failedIds.has(entry.id)));
    this.#counts.indexed += batch.length;
    this.#counts.added += added;
    this.#counts.unchanged += unchanged;
    this.#showProgress();
    await tryRefresh();
  }

  /**
   * Records entries that failed or were canceled, for a retry. Rethrows an unexpected error.
   * @param {FileEntry[]} entries
   * @param {unknown} error
   */
  #recordError(entries, error) {
    if (error instanceof ProblemError) {
      this.#failures.push(...entries.map(({ path }) => ({ source: path, error: error.message })));
    } else if (!this.#controller.signal.aborted) {
      throw error;
    }
    this.#entriesToRetry.push(...entries);
  }

  /**
   * Updates the card. Each file counts twice: once when sent, and once when indexed.
   * @param {number} indexedInBatch The finished images of the batch that is being indexed.
   * @param {string | null} [waitReason] Why the job is waiting, if it is.
   */
  #showProgress(indexedInBatch = 0, waitReason) {
    const { sent } = this.#counts;
    const indexed = this.#counts.indexed + indexedInBatch;
    const message = waitReason
      ? formatSentence(waitReason)
      : `${formatNumber(sent)} sent, ${formatNumber(indexed)} indexed`;
    this.#card.setProgress(sent + indexed, 2 * this.#entries.length, message);
  }

  #showOutcome() {
    const { added, unchanged } = this.#counts;
    const phrases = [
      `${formatNumber(added)} added`,
      unchanged && `${formatNumber(unchanged)} already there`,
      this.#failures.length && `${formatNumber(this.#failures.length)} failed`,
      this.#controller.signal.aborted && "stopped",
    ];
    const retryUpload = this.#entriesToRetry.length
      ? () => uploadFiles(this.#entriesToRetry, { api: this.#api, label: this.#label })
      : undefined;
    return this.#card.finish(`${phrases.filter(Boolean).join(", ")}.`, this.#failures, retryUpload);
  }
}

/**
 * Uploads the images among `entries`, and resolves when they are indexed.
 * @param {FileEntry[]} entries
 * @param {{api?: CollectionClient, label?: string}} options `label` is added to each image.
 * @returns {Promise<void>}
 */
export async function uploadFiles(entries, { api = session.api, label } = {}) {
  const imageEntries = entries.filter(shouldUpload);
  if (imageEntries.length) {
    await new Upload(imageEntries, api, label).run();
    emit("uploaded");
  } else if (entries.length) {
    showErrorToast("There are no images among those files.");
  }
}

/**
 * Opens the file chooser and uploads the selection. It does not wait for the upload, so that the
 * button stays available for more files.
 * @param {Parameters<typeof pickFiles>[0]} inputAttributes
 */
function pickAndUploadFiles(inputAttributes) {
  pickFiles(inputAttributes).then((files) =>
    uploadFiles(files.map((file) => ({ file, path: file.webkitRelativePath || file.name }))),
  );
}

/** Returns the buttons that upload a directory and individual files. */
export function renderUploadButtons() {
  return [
    renderButton("Add a folder", () => pickAndUploadFiles({ webkitdirectory: true }), {
      icon: "folder",
      variant: "secondary.collapsible",
    }),
    renderButton(
      "Add images",
      () => pickAndUploadFiles({ multiple: true, accept: ACCEPTED_IMAGE_TYPES }),
      { icon: "upload", variant: "primary" },
    ),
  ];
}
