import { EventEmitter, once } from 'node:events';
import type { Notice, Notifier } from 'holdpoint';

/** A notifier that keeps what it is given, and then does as `react` does. */
export function listener(react?: Notifier) {
  const notices: Notice[] = [];
  const calls = new EventEmitter().setMaxListeners(0);
  const notify: Notifier = (notice, context) => {
    notices.push(notice);
    calls.emit('call');
    return react?.(notice, context);
  };
  const of = (type: Notice['type']) => notices.filter((notice) => notice.type === type);
  return {
    notify,
    notices,
    of,
    /** Waits for the nth call with a notice of this type, past or future. */
    async heard(type: Notice['type'], nth = 1) {
      while (of(type).length < nth) await once(calls, 'call');
      return of(type)[nth - 1]!;
    },
  };
}
