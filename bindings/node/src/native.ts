/** Loads the compiled addon, and gives the types of what `lib.rs` exports. */

import { createRequire } from "node:module";

/** What each gate and rule did, or why it did not. */
export interface Decisions {
  /** How many items this request is the first to edit in this way. */
  readonly newEdits: number;
  /** How many items carry an edit from an earlier request. */
  readonly earlierEdits: number;
  /** What the user should know about the input. */
  readonly notes: string[];
  /** A one-line summary. */
  toString(): string;
  /** The whole record, as `secateur apply --json` prints it. */
  toJSON(): Record<string, unknown>;
}

export interface State {
  merge(json: Uint8Array): void;
  save(): string;
}

export interface Engine {
  warnings(): string[];
  prune(
    circumstances: { format?: string; model?: string; window?: number; now?: number; idleMs?: number },
    state: State,
    request: Uint8Array,
    partBounds?: Uint32Array,
  ): { output?: Buffer | string; decisions: Decisions; stateChange: string };
}

export const native: {
  Engine: new (policy: string, isSource: boolean, settings: string[][], models?: string) => Engine;
  State: new () => State;
} = createRequire(import.meta.url)(`./secateur.${process.platform}-${process.arch}.node`);
