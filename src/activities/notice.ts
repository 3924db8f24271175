import { Context } from '@temporalio/activity';
import { AttemptError } from '../agent/errors';
import { messageOf } from '../protocol/errors';
import {
  NOTIFIER_TIMEOUT,
  showsProgress,
  type Delivery,
  type Notice,
  type NoticeActivities,
  type Notifier,
} from '../protocol/notice';
import { callWithTimeout } from '../engine/call';
import { systemClock } from './clock';
import type { Runtime } from '../engine/runtime';

/** Calls of one notifier at a time. They take the same slots as steps, which a notifier that hangs must not use up. */
const AT_ONCE = 10;

/** Notifiers are known by their functions' names, so that a deploy that adds one does not mix up deliveries under way. */
function byName(notifiers: readonly Notifier[]): Map<string, { notify: Notifier; calls: number }> {
  return new Map(
    notifiers.map((notify, index) => {
      const namesakes = notifiers.slice(0, index).filter(({ name }) => name === notify.name).length;
      return [`${notify.name || 'notifier'}#${namesakes + 1}`, { notify, calls: 0 }];
    }),
  );
}

async function call(notify: Notifier, notice: Notice, cancelled: AbortSignal): Promise<Delivery> {
  const tried = await callWithTimeout(systemClock, NOTIFIER_TIMEOUT, cancelled, ({ signal }) =>
    notify(notice, { signal }),
  );
  if (tried.returned) return { outcome: 'delivered' };
  const error = messageOf(tried.error);
  if (!(tried.error instanceof AttemptError)) return { outcome: 'failed', error };
  const { retry, retryAfter } = tried.error;
  return retry ? { outcome: 'failed', error, retryAfter } : { outcome: 'rejected', error };
}

/** The activities of the `holdpointNotice` workflow. They return errors, since a codec does not cover thrown ones. */
export function noticeActivities(runtime: Runtime): NoticeActivities {
  const notifiers = byName(runtime.notifiers);
  return {
    holdpointNotifiers: () => Promise.resolve([...notifiers.keys()]),
    async holdpointNotify(name, notice) {
      const notifier = notifiers.get(name);
      if (!notifier) return { outcome: 'failed', error: `This worker has no notifier ${name}.` };
      if (showsProgress(notice) && !showsProgress(notifier.notify)) return { outcome: 'delivered' };
      if (notifier.calls >= AT_ONCE) return { outcome: 'busy' };
      const { cancellationSignal, metricMeter } = Context.current();
      notifier.calls++;
      const delivery = await call(notifier.notify, notice, cancellationSignal).finally(() => notifier.calls--);
      metricMeter
        .createCounter('holdpoint_notices', undefined, 'Calls of a notifier, by outcome')
        .add(1, { notifier: name, outcome: delivery.outcome });
      return delivery;
    },
  };
}
