import type { Actor } from '../../protocol/audit';
import type { ActivityCall, Reply, Signal } from '../../protocol/calls';
import type { Verdict } from '../../protocol/checkpoint';
import { commandKey, invalidCommand, parseCommand } from '../../protocol/commands';
import { digest } from '../../protocol/digest';
import { HoldpointError, Refusal } from '../../protocol/errors';
import { exact, isObject } from '../../protocol/json';
import { LIMITS } from '../../protocol/limits';
import { failedValidation } from '../../protocol/notice';
import { iso } from '../../protocol/time';
import { attachmentId } from '../../store/tasks';
import { followCancel } from './children';
import { apply } from './commands';
import { isAwaited } from './attempts';
import { noteRefused } from '../gate/fleets';
import { Rollback, type Execution } from '../runtime';
import { transact } from './transact';
import type { TaskTransaction } from './transaction';
import { refused, type Outcome } from './verdicts';
import { tryValidate, validate } from '../checkpoint/validate';

/** A value that cannot be stored is the fault of the command that carries it. */
function asRefusal(error: unknown, { kind }: ActivityCall): Refusal | undefined {
  if (error instanceof Refusal) return error;
  const invalid = kind === 'command' && error instanceof HoldpointError && error.code === 'invalid-value';
  return invalid ? new Refusal('invalid-command', error.message) : undefined;
}

/**
 * Turns away a call that the workflow has given up on, or whose number has been used. When a workflow task is tried again,
 * its local activities run again, perhaps as different calls, and the workflow hears only the last try. If that one is
 * declined, the workflow asks again under a new number. So no change goes unheard, and no wake or command is skipped.
 */
function begin({ task, execution, call, maySeal }: TaskTransaction): void {
  const id = `${execution.run}:${call.dispatch}`;
  if (!isAwaited(task, call.dispatch) || task.answered === id) throw new Rollback({ kind: 'declined' });
  if (maySeal) task.answered = id;
}

/**
 * The one rule for refusals: a thrown refusal rolls its whole transaction back, and a second one records it.
 * The first may have been refused for what it learnt as it caught up with the store, so the second catches up too.
 */
async function transactOrRefuse<T>(
  execution: Execution,
  call: ActivityCall,
  change: (tx: TaskTransaction) => Promise<T>,
  recordRefusal: (tx: TaskTransaction, refusal: Refusal) => Promise<T>,
) {
  const ifAwaited = (work: typeof change) =>
    transact(execution, call, (tx) => {
      begin(tx);
      return work(tx);
    });
  return ifAwaited(change).catch((error: unknown) => {
    const refusal = asRefusal(error, call);
    if (!refusal) throw error;
    const record = (tx: TaskTransaction) => recordRefusal(tx, refusal);
    if (failedValidation(refusal.code)) return ifAwaited(record);
    return ifAwaited((tx) => tryValidate(tx).then(() => record(tx))).catch((error: unknown) => {
      // Having caught up, the task would go on with code that it does not fit.
      if (!(error instanceof Refusal)) throw error;
      return ifAwaited(record);
    });
  });
}

async function decide(
  tx: TaskTransaction,
  signal: Signal,
  payload: unknown,
  actor: Actor,
): Promise<Outcome | undefined> {
  const { name, id, unreadable } = signal;
  if (unreadable && name !== 'pause' && name !== 'cancel') throw invalidCommand(name, unreadable);
  const command = parseCommand(name, payload);
  if (unreadable && command.name === 'cancel') command.undo = 'unclear';
  const attachment = await tx.db.deposits.get(attachmentId(tx.execution.task, name, id));
  if (attachment?.vouches && attachment.vouches === digest(exact(payload, name))) actor.authenticated = true;
  if (command.name === 'resume' && attachment?.checkpoint !== undefined) command.checkpoint = attachment.checkpoint;
  return apply(tx, command, actor, 'request' in command ? exact(payload, name) : null);
}

/** A resume that waits for the seal is refused for good, in the same commit as the pause that came after it. */
function voidDeferred(tx: TaskTransaction, stop: string): void {
  for (const { key, id, epoch } of tx.task.deferred ?? []) {
    const outcome = refused(tx, 'resume', new Refusal('superseded', `A ${stop} came after it.`));
    const verdict = { id, command: 'resume', at: iso(tx.now), ...outcome };
    tx.db.verdicts.put({ task: tx.execution.task, id: key, epoch, verdict });
    tx.publish({ type: 'verdict', verdict });
  }
  delete tx.task.deferred;
}

/** How to validate, apply and record one command. The same command again gets the same verdict, and does nothing. */
function handlerOf(execution: Execution, signal: Signal) {
  const payload: unknown = signal.payload === undefined ? undefined : JSON.parse(signal.payload);
  const field = (name: string) =>
    isObject(payload) && typeof payload[name] === 'string' ? payload[name].trim().slice(0, LIMITS.name) : undefined;
  const [by, request] = [field('by'), field('request')];
  const { id, name, epoch } = signal;
  const key = commandKey(id, name, signal.payload, payload);

  const actor: Actor = { by };

  async function once(
    tx: TaskTransaction,
    outcomeOf: () => Outcome | Promise<Outcome | undefined>,
  ): Promise<Verdict | undefined> {
    const seen = await tx.db.verdicts.get(execution.task, key);
    // A reset can take the count of signals back, so one that came in a later epoch is new, whatever its number.
    if (seen && (epoch ?? 0) <= (seen.epoch ?? 0)) return seen.verdict;
    const outcome = await outcomeOf();
    const others = tx.task.deferred?.filter((resume) => resume.key !== key);
    tx.task.deferred = outcome ? others : [...(others ?? []), { key, id, epoch }];
    if (!outcome) return undefined;
    if (name === 'pause' || name === 'cancel') voidDeferred(tx, name);
    const verdict = { id, command: name, at: iso(tx.now), by, request, ...outcome };
    tx.db.verdicts.put({ task: execution.task, id: key, verdict, epoch });
    tx.publish({ type: 'verdict', verdict });
    return verdict;
  }
  return {
    take: (tx: TaskTransaction) => once(tx, () => decide(tx, signal, payload, actor)),
    refuse: (tx: TaskTransaction, refusal: Refusal) => once(tx, () => refused(tx, name, refusal, actor)),
  };
}

/** Takes several messages in one transaction. If any is refused, it changes nothing and gives no reply. */
async function takeAll(
  execution: Execution,
  call: ActivityCall<'command'>,
  signals: Signal[],
): Promise<Reply | undefined> {
  try {
    const { value, reply } = await transact(execution, call, async (tx) => {
      begin(tx);
      const verdicts: Verdict[] = [];
      for (const signal of signals) {
        const verdict = await handlerOf(execution, signal).take(tx);
        if (verdict) verdicts.push(verdict);
      }
      return verdicts;
    });
    return reply.kind === 'done' ? { ...reply, verdict: value[0], more: value.slice(1) } : reply;
  } catch (error) {
    if (!asRefusal(error, call)) throw error;
    return undefined;
  }
}

export async function command(execution: Execution, call: ActivityCall<'command'>): Promise<Reply> {
  const { signal, more = [] } = call;
  const batched = more.length > 0 && (await takeAll(execution, call, [signal, ...more]));
  if (batched) return batched;
  const { take, refuse } = handlerOf(execution, signal);
  const { value: verdict, reply } = await transactOrRefuse(execution, call, take, refuse);
  return reply.kind === 'done' ? { ...reply, verdict } : reply;
}

/** Looks at the store again, for whatever may have changed: the clock, a fleet hold, the ledger, a relative. */
export async function sync(execution: Execution, call: ActivityCall<'sync'>): Promise<Reply> {
  const { reply } = await transactOrRefuse(
    execution,
    call,
    async (tx) => {
      followCancel(tx);
      if (!tx.task.ending) await validate(tx);
    },
    async (tx, refusal) => {
      const { task, head } = tx;
      await noteRefused(tx, refusal);
      if (task.refusal?.code === refusal.code) return;
      const id = `sealed-${head.sequence}-${task.revision}`;
      task.refusal = { id, command: 'resume', at: iso(tx.now), ...refused(tx, 'resume', refusal) };
    },
  );
  return reply;
}
