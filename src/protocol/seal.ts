import type { Checkpoint, Head, Inventory, Seal } from './checkpoint';
import { checkpointSchema, FORMAT, INVENTORY, REMARKS, sealSchema } from './checkpoint';
import { digest } from './digest';
import { messageOf, Refusal } from './errors';
import { isObject } from './json';
import { parse } from './parse';

function without(value: object, keys: readonly string[]): object {
  return Object.fromEntries(Object.entries(value).filter(([key]) => !keys.includes(key)));
}

export function split(checkpoint: Checkpoint): { head: Head; inventory: Inventory } {
  const head = without(checkpoint, [...INVENTORY, ...REMARKS]) as Head;
  return { head, inventory: without(checkpoint, [...Object.keys(head), ...REMARKS]) as Inventory };
}

export function sealOf(checkpoint: Checkpoint, at: string): Seal {
  const { task, sequence } = checkpoint;
  return { task, sequence, digest: digest([without(checkpoint, ['seal', ...REMARKS]), at]), at };
}

/** `temporal workflow query --output json` prints an empty list as null. The digest still has the last word. */
function withEmptyLists(checkpoint: Record<string, unknown>): Record<string, unknown> {
  const lists = ['tags', 'holds', 'pending', 'completed', 'conversation', 'messages', 'verdicts'];
  return {
    ...checkpoint,
    ...Object.fromEntries(lists.filter((list) => checkpoint[list] === null).map((list) => [list, []])),
  };
}

function checkSeal(seal: Seal, latest: Seal, subject: string): void {
  if (seal.task !== latest.task) {
    throw new Refusal('checkpoint-foreign', `${subject} belongs to task ${seal.task}, not to ${latest.task}.`);
  }
  if (seal.sequence !== latest.sequence) {
    const problem = `has sequence ${seal.sequence}, but task ${latest.task} is at ${latest.sequence}`;
    throw new Refusal('checkpoint-stale', `${subject} ${problem}.`);
  }
  if (seal.digest !== latest.digest) {
    throw new Refusal('checkpoint-corrupt', `${subject} does not have the digest that the task sealed.`);
  }
}

/**
 * Makes the checks that need nothing but a checkpoint and the seal that it should have.
 * `value` is a checkpoint or its seal, or the JSON text of either. Returns the checkpoint, if it was one.
 */
export function checkCheckpoint(value: unknown, latest: Seal, agent: string, subject: string): Checkpoint | undefined {
  const corrupt = (problem: string) => new Refusal('checkpoint-corrupt', `${subject} ${problem}.`);
  if (value === undefined || value === null || (typeof value === 'string' && !value.trim())) {
    throw new Refusal('checkpoint-missing', `${subject} is missing or empty.`);
  }
  if (typeof value === 'string') {
    try {
      value = JSON.parse(value);
    } catch (error) {
      throw corrupt(`is not whole JSON (${messageOf(error, 200)})`);
    }
  }
  const misfit = (problem: string) => corrupt(`does not fit the format (${problem})`);
  if (isObject(value) && !('format' in value) && ('digest' in value || Object.keys(value).join() === 'seal')) {
    checkSeal(parse(sealSchema, value.seal ?? value, 'seal', misfit), latest, subject);
    return undefined;
  }
  if (isObject(value) && typeof value.format === 'number' && value.format > FORMAT) {
    const problem = `has format ${value.format}, and this release of holdpoint reads up to ${FORMAT}`;
    throw new Refusal('checkpoint-too-new', `${subject} ${problem}. Upgrade the workers.`);
  }
  if (isObject(value)) value = withEmptyLists(value);
  parse(checkpointSchema, value, 'checkpoint', misfit);
  const checkpoint = value as Checkpoint;
  const { seal } = checkpoint;
  if (!seal) throw corrupt('has no seal: it was read while the task was running');
  if (checkpoint.omitted?.length) throw corrupt('is a query result with parts left out. Hand in its `seal` instead');
  let whole;
  try {
    whole = digest(sealOf(checkpoint, seal.at)) === digest(seal);
  } catch {
    throw corrupt('is nested too deeply to have been sealed');
  }
  if (!whole) throw corrupt('does not match its digest: it was changed after it was sealed');
  if (seal.task === latest.task && checkpoint.agent.name !== agent) {
    throw new Refusal('checkpoint-foreign', `${subject} belongs to agent ${checkpoint.agent.name}, not to ${agent}.`);
  }
  checkSeal(seal, latest, subject);
  return checkpoint;
}
