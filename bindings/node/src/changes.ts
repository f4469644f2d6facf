/** Applies the engine's changes to a copy of the caller's objects. */

import { isUint8Array } from "node:util/types";

export type Step = string | number;
type Container = Record<Step, unknown>;
/** A change with no value removes a list's element or an object's member. */
export type Change = [path: Step[], value?: unknown];

/** A copy that shares with the request whatever no change leads through. */
export function withChanges(request: object, changes: Change[], locate: (path: Step[]) => Step[]): object {
  const root = copy(request);
  const copies = new Set<unknown>();
  for (const [partPath, value] of changes) {
    const path = locate(partPath);
    const last = path.pop() as Step;
    let parent = root;
    for (const step of path) {
      if (!copies.has(parent[step])) {
        parent[step] = copy(asJson(parent[step] as object));
        copies.add(parent[step]);
      }
      parent = parent[step] as Container;
    }
    // A guard can change a text file, which the engine sees as Base64.
    if (typeof value === "string" && isUint8Array(parent[last])) parent[last] = Buffer.from(value, "base64");
    else if (value !== undefined) parent[last] = value;
    else if (Array.isArray(parent)) parent.splice(last as number, 1);
    else delete parent[last];
  }
  return root;
}

/** What `JSON.stringify` would look at. */
export function asJson(value: object): object {
  return "toJSON" in value && typeof value.toJSON === "function" ? value.toJSON() : value;
}

function copy(value: object): Container {
  return (Array.isArray(value) ? value.slice() : { ...value }) as Container;
}
