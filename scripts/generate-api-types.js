// Generates the page's API types from .generated/openapi.json, which `make lint` writes.
//
// openapi-typescript needs the compiler API of TypeScript 5, so package.json installs that as
// `typescript`. The type checker is the current release, installed as `@typescript/native`.

import { writeFile } from "node:fs/promises";
import generateTypes, { astToString } from "openapi-typescript";
import ts from "typescript";

const OUTPUT_DIRECTORY = new URL("../.generated/", import.meta.url);

/** Returns the type `Blob` for a file field, which would otherwise be typed as a string. */
function transformFileField(schema) {
  if (schema.contentMediaType !== "application/octet-stream") return undefined;
  return ts.factory.createTypeReferenceNode("Blob");
}

async function writeTypes(fileName, options) {
  const nodes = await generateTypes(new URL("openapi.json", OUTPUT_DIRECTORY), options);
  await writeFile(new URL(fileName, OUTPUT_DIRECTORY), astToString(nodes));
}

// A field with a default value is optional in a request, and always present in a response.
await writeTypes("requests.d.ts", { defaultNonNullable: false, transform: transformFileField });
await writeTypes("responses.d.ts", { defaultNonNullable: true });
