// Starts server-side jobs and shows their progress.

/** @import { CollectionClient, Job } from "../api/types.js" */

import { formatCount, formatSentence } from "../core/format.js";
import { session } from "../core/session.js";
import { TaskCard } from "./activity.js";

const LONG_POLL_SECONDS = 0.7;

/**
 * Polls a job until it is done, and returns its final state.
 * @param {CollectionClient} api
 * @param {Job} job
 * @param {(job: Job) => void} onProgress Receives each state before the final one.
 */
export async function waitForJob(api, job, onProgress) {
  while (job.state !== "done") {
    onProgress(job);
    job = await api.get("/jobs/{job}", {
      path: { job: job.id },
      query: { wait: LONG_POLL_SECONDS },
    });
  }
  return job;
}

/**
 * Starts a job, and shows a progress card until it is done.
 * @param {string} title
 * @param {(api: CollectionClient) => Promise<Job>} startJob
 * @param {CollectionClient} api
 */
export async function runJob(title, startJob, api = session.api) {
  const card = new TaskCard(title);
  let maxPending = 0;
  try {
    const { failed } = await waitForJob(api, await startJob(api), ({ pending, waiting }) => {
      maxPending = Math.max(maxPending, pending);
      const message = waiting ? formatSentence(waiting) : `${formatCount(pending, "image")} to go`;
      card.setProgress(maxPending - pending, maxPending, message);
    });
    await card.finish(
      failed.length ? `${formatCount(failed.length, "image")} failed.` : "Done.",
      failed,
    );
  } catch (error) {
    await card.finish("It did not finish.");
    throw error;
  }
}

/**
 * Adds descriptors to the current collection, and extracts them for its images.
 * @param {string[]} descriptors Names of descriptors or plans.
 */
export function addDescriptors(descriptors) {
  return runJob(`Adding ${descriptors.join(", ")}`, (api) =>
    api.post("/scans", { json: { descriptors } }),
  );
}

/**
 * Processes the failed images of the current collection again.
 * @param {{id?: string}} [where] Limits the retry to the images that match.
 */
export function retryFailedImages(where) {
  return runJob("Trying again", (api) => api.post("/retry", { json: { where } }));
}

/**
 * Updates the predicted labels of a collection's images.
 * @param {CollectionClient} api
 */
export function suggestLabels(api) {
  return runJob("Suggesting labels", () => api.post("/labelling"), api);
}

/**
 * Matches a collection's images against its templates.
 * @param {CollectionClient} api
 */
export function applyTemplates(api) {
  return runJob("Applying the concepts", () => api.post("/fitting"), api);
}
