// The browser's file chooser and downloads.

import { h } from "./dom.js";

const DOWNLOAD_URL_LIFETIME_MS = 60_000;

// Browsers report no media type for most of these.
export const IMAGE_EXTENSIONS =
  "heic heif hif avif jp2 pbm pgm ppm pnm tif tiff dng cr2 cr3 crw nef nrw arw raf orf rw2 pef srw"
    .split(" ")
    .map((extension) => `.${extension}`);

/** The `accept` attribute of a file input for images. */
export const ACCEPTED_IMAGE_TYPES = ["image/*", ...IMAGE_EXTENSIONS].join(",");

/**
 * Saves `blob` as a download.
 * @param {string} fileName
 * @param {Blob} blob
 */
export function downloadFile(fileName, blob) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_URL_LIFETIME_MS);
}

/**
 * Opens the file chooser, and resolves to the selected files; to none if it is canceled.
 * @param {{accept?: string, multiple?: boolean, webkitdirectory?: boolean}} attributes
 * @returns {Promise<File[]>}
 */
export function pickFiles(attributes) {
  return new Promise((resolve) => {
    const input = h("input", { type: "file", ...attributes });
    input.onchange = () => resolve([...(input.files ?? [])]);
    input.oncancel = () => resolve([]);
    input.click();
  });
}
