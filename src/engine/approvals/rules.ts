import { z } from 'zod';
import type { Effect } from '../../agent/tool';
import type { PendingStep, Policy } from '../../protocol/checkpoint';
import { messageOf } from '../../protocol/errors';
import { nameSchema, parse } from '../../protocol/parse';
import { withTenant, type Tenant } from '../../protocol/tenant';
import { personOf } from './reviewers';

// The functions that users give an effect, which the engine calls inside a transaction.

const SUMMARY = 200;

/** What a user's rule says. One that throws, or answers later, has said nothing. */
export function askRule(rule: () => unknown): boolean | string | undefined {
  try {
    const said = rule();
    if (typeof said === 'boolean' || typeof said === 'string') return said;
    // Left unhandled, an async rule's failure would end the worker.
    Promise.resolve(said).catch(() => undefined);
    return undefined;
  } catch {
    return undefined;
  }
}

/** A summary is optional, so an effect whose `describe` fails is shown without one. */
export function summaryOf({ describe }: Effect, input: unknown, tenant: Tenant): Pick<PendingStep, 'summary'> {
  const said = describe && askRule(() => withTenant(describe, [input], tenant));
  return {
    summary: typeof said === 'string' && said.trim() ? messageOf(said.replace(/\s+/g, ' ').trim(), SUMMARY) : undefined,
  };
}

/** The effect's policy for this call. It throws if the approvers cannot be worked out, since to name none would let anyone decide. */
export function policyOf(
  { when, approversOf, ...policy }: NonNullable<Effect['approval']>,
  input: unknown,
  tenant: Tenant,
): Policy {
  if (!approversOf) return structuredClone(policy);
  const given = withTenant(approversOf, [input], tenant);
  Promise.resolve(given).catch(() => undefined);
  const approvers = parse(z.array(nameSchema).min(1), given, 'its result', (problem) => new Error(problem));
  if (new Set(approvers.map(personOf)).size + (policy.inline ? 1 : 0) < policy.count)
    throw new Error(`it names fewer people than the ${policy.count} who must approve`);
  return { ...structuredClone(policy), approvers };
}
