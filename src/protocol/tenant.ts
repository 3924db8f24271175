import { digest } from './digest';
import type { Json } from './json';

/** Whom a task works for. It is given at the start, never changes, and passes to the task's children. */
export interface Tenant {
  /** The customer, such as a company's id. It parts business keys, and what reviewers can reach. */
  scope?: string;
  /** What else the code needs to know of them. */
  context?: Record<string, Json>;
}

/** A copy, with only the fields that are set. */
export function tenantOf({ scope, context }: Tenant): Tenant {
  return { ...(scope !== undefined && { scope }), ...(context !== undefined && { context: structuredClone(context) }) };
}

export const hasTenant = ({ scope, context }: Tenant) => scope !== undefined || context !== undefined;

/** What makes two starts the same job. Without a tenant it is what 0.1.0 stored. */
export function startFingerprint(start: { agent?: unknown; input?: unknown } & Tenant): string {
  return digest([start.agent, start.input ?? null, ...(hasTenant(start) ? [tenantOf(start)] : [])]);
}

/** Calls a user's rule. One that was written before tenants may have a parameter of its own in that place, with a default. */
export function withTenant(rule: (...args: never[]) => unknown, args: unknown[], tenant: Tenant): unknown {
  const last = rule.length > args.length || (rule.length === 0 && hasTenant(tenant)) ? [tenantOf(tenant)] : [];
  return Reflect.apply(rule, undefined, [...args, ...last]);
}
