// Stores query images in IndexedDB under a key that the URL holds, so that Back and reload work.

import { hashString } from "./utils.js";

const MAX_STORED_FILES = 30;
const DATABASE_NAME = "podoba-queries";
const STORE_NAME = "files";

/** @type {Map<string, File>} */
const filesInMemory = new Map();
/** @type {Promise<IDBDatabase> | undefined} */
let database;

/**
 * Resolves to the result of an IndexedDB request.
 * @template T
 * @param {IDBRequest<T>} request
 * @returns {Promise<T>}
 */
function waitForRequest(request) {
  return new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });
}

/**
 * Returns the object store in a new transaction. The first call opens the database.
 * @param {IDBTransactionMode} mode
 */
async function openStore(mode) {
  if (!database) {
    const request = indexedDB.open(DATABASE_NAME);
    request.onupgradeneeded = () => request.result.createObjectStore(STORE_NAME);
    database = waitForRequest(request);
  }
  return (await database).transaction(STORE_NAME, mode).objectStore(STORE_NAME);
}

/**
 * Writes `file` to the database, and deletes the oldest files beyond `MAX_STORED_FILES`.
 * @param {string} key
 * @param {File} file
 */
async function persistFile(key, file) {
  // Copy the bytes: a selected File only refers to a file on disk, which may change.
  const copy = new File([await file.arrayBuffer()], file.name, { type: file.type });
  filesInMemory.set(key, copy);
  const store = await openStore("readwrite");
  store.put(copy, key);
  const keys = await waitForRequest(store.getAllKeys());
  for (const oldKey of keys.slice(0, -MAX_STORED_FILES)) store.delete(oldKey);
}

/**
 * Stores a query image and returns its key. Keys sort by age. If the browser denies storage, the
 * file stays in memory until unload.
 * @param {File} file
 */
export function saveQueryFile(file) {
  const key = `${Date.now().toString(36)}-${hashString(file.name + Math.random()).slice(-6)}`;
  filesInMemory.set(key, file);
  const [oldestKey] = filesInMemory.keys();
  if (filesInMemory.size > MAX_STORED_FILES) filesInMemory.delete(oldestKey);
  persistFile(key, file).catch(() => {});
  return key;
}

/**
 * Returns the query image of `key`, or undefined if this browser does not have it.
 * @param {string} key
 * @returns {Promise<File | undefined>}
 */
export async function loadQueryFile(key) {
  return (
    filesInMemory.get(key) ??
    openStore("readonly")
      .then((store) => waitForRequest(store.get(key)))
      .catch(() => undefined)
  );
}

/** Deletes all query images from the database. */
export async function clearQueryFiles() {
  await openStore("readwrite")
    .then((store) => waitForRequest(store.clear()))
    .catch(() => {});
}
