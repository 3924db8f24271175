import type { Limits, Spend } from './budget';
import type { Head, Hold, Status } from './checkpoint';
import { digest } from './digest';
import type { Json } from './json';

export type AuditEvent =
  | { type: 'started'; agent: string; version: number; fingerprint: string; budget: Limits }
  | { type: 'restored'; epoch: number }
  | { type: 'migrated'; from: number; to: number }
  | {
      type: 'planned';
      steps: { name: string; tool: string }[];
      next: 'steps' | 'wait' | 'done' | 'fail';
      cost: Partial<Spend>;
    }
  | { type: 'claimed'; step: string; tool: string; key: string; claim: number; fingerprint: string }
  /** An attempt that gave no result. `step` is absent for a planning call. */
  | {
      type: 'attempt';
      step?: string;
      outcome: 'failed' | 'unknown' | 'interrupted' | 'lost';
      error: string;
      /** All that was thrown, with its causes and stack. */
      thrown?: string;
      cost: Partial<Spend>;
    }
  /** `source` says where an effect's result came from, when it was not from this step's own call. */
  | {
      type: 'completed';
      step: string;
      tool: string;
      outcome: 'done' | 'failed' | 'rejected';
      key?: string;
      source?: 'ledger' | 'lookup' | 'person';
      cost?: Partial<Spend>;
      reusedFrom?: { task: string; step: string };
      /** The request whose answer gave the result. */
      request?: string;
    }
  | { type: 'lookup'; step: string; key: string; answer: 'applied' | 'not-applied' | 'unknown'; thrown?: string }
  /** `contradicts`: the attempt succeeded after it had been answered with "no", so the effect may have been applied twice. */
  | { type: 'evidence'; step: string; key: string; claim: number; applied: boolean; contradicts?: true }
  | { type: 'held'; hold: Hold; thrown?: string }
  | { type: 'lifted'; hold: Hold }
  | { type: 'sealed'; sequence: number; status: Status }
  | { type: 'repaired'; sequence: number }
  | { type: 'resumed'; sequence: number }
  | { type: 'refused'; command: string; code: string; message: string }
  | { type: 'approved' | 'rejected'; request: string; step: string; reason?: string }
  | { type: 'edited'; request: string; step: string; from: Json; to: Json; effective?: Json }
  | { type: 'escalated'; request: string; step: string; to: string[] }
  /** `supplied` is a result that was given afterwards, for a step that had been resolved without one. */
  | {
      type: 'resolved';
      request: string;
      step: string;
      key: string;
      applied: boolean;
      reason?: string;
      retry?: false;
      supplied?: Json;
    }
  | { type: 'budget'; from: Limits; to: Limits; reason?: string }
  | { type: 'message'; fingerprint: string }
  | { type: 'interrupted' }
  | { type: 'cancelled'; reason?: string }
  /** Stands for all the entries before it, which were deleted. `previous` is the hash of the last of them. */
  | { type: 'pruned'; previous: string };

/** `by` is only declared, unless `authenticated` says otherwise. */
export interface Actor {
  by?: string;
  authenticated?: boolean;
}

/** Entries count from 1, and each hash covers the one before. */
export type AuditEntry = AuditEvent & Actor & { task: string; n: number; at: string; hash: string };

export function chainHash(previous: string, entry: object): string {
  return digest([previous, { ...entry, hash: undefined }]);
}

/** The entry that follows `head`, the end of a task's trail. */
export function nextEntry(head: Head['audit'], task: string, at: string, event: AuditEvent, actor: Actor): AuditEntry {
  const entry = { task, n: head.entries + 1, at, ...actor, ...structuredClone(event) };
  return { ...entry, hash: chainHash(head.hash, entry) };
}
