import { randomUUID } from 'node:crypto';
import { WorkflowNotFoundError } from '@temporalio/client';
import type { Standing } from '../protocol/calls';
import type { Checkpoint, Status, Verdict } from '../protocol/checkpoint';
import { commandKey, parseCommand } from '../protocol/commands';
import { digest } from '../protocol/digest';
import { HoldpointError, messageOf, Refusal, type RefusalCode } from '../protocol/errors';
import { exact } from '../protocol/json';
import { LIMITS } from '../protocol/limits';
import { CHECKPOINT_QUERY, type CommandName } from '../protocol/names';
import { durationSchema, parseDefinition } from '../protocol/parse';
import type { Duration } from '../protocol/time';
import type { Attachment, TaskRecord } from '../store/records';
import type { Db } from '../store/store';
import { attachmentId } from '../store/tasks';
import { saying, submit } from './answers';
import { GRPC, grpcStatus } from './link';
import { workflowResult } from './ending';
import { turnsAt } from './turns';
import { watch } from './watch';
import { isOpen, TaskWorkflow } from './workflow';

/** How often a command is sent again when the workflow has no verdict on it. */
const RESENDS = 3;

export interface CommandOptions {
  /** Who gives the command, for the audit trail. */
  by?: string;
  /** Your own server has signed `by` in. It is vouched for through the store, which a plain signal cannot do. */
  authenticated?: boolean;
  /** The same command with the same id is applied once, however often it is sent. Random, unless set. */
  id?: string;
  /** How long to wait for the verdict. The command stays queued after it. */
  timeout?: Duration;
}

export interface Sending extends CommandOptions {
  /** Left in the store for the worker, under the command's id. */
  checkpointText?: string;
  /** What else to wait for, once the command is accepted. */
  until?: (status: Status) => boolean;
}

/** When to stop waiting. Work it out before anything is sent, so that a bad `timeout` changes nothing. */
export function deadlineOf(timeout: Duration | undefined): number {
  return Date.now() + (parseDefinition(durationSchema.optional(), timeout, 'timeout') ?? Infinity);
}

/** Says why a closed workflow took no command, and who decided the request if it was an answer to one. */
async function tooLate(workflow: TaskWorkflow, name: CommandName, request: unknown): Promise<never> {
  const { status } = await workflow.describe();
  if (status.name === 'TERMINATED' || status.name === 'TIMED_OUT') await workflowResult(workflow);
  const checkpoint =
    request === undefined ? undefined : await workflow.query<Checkpoint>(CHECKPOINT_QUERY, []).catch(() => undefined);
  const decided = checkpoint?.verdicts?.findLast(
    (verdict) => verdict.request === request && verdict.outcome === 'accepted',
  );
  const refused = `${name.charAt(0).toUpperCase()}${name.slice(1)} refused`;
  if (decided) {
    throw new Refusal(
      'already-decided',
      `${refused} (already-decided): request ${decided.request} was decided at ${decided.at}. ${decided.message}`,
    );
  }
  throw new Refusal(
    'task-ended',
    `${refused} (task-ended): task ${workflow.id} has ended as ${status.name.toLowerCase()}. Nothing was changed.`,
  );
}

function unread(to: TaskWorkflow, name: CommandName, commandId: string): never {
  const problem = `Task ${to.id} gives no verdict on the ${name}, and may not have been able to read it`;
  const remedy = "Give this client the workers' `payloadConverterPath`, and look at the task before you send it again";
  const error = new HoldpointError('invalid-definition', `${problem}. ${remedy}.`);
  throw Object.assign(error, { tookEffect: 'unknown', commandId });
}

/** Returns false if the workflow has closed. */
async function signal(to: TaskWorkflow, name: CommandName, id: string, payload: unknown): Promise<boolean> {
  const repeat = name === 'message' ? `Send it again with the id ${id}, and it is queued once` : 'It is safe to repeat';
  const lost = `The ${name} may or may not have been taken. ${repeat}.`;
  try {
    await submit(to.link, () => to.ask((handle) => handle.signal(name, payload)), lost, id);
    return true;
  } catch (error) {
    if (error instanceof WorkflowNotFoundError) return false;
    const why = messageOf((error as Error).cause);
    if (grpcStatus(error) !== GRPC.invalidArgument || !/limit for signal/i.test(why)) throw error;
    const problem = `Task ${to.id} has had as many signals as Temporal allows one run, so the ${name} was not taken`;
    const remedy = 'Send it again when a worker has caught up with the task. A fleet pause needs no signal';
    throw new HoldpointError('task-busy', `${problem}. ${remedy}.`, { cause: error });
  }
}

const keyOf = (name: CommandName, id: string, payload: unknown) =>
  commandKey(id, name, JSON.stringify(payload), payload);

/** The verdict on a command that a task took before it ended, once its workflow has forgotten it. */
async function storedVerdict(
  to: TaskWorkflow,
  name: CommandName,
  id: string,
  payload: unknown,
): Promise<Verdict | undefined> {
  const record = await to
    .store()
    .then((store) => store.read((db) => db.verdicts.get(to.id, keyOf(name, id, payload))))
    .catch((cause: unknown) => {
      const problem = `Task ${to.id} has ended, and the ${name} may or may not have been applied first`;
      const error = new HoldpointError('task-closed', `${problem}. Its audit trail says which.`, { cause });
      throw Object.assign(error, { tookEffect: 'unknown', commandId: id });
    });
  return record?.verdict;
}

export async function withAttachment<T>(
  workflow: TaskWorkflow,
  deposit: Attachment,
  use: () => Promise<T>,
): Promise<T> {
  const store = await workflow.store();
  await store.write({ gate: 'shared' }, (db) => db.deposits.put(deposit));
  const remove = () =>
    store.write({ gate: 'shared' }, (db) => db.deposits.delete({ id: deposit.id })).catch(() => undefined);
  try {
    const result = await use();
    await remove();
    return result;
  } catch (error) {
    // After any other error the command may still be queued, and will need it.
    if (error instanceof Refusal) await remove();
    throw error;
  }
}

/**
 * Sends a command and returns its verdict, or throws its refusal. The command goes as a signal, which Temporal keeps
 * in order even when no worker runs, and the verdict is read from the store or by query, which add nothing to the history.
 */
export async function send(
  workflow: TaskWorkflow,
  name: CommandName,
  fields: Record<string, unknown>,
  options: Sending,
): Promise<Verdict> {
  const { id = randomUUID(), by, timeout, checkpointText, authenticated, until } = options;
  let payload: unknown;
  try {
    payload = exact({ ...fields, id, by }, name, LIMITS.payload);
  } catch (error) {
    throw new Refusal('invalid-command', messageOf(error));
  }
  parseCommand(name, payload);
  const deadline = deadlineOf(timeout);
  const goesAtOnce = () => workflow.link.hasStore || name === 'pause' || name === 'cancel';

  /** `status` is the task's at the verdict or later, if that is known. */
  async function verdictOf(to: TaskWorkflow): Promise<{ verdict: Verdict; status?: Status }> {
    const queued = `The ${name} is queued. A worker will judge it in its turn, and may refuse it.`;
    let resends = 0;
    let status: Status | undefined;
    async function stored(task: TaskRecord, db: Db) {
      const record = await db.verdicts.get(to.id, keyOf(name, id, payload));
      if (record) ({ status } = task.head);
      return record?.verdict;
    }
    const answered: Promise<Verdict> = watch(to, { id, deadline, meanwhile: queued, stored }, async (standing) => {
      if (standing.queued) return undefined;
      if (standing.verdict && !(resends > 0 && standing.verdict.code === 'task-ended')) {
        ({ status } = standing);
        return standing.verdict;
      }
      // Later commands have pushed its verdict out of the workflow's list. The store still has it.
      if (++resends > RESENDS && !standing.verdict)
        return (await storedVerdict(to, name, id, payload).catch(() => undefined)) ?? unread(to, name, id);
      if (resends === 1 && !standing.verdict && !goesAtOnce())
        await turnsAt(to.link, to.id).toResend(deadline, answered);
      if (!standing.verdict && (await signal(to, name, id, payload).catch(() => true))) return undefined;
      return (await storedVerdict(to, name, id, payload)) ?? standing.verdict ?? tooLate(to, name, fields.request);
    }).catch((error: unknown) => {
      const closed = error instanceof HoldpointError && ['task-closed', 'unknown-task'].includes(error.code);
      const sentence = closed ? `The ${name} may or may not have been applied.` : queued;
      return saying(sentence, { tookEffect: closed ? 'unknown' : 'queued', commandId: id })(error);
    });
    const verdict = await answered;
    return { verdict, status };
  }

  async function deliver(to: TaskWorkflow): Promise<Verdict> {
    // A parent's copy of an answer can end the child before this one arrives, and the child then has its verdict.
    const exchange = async () => ((await signal(to, name, id, payload)) || to !== workflow) && verdictOf(to);
    const answer = await (goesAtOnce() ? exchange() : turnsAt(to.link, to.id).command(exchange));
    if (!answer) {
      const earlier = options.id !== undefined && (await storedVerdict(to, name, id, payload).catch(() => undefined));
      if (earlier && earlier.to !== undefined) return deliver(new TaskWorkflow(to.link, earlier.to));
      return earlier && earlier.outcome !== 'refused' ? earlier : tooLate(to, name, fields.request);
    }
    const { verdict, status } = answer;
    if (verdict.code === 'task-ended' && fields.request !== undefined && !isOpen(await to.describe())) {
      return tooLate(to, name, fields.request);
    }
    if (verdict.outcome === 'refused') throw new Refusal(verdict.code as RefusalCode, verdict.message);
    if (verdict.to !== undefined) {
      const forwarded = saying(`The ${name} was passed on to task ${verdict.to}.`, {
        tookEffect: 'queued',
        commandId: id,
      });
      return deliver(new TaskWorkflow(to.link, verdict.to)).catch(forwarded);
    }
    if (!until || (status && until(status))) return verdict;
    const meanwhile = `The ${name} has taken effect, and running steps are finishing.`;
    // The workflow may not yet have heard the verdict that the store gave.
    const isOver = ({ queued, status }: Standing) => (!queued && status && until(status)) || undefined;
    await watch(to, { id, deadline, meanwhile, likely: until }, isOver).catch(
      saying(meanwhile, { tookEffect: 'yes', commandId: id }),
    );
    return verdict;
  }

  if (checkpointText === undefined && !authenticated) return deliver(workflow);
  const deposit = {
    id: attachmentId(workflow.id, name, id),
    checkpoint: checkpointText,
    vouches: authenticated ? digest(payload) : undefined,
  };
  return withAttachment(workflow, deposit, () => deliver(workflow));
}
