import { z } from 'zod';
import { offeringOf } from '../../agent/offering';
import type { Effect } from '../../agent/tool';
import type { PendingStep } from '../../protocol/checkpoint';
import { sizeOf, type Json } from '../../protocol/json';
import type { TaskTransaction } from '../task/transaction';

// Reviewers have no code, so what only the code knows of a request is kept for them, outside the checkpoint.

/** In bytes. Without its schema, a form is drawn from the input's own shape. */
const LARGEST_FORM = 32 * 1024;

function formOf(effect: Effect): Json | undefined {
  try {
    const schema =
      offeringOf(effect)?.schema() ?? z.toJSONSchema(effect.input, { io: 'input', unrepresentable: 'any' });
    Promise.resolve(schema).catch(() => undefined);
    const form = JSON.parse(JSON.stringify(schema)) as Json;
    return sizeOf(form) <= LARGEST_FORM ? form : undefined;
  } catch {
    return undefined;
  }
}

export function noteAsked(
  { task }: TaskTransaction,
  { name, tool }: PendingStep,
  micros?: number,
  effect?: Effect,
): void {
  const { costs = [], forms = [] } = task.asked ?? {};
  const form = effect?.edit ? formOf(effect) : undefined;
  task.asked = {
    costs: [...costs.filter(({ step }) => step !== name), ...(micros ? [{ step: name, micros }] : [])],
    forms: form ? [...forms.filter((other) => other.tool !== tool), { tool, schema: form }] : forms,
  };
}

export function forgetAsked({ task }: TaskTransaction): void {
  if (task.asked && !task.head.pending.some(({ approval }) => approval)) delete task.asked;
}

/** It says nothing of the other task, which a reviewer of this scope may not see. */
export const twinWarning = (key: string | undefined) =>
  `This may have been done already: a task with no scope has used the same business key (idempotency key ${key}). ` +
  'Approve only if that call was for another customer.';
