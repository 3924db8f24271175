import { z } from 'zod';
import type { Access } from '../access/access';
import { HoldpointError, Refusal } from '../client';
import { describeRaise, limitName } from '../present/amounts';
import { plain } from '../present/phrase';
import { describeQueued } from '../present/queued';
import { sealSchema, type Verdict } from '../protocol/checkpoint';
import { parse } from '../protocol/parse';
import type { Session } from './session';
import { Denial } from '../http/denial';

/** A browser is told after this long that its command is queued. */
const PATIENCE = '20s';

const id = z.string().regex(/^[^\0]+$/, 'expected an id');
const base = z.strictObject({
  by: z.string().optional(),
  /** Whom the page shows as signed in. */
  signedInAs: z.string().optional(),
  reason: z.string().optional(),
});
const answer = base.extend({ task: id, request: id });
export const commandSchema = z.discriminatedUnion('command', [
  answer.extend({ command: z.literal('approve'), input: z.unknown().optional() }),
  answer.extend({ command: z.literal('reject') }),
  answer.extend({
    command: z.literal('resolve'),
    applied: z.boolean(),
    result: z.unknown().optional(),
    retry: z.literal(false).optional(),
  }),
  base.extend({ command: z.literal('pause'), task: id }),
  base.extend({ command: z.literal('resume'), task: id, seal: sealSchema.optional() }),
  base.extend({
    command: z.literal('budget'),
    scope: z.enum(['task', 'fleet']),
    name: id,
    limit: z.enum(['micros', 'tokens', 'steps', 'time', 'repeats']),
    /** The limit that the reviewer saw. */
    from: z.int(),
    to: z.int(),
  }),
]);
export type Command = z.infer<typeof commandSchema>;
export type Outcome = Pick<Verdict, 'outcome' | 'message'>;

interface Sender {
  by: string;
  authenticated: boolean;
  reason?: string;
  timeout: typeof PATIENCE;
}

async function raise(
  access: Access,
  { scope, name, limit, from, to }: Extract<Command, { command: 'budget' }>,
  sender: Sender,
): Promise<Outcome> {
  // Before the limits are read, so that a change that is judged meanwhile shows in one or the other.
  const queued = scope === 'task' ? await access.queued(name) : undefined;
  const earlier = queued?.findLast(({ limits }) => limits?.[limit] !== undefined);
  if (earlier && earlier.limits?.[limit] !== to) {
    const problem = `Budget refused (request-changed). ${plain(describeQueued(earlier))}`;
    throw new Refusal('request-changed', `${problem} Nothing was changed. Wait until a worker has judged it.`);
  }
  const limits =
    scope === 'task'
      ? await access.limits(name)
      : (await access.budgets()).find((budget) => budget.name === name)?.limits;
  // From a page that is out of date, a raise could lower what someone else has raised further.
  if (limits?.[limit] !== from && limits?.[limit] !== to) {
    const problem = 'Budget refused (request-changed): the limit has changed since the page showed it';
    throw new Refusal('request-changed', `${problem}. Nothing was changed.`);
  }
  const message = `The ${limitName(limit)} limit was raised ${describeRaise(limit, from, to, access.currency)}.`;
  if (scope === 'task') {
    const verdict = await access.command(name, (task) => task.budget({ [limit]: to }, sender));
    return verdict.outcome === 'accepted' ? { ...verdict, message } : verdict;
  }
  const unwoken = await access.setBudget(name, { limits: { [limit]: to }, by: sender.by, reason: sender.reason });
  const late =
    unwoken === undefined ? '' : ` Its tasks could not be told, and will notice within 15 minutes. ${unwoken}`;
  return { outcome: 'accepted', message: message + late };
}

function senderOf(session: Session, sent: Command): Sender {
  const { authenticated } = session;
  if (sent.signedInAs !== undefined && sent.signedInAs !== session.name) {
    const problem = `This page showed ${sent.signedInAs}, but you are now signed in as ${session.name}`;
    throw new Denial(409, 'name-changed', `${problem}. Nothing was sent. Decide again if that is right.`);
  }
  const by = (authenticated ? session.name : (sent.by ?? session.name)).trim();
  if (!by) throw new Denial(400, 'name-required', 'Give your name at the top of the page, for the audit trail.');
  return { by, authenticated, reason: sent.reason, timeout: PATIENCE };
}

function dispatch(access: Access, sent: Command, sender: Sender): Promise<Outcome> {
  if (sent.command === 'budget') return raise(access, sent, sender);
  return access.command(sent.task, (task) => {
    switch (sent.command) {
      case 'approve':
        return task.approve(sent.request, { ...sender, input: sent.input });
      case 'reject':
        return task.reject(sent.request, sender);
      case 'resolve':
        return task.resolve(sent.request, { ...sender, applied: sent.applied, result: sent.result, retry: sent.retry });
      case 'pause':
        return task.pause({ ...sender, wait: false });
      case 'resume':
        return task.resume({ ...sender, checkpoint: sent.seal });
    }
  });
}

export async function runCommand(access: Access, session: Session, body: unknown): Promise<Outcome> {
  const sent = parse(commandSchema, body, 'command', (problem) => new Denial(400, 'invalid-command', `${problem}.`));
  try {
    return await dispatch(access, sent, senderOf(session, sent));
  } catch (error) {
    if (!(error instanceof HoldpointError) || error.tookEffect !== 'queued') throw error;
    const what =
      sent.command === 'budget'
        ? `raise ${describeRaise(sent.limit, sent.from, sent.to, access.currency)}`
        : sent.command;
    const outlook = 'A worker will judge it in its turn, and may refuse it';
    throw new Denial(503, 'queued', `The ${what} is queued. ${outlook}.`);
  }
}
