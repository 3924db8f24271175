import { EventEmitter, once } from 'node:events';
import { z } from 'zod';
import { Hooks } from './hooks';
import { startJsonServer, type JsonServer } from './json-server';

const BODY_BYTES = 512 * 1024;

const envelope = z.object({ routing_key: z.string().length(32), dedup_key: z.string().min(1).max(255) });
const Trigger = envelope.extend({
  event_action: z.literal('trigger'),
  payload: z.object({
    summary: z.string().min(1).max(1024),
    source: z.string().min(1),
    severity: z.enum(['critical', 'error', 'warning', 'info']),
    timestamp: z.iso.datetime().optional(),
    custom_details: z.record(z.string(), z.unknown()).optional(),
  }),
  links: z.array(z.object({ href: z.url(), text: z.string().optional() })).optional(),
});
const Event = z.union([Trigger, envelope.extend({ event_action: z.literal('resolve') })]);

export type Alert = z.infer<typeof Trigger> & { status: 'triggered' | 'resolved' };

export interface Pager extends JsonServer {
  routingKey: string;
  hooks: Hooks<z.infer<typeof Event>>;
  /** Oldest first. Each one woke somebody. */
  alerts(): Alert[];
  /** Waits for the nth alert, past or future, that has this status. */
  alert(status: Alert['status'], nth?: number): Promise<Alert>;
}

/** PagerDuty's Events API v2 on loopback, with its documented limits. */
export async function startPager(): Promise<Pager> {
  const routingKey = 'a'.repeat(32);
  const hooks: Pager['hooks'] = new Hooks();
  const alerts: Alert[] = [];
  const changes = new EventEmitter();

  const server = await startJsonServer(async (_request, body) => {
    const { data: event, error } = Event.safeParse(JSON.parse(body));
    if (event?.routing_key !== routingKey || Buffer.byteLength(body) > BODY_BYTES)
      return { status: 400, body: { status: 'invalid event', errors: error?.issues } };
    const fault = await hooks.run('before', event);
    if (fault) return fault === 'drop' ? fault : { ...fault, body: {} };

    const open = alerts.find(({ dedup_key, status }) => dedup_key === event.dedup_key && status === 'triggered');
    if (event.event_action === 'trigger' && !open) alerts.push({ ...event, status: 'triggered' });
    if (event.event_action === 'resolve' && open) open.status = 'resolved';
    changes.emit('change');
    return { status: 202, body: { status: 'success', dedup_key: event.dedup_key } };
  });

  return {
    ...server,
    routingKey,
    hooks,
    alerts: () => [...alerts],
    async alert(status, nth = 1) {
      for (;;) {
        const alert = alerts.filter((alert) => alert.status === status)[nth - 1];
        if (alert) return alert;
        await once(changes, 'change');
      }
    },
  };
}
