import type { LiveEvent, TaskHandle } from 'holdpoint/client';

export async function eventsSoFar(task: Pick<TaskHandle, 'events'>, after?: string) {
  const events: LiveEvent[] = [];
  for await (const event of task.events({ after, follow: false })) events.push(event);
  return events;
}

/** Reads until an event passes `check`, and gives all up to that one. */
export async function eventsUntil(task: Pick<TaskHandle, 'events'>, check: (event: any) => unknown, after?: string) {
  const events: LiveEvent[] = [];
  for await (const event of task.events({ after })) if ((events.push(event), check(event))) return events;
  throw new Error(`The task ended first: ${JSON.stringify(events.at(-1))}`);
}

/** What a reader is left with. */
export function textIn(events: any[], kind = 'text') {
  const withdrawn = events.filter(({ type }) => type === 'reply-withdrawn').map(({ reply }) => reply);
  return events.flatMap(({ type, reply, text }) => (type === kind && !withdrawn.includes(reply) ? text : [])).join('');
}
