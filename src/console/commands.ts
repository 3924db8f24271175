import { z } from 'zod';
import { Refusal, type HoldpointClient } from '../client';
import { sealSchema, type Verdict } from '../protocol/checkpoint';
import { parse } from '../protocol/parse';
import type { Session } from './access';
import { Denial } from './http';

/** A browser is told after this long that its command is queued. */
const PATIENCE = '20s';

const id = z.string().regex(/^[^\0]+$/, 'expected an id');
const base = z.strictObject({ by: z.string().optional(), reason: z.string().optional() });
const answer = base.extend({ task: id, request: id });
const commandSchema = z.discriminatedUnion('command', [
  answer.extend({ command: z.literal('approve'), input: z.unknown().optional() }),
  answer.extend({ command: z.literal('reject') }),
  answer.extend({ command: z.literal('resolve'), applied: z.boolean(), result: z.unknown().optional() }),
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
  client: HoldpointClient,
  { scope, name, limit, from, to }: Extract<Command, { command: 'budget' }>,
  sender: Sender,
): Promise<Outcome> {
  const limits =
    scope === 'task'
      ? (await client.records.checkpoint(name)).budget
      : (await client.budgets.list()).find((budget) => budget.name === name)?.limits;
  // From a page that is out of date, a raise could lower what someone else has raised further.
  if (limits?.[limit] !== from && limits?.[limit] !== to) {
    const problem = 'Budget refused (request-changed): the limit has changed since the page showed it';
    throw new Refusal('request-changed', `${problem}. Nothing was changed.`);
  }
  if (scope === 'task') return client.task(name).budget({ [limit]: to }, sender);
  await client.budgets.set(name, { limits: { [limit]: to }, by: sender.by, reason: sender.reason });
  return { outcome: 'accepted', message: `Shared budget ${name} has its new limit.` };
}

export function runCommand(client: HoldpointClient, session: Session, body: unknown): Promise<Outcome> {
  const sent = parse(commandSchema, body, 'command', (problem) => new Denial(400, 'invalid-command', `${problem}.`));
  const { authenticated } = session;
  const by = (authenticated ? session.name : (sent.by ?? session.name)).trim();
  if (!by) throw new Denial(400, 'name-required', 'Give your name at the top of the page, for the audit trail.');
  const sender: Sender = { by, authenticated, reason: sent.reason, timeout: PATIENCE };

  if (sent.command === 'budget') return raise(client, sent, sender);
  const task = client.task(sent.task);
  switch (sent.command) {
    case 'approve':
      return task.approve(sent.request, { ...sender, input: sent.input });
    case 'reject':
      return task.reject(sent.request, sender);
    case 'resolve':
      return task.resolve(sent.request, { ...sender, applied: sent.applied, result: sent.result });
    case 'pause':
      return task.pause({ ...sender, wait: false });
    case 'resume':
      return task.resume({ ...sender, checkpoint: sent.seal });
  }
}
