import { context, propagation, trace } from '@opentelemetry/api';
import { TRACE_MEMO } from '../protocol/names';
import { findTask } from '../store/tasks';
import { markThrown, save, startSpan, under, within } from '../tracing/spans';
import type { Link } from './link';

/** Starts a task in a span, and gives `start` the memo by which a worker puts the task's trace under it. */
export async function inStartSpan<T>(
  agent: string,
  task: string,
  start: (memo?: Record<string, unknown>) => Promise<T>,
): Promise<T> {
  const span = startSpan(`start ${agent}`, {
    attributes: { 'gen_ai.agent.name': agent, 'gen_ai.conversation.id': task },
  });
  const saved = save(span, context.active());
  try {
    return await within(span, () => start(saved && { [TRACE_MEMO]: saved }));
  } catch (error) {
    markThrown(span, error);
    throw error;
  } finally {
    span.end();
  }
}

/**
 * Temporal's OpenTelemetry plugin begins a new trace for each signal or query that is made outside any span. This puts
 * those of a handle's methods in the task's trace.
 */
export function inTaskTrace<Handle extends { id: string }>(link: Link, handle: Handle): Handle {
  let saved: unknown;
  async function find(): Promise<unknown> {
    const store = await link.storeIfAny();
    return (await store?.read((db) => findTask(db, handle.id)))?.trace;
  }
  const traced =
    (method: (...args: unknown[]) => Promise<unknown>) =>
    async (...args: unknown[]) => {
      if (trace.getActiveSpan() || propagation.fields().length === 0) return method(...args);
      saved ??= await find().catch(() => undefined);
      return context.with(under(saved), () => method(...args));
    };
  const members = Object.entries(handle).map(([name, member]: [string, unknown]) => [
    name,
    typeof member === 'function' && name !== 'events' ? traced(member as () => Promise<unknown>) : member,
  ]);
  return Object.fromEntries(members) as Handle;
}
