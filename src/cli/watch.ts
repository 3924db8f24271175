import { once } from 'node:events';
import { line, visible } from '../present/text';
import { stepOf, requestOf } from '../protocol/status';
import type { LiveEvent } from '../protocol/events';
import type { Session } from './session';

function describe(event: LiveEvent): string | undefined {
  switch (event.type) {
    case 'started':
      return `Started, with agent ${event.agent}`;
    case 'message':
      return `Message${event.by ? ` from ${event.by}` : ''}: ${JSON.stringify(event.body)}`;
    case 'step-started':
      return `Step ${event.step} (${event.tool}) started`;
    case 'step-ended':
      return `Step ${event.step}: ${event.outcome}${event.outcome === 'failed' ? `: ${event.error}` : ''}`;
    case 'reply-withdrawn':
      return 'That reply was cut short, and is withdrawn';
    case 'held':
    case 'lifted': {
      const { hold } = event;
      const about = [hold.kind, stepOf(hold), requestOf(hold), hold.reason].filter(Boolean).join(', ');
      return `${event.type === 'held' ? 'Held' : 'Lifted'}: ${about}`;
    }
    case 'verdict':
      return `${event.verdict.command} ${event.verdict.outcome}: ${event.verdict.message}`;
    case 'status':
      return `Now ${event.status}`;
    case 'turn-ended':
      return 'Waiting for a message';
    case 'ended':
      return `Ended as ${event.status}${event.error ? `: ${event.error}` : ''}`;
    default:
      return undefined;
  }
}

/** Streamed text is set off by a bar, so that it cannot pass for a line of ours. */
function printer(root: string): (event: LiveEvent) => string {
  let writing: string | undefined;
  return (event) => {
    const close = writing === undefined ? '' : '\n';
    if (event.type === 'text' || event.type === 'reasoning') {
      const bar = event.type === 'text' ? '  | ' : '  : ';
      const opening = writing === bar + event.reply ? '' : close + bar;
      writing = bar + event.reply;
      return opening + visible(event.text).replaceAll('\n', `\n${bar}`);
    }
    const words = describe(event);
    if (!words) return '';
    writing = undefined;
    const child = event.task === root ? '' : `${event.task.slice(root.length + 1)}: `;
    return `${close}${event.at.slice(11, 19)}Z ${line(child + words)}\n`;
  };
}

export async function watch(session: Session, id: string, after?: string): Promise<void> {
  const print = session.json ? (event: LiveEvent) => `${visible(JSON.stringify(event))}\n` : printer(id);
  // As with `| head`, the reader may leave first.
  const left = new AbortController();
  process.stdout.once('error', () => left.abort());
  try {
    for await (const event of (await session.client()).task(id).events({ after, signal: left.signal }))
      if (!process.stdout.write(print(event))) await once(process.stdout, 'drain');
  } catch (error) {
    if (!left.signal.aborted) throw error;
  }
}
