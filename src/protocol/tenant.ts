import { digest } from './digest';
import type { Json } from './json';

/** Whom a task works for. It is given at the start, never changes, and passes to the task's children. */
export interface Tenant {
  /** The customer, such as a company's id. Each scope has its own business keys, and reviewers can be limited to it. */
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

/**
 * Calls a user's rule. One that was written for 0.1.0 may have an optional parameter of its own in the tenant's place, and
 * given `{}` could wave a call through. So with no tenant it is called as it was then, unless it fails for want of one.
 */
export function withTenant(rule: (...args: never[]) => unknown, args: unknown[], tenant: Tenant): unknown {
  const call = (...last: Tenant[]): unknown => Reflect.apply(rule, undefined, [...args, ...last]);
  const isDeclared = rule.length > args.length;
  if (hasTenant(tenant)) return isDeclared || rule.length === 0 ? call(tenantOf(tenant)) : call();
  try {
    return call();
  } catch (error) {
    if (!isDeclared) throw error;
    return call({});
  }
}
