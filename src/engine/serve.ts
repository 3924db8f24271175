import type { ActivityCall, Reply } from '../protocol/calls';
import type { OutboxMessage } from '../store/records';
import { noteTrouble, Rollback, storeProblem, type Execution } from './runtime';
import { endChains } from './task/chain';
import { open } from './task/open';
import { deliver } from './task/outbox';
import { whileRunning } from './task/running';
import { command, sync } from './task/signals';
import { work } from './task/work';

/** What only two kinds of call need of Temporal. */
export interface Server {
  hasSearchAttributes(): Promise<boolean>;
  post(message: OutboxMessage): Promise<void>;
}

async function perform(execution: Execution, call: ActivityCall, server: Server): Promise<Reply> {
  switch (call.kind) {
    case 'open':
      return open(execution, call, await server.hasSearchAttributes());
    case 'command':
      if (call.signal.name === 'pause' || call.signal.name === 'cancel') endChains(execution);
      return command(execution, call);
    case 'sync':
      return sync(execution, call);
    case 'deliver':
      return deliver(execution, call, (message) => server.post(message));
    case 'plan':
    case 'step':
      return whileRunning(execution, () => work(execution, call));
  }
}

/** Answers one call of a task's workflow. Errors are replies too, since a codec does not cover thrown ones. */
export async function serveCall(execution: Execution, call: ActivityCall, server: Server): Promise<Reply> {
  const reply = await perform(execution, call, server).catch((error: unknown): Reply => {
    if (error instanceof Rollback) return error.reply;
    execution.warn("The store could not be used. The task's checkpoint query gives the cause.");
    return { kind: 'blocked', problem: storeProblem(execution, error) };
  });
  noteTrouble(execution, call, 'problem' in reply ? reply.problem : undefined);
  return reply;
}
