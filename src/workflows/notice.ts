import {
  condition,
  continueAsNew,
  defineSignal,
  isCancellation,
  log,
  proxyActivities,
  setHandler,
} from '@temporalio/workflow';
import { isObject } from '../protocol/json';
import { NOTICE_SIGNAL } from '../protocol/names';
import { NOTIFIER_TIMEOUT, type Delivery, type Notice, type NoticeActivities } from '../protocol/notice';
import { historyIsLong, notingLength } from './history-length';

const BACKOFF = { first: 1000, busy: 10_000, longest: 5 * 60_000 };
const GIVE_UP_AFTER = 3 * 24 * 3_600_000;
/** Notices of one subject that may wait for one notifier. More would not fit in a new run's argument. */
const BACKLOG = 20;

const { holdpointNotifiers } = proxyActivities<NoticeActivities>({ startToCloseTimeout: '10s' });
const { holdpointNotify } = proxyActivities<NoticeActivities>({
  startToCloseTimeout: NOTIFIER_TIMEOUT + 10_000,
  retry: { maximumAttempts: 1 },
});

/** What one notifier has yet to take, oldest first, and how the first of them is going. */
interface Lane {
  notifier: string;
  notices: Notice[];
  /** `waited` adds up the waits since the first failure, so that no command depends on the clock. */
  retry?: { tries: number; at: number; waited?: number };
}

interface Carry {
  inbox: Notice[];
  lanes: Lane[];
}

/** All that a log line may say: an error's text, and a notice's, can be a user's. */
function idsOf({ notifier }: Lane, notice: Notice) {
  return { notifier, notice: notice.id, type: notice.type, ...('task' in notice && { task: notice.task }) };
}

function enqueue(lane: Lane, notice: Notice): void {
  lane.notices.push(notice);
  // The first may be with the notifier, and the last says how things stand.
  for (const dropped of lane.notices.splice(1, Math.max(lane.notices.length - BACKLOG, 0)))
    log.error('A notice was dropped: too many wait for its notifier.', idsOf(lane, dropped));
}

/** When to try the lane's first notice again, or nothing if it is done with. */
function retryOf(lane: Lane, notice: Notice, delivery: Delivery): Lane['retry'] {
  if (delivery.outcome === 'delivered') return undefined;
  const now = Date.now();
  const { tries = 0, waited } = lane.retry ?? {};
  // Spread out, or every notice that one outage stopped would come back at the same moment.
  const backoff = (longest: number) =>
    Math.round(Math.min(BACKOFF.first * 2 ** tries, longest) * (1 - Math.random() / 2));
  if (delivery.outcome === 'busy') return { tries: tries + 1, at: now + backoff(BACKOFF.busy), waited };
  if (delivery.outcome !== 'failed' || (waited ?? 0) >= GIVE_UP_AFTER) {
    log.error("A notice was given up. The notifier's error is in this workflow's history.", idsOf(lane, notice));
    return undefined;
  }
  if (waited === undefined)
    log.warn("A notice will be tried again. The notifier's error is in this workflow's history.", idsOf(lane, notice));
  const wait = Math.max(backoff(BACKOFF.longest), delivery.retryAfter ?? 0);
  return { tries: tries + 1, at: now + wait, waited: (waited ?? 0) + wait };
}

async function drain(lane: Lane): Promise<void> {
  for (let notice = lane.notices[0]; notice; notice = lane.notices[0]) {
    if (lane.retry && (await condition(historyIsLong, Math.max(lane.retry.at - Date.now(), 1)))) return;
    const delivery = await notingLength(holdpointNotify(lane.notifier, notice)).catch((error: unknown): Delivery => {
      if (isCancellation(error)) throw error;
      return { outcome: 'failed', error: 'The worker did not report back.' };
    });
    lane.retry = retryOf(lane, notice, delivery);
    if (!lane.retry) lane.notices.shift();
    if (historyIsLong()) return;
  }
}

/**
 * Delivers the notices of one subject to every notifier, in order, and ends when none is left.
 * It drops no repeats: a sender repeats a whole run of notices, and dropping only some would reopen a page for good.
 */
export async function holdpointNotice({ inbox, lanes }: Carry = { inbox: [], lanes: [] }): Promise<void> {
  setHandler(
    defineSignal<[unknown]>(NOTICE_SIGNAL),
    (notice) => {
      if (isObject(notice) && typeof notice.id === 'string') inbox.push(notice as unknown as Notice);
    },
    { description: 'Sent by holdpoint, with a notice to deliver.' },
  );
  const busy = new Set<Lane>();
  const isReady = (lane: Lane) => lane.notices.length > 0 && !busy.has(lane);

  do {
    const notifiers = inbox.length > 0 ? await notingLength(holdpointNotifiers()) : undefined;
    const notices = notifiers ? inbox.splice(0) : [];
    for (const notifier of notifiers ?? []) {
      const lane = lanes.find((lane) => lane.notifier === notifier) ?? { notifier, notices: [] };
      if (!lanes.includes(lane)) lanes.push(lane);
      for (const notice of notices) enqueue(lane, notice);
    }
    for (const lane of lanes.filter(isReady)) {
      busy.add(lane);
      // Only a cancellation is thrown, and the wait below ends the workflow with it.
      drain(lane).then(
        () => busy.delete(lane),
        () => undefined,
      );
    }
    await condition(() => busy.size === 0 || (!historyIsLong() && (inbox.length > 0 || lanes.some(isReady))));
    if (inbox.length === 0 && lanes.every(({ notices }) => notices.length === 0)) return;
  } while (busy.size > 0 || !historyIsLong());
  await continueAsNew<typeof holdpointNotice>({ inbox, lanes });
}
