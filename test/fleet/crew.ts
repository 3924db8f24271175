import { defineAgent, effect, type Agent, type Retry } from 'holdpoint';
import type { HoldpointClient } from 'holdpoint/client';
import { z } from 'zod';
import { latch, uniqueId } from '../support/rig';

interface Options {
  name?: string;
  version?: number;
  approval?: boolean;
  retry?: Retry;
  /** Runs inside each step, after it has been counted. */
  during?: (call: { task: string; item: number; signal: AbortSignal }) => unknown;
}

/** An agent that sends `items` items, one effect each, and the receiver's own count of them. */
export function crew({ name = 'sender', version = 1, approval, retry, during }: Options = {}) {
  const sent: { task: string; item: number; at: number }[] = [];
  const send = effect({
    input: z.object({ item: z.int() }),
    approval,
    retry,
    // A test may hold a step while it runs several command-line processes.
    timeout: '10m',
    async run({ item }, { task, signal }) {
      sent.push({ task, item, at: Date.now() });
      await during?.({ task, item, signal });
      return item;
    },
  });
  const agent = defineAgent({
    name,
    version,
    input: z.object({ items: z.int() }),
    tools: { send },
    plan({ input, results }) {
      const item = Object.keys(results).length;
      return item < input.items ? { steps: [{ name: `send-${item}`, tool: 'send', input: { item } }] } : { done: item };
    },
  });
  return { agent, sent, itemsOf: (task: string) => sent.filter((call) => call.task === task).map(({ item }) => item) };
}

/** A crew whose tasks each wait inside their first step until `open` is called. */
export function busyCrew(tasks: number, options: Options = {}) {
  const point = latch();
  let [arrived, allArrived] = [0, () => {}];
  const busy = new Promise<void>((resolve) => (allArrived = resolve));
  function during({ item }: { item: number }) {
    if (item > 0) return;
    if (++arrived === tasks) allArrived();
    return point.pass();
  }
  return { ...crew({ ...options, during }), busy, open: point.open };
}

export function startMany(client: HoldpointClient, agent: Agent, tasks: number, items = 2, tags?: string[]) {
  return Promise.all(
    Array.from({ length: tasks }, () => client.start(agent, { id: uniqueId(), input: { items }, tags })),
  );
}
