// Global state: the API key's permissions, the collections, and the current collection.

/** @import { Access, CollectionStatus, SearchMethod } from "../api/types.js" */

import { createCollectionClient, sendRequest } from "../api/client.js";
import { ProblemError } from "../api/errors.js";
import { TtlCache } from "./cache.js";
import { emit } from "./events.js";
import { StoredValue } from "./storage.js";

const BUSY_POLL_INTERVAL_MS = 1500;
const IDLE_POLL_INTERVAL_MS = 15_000;

const lastCollectionName = new StoredValue("collection");
/** @type {TtlCache<SearchMethod[]>} */
const methodCache = new TtlCache({ maxSize: 8, ttlMs: 300_000 });
let pollTimer = 0;

class Session {
  /** @type {Access} */
  access = { scope: null, collections: [] };
  /** @type {CollectionStatus[]} */
  collections = [];
  collectionName = "";
  /** The client of the current collection. Save it before an `await`: navigation replaces it. */
  api = createCollectionClient("");

  /** The status of the current collection, or undefined if that does not exist. */
  get status() {
    return this.collections.find(({ name }) => name === this.collectionName);
  }
}

export const session = new Session();

/** Returns the current collection's status. Views may call it: they mount only if it exists. */
export function requireStatus() {
  const { status, collectionName } = session;
  if (!status) throw new Error(`collection "${collectionName}" does not exist`);
  return status;
}

/** Returns whether the API key has write permission. */
export function canWrite() {
  return session.access.scope === "write" || session.access.scope === "admin";
}

/**
 * Returns whether the current collection stores a descriptor.
 * @param {string} name
 */
export function hasDescriptor(name) {
  return requireStatus().descriptors.includes(name);
}

/**
 * Sets the current collection.
 * @param {string | null} name Null selects the last used one, "default", or the first available.
 */
export function selectCollection(name) {
  const names = session.collections.map((collection) => collection.name);
  const preferredName = [session.collectionName, lastCollectionName.get(), "default"].find(
    (candidate) => candidate !== null && names.includes(candidate),
  );
  session.collectionName =
    name || (preferredName ?? names[0] ?? session.access.collections[0] ?? "default");
  session.api = createCollectionClient(session.collectionName);
  if (session.status) lastCollectionName.set(session.collectionName);
}

/** Schedules the next status request. A hidden tab sends none. */
function schedulePoll() {
  clearTimeout(pollTimer);
  const isBusy = session.collections.some(
    ({ pending, backfilling }) => pending || backfilling.length,
  );
  pollTimer = setTimeout(
    () => (document.hidden ? schedulePoll() : tryRefresh()),
    isBusy ? BUSY_POLL_INTERVAL_MS : IDLE_POLL_INTERVAL_MS,
  );
}

/** Fetches the status of all collections, and emits the events for what changed. */
export async function refresh() {
  const previous = session.status;
  try {
    session.collections = await sendRequest("get", "/v1/collections");
  } finally {
    schedulePoll();
  }
  const current = session.status;
  if (previous?.images !== current?.images || previous?.pending !== current?.pending) {
    emit("changed");
  }
  emit("status");
  if (session.collectionName && Boolean(previous) !== Boolean(current)) emit("reload");
}

/** Calls `refresh` and ignores a `ProblemError`. The user's next action reports an outage. */
export async function tryRefresh() {
  try {
    await refresh();
  } catch (error) {
    if (!(error instanceof ProblemError)) throw error;
  }
}

/** Clears the caches, refreshes the status and reloads the view, after a write. */
export async function reloadData() {
  emit("changed");
  await refresh();
  emit("reload");
}

/** Fetches the permissions and the collections. Returns false if an API key is required first. */
export async function openSession() {
  session.access = await sendRequest("get", "/v1/access");
  if (session.access.scope) await refresh();
  return Boolean(session.access.scope);
}

/**
 * Returns the plans or the descriptors that are available to the current collection.
 * @param {"plan" | "descriptor"} kind
 */
export async function fetchMethods(kind) {
  const { api } = session;
  const methods = await methodCache.getOrLoad(api.name, () => api.get("/methods"));
  return methods.filter((method) => method.kind === kind);
}
