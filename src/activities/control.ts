import type { Actor } from '../protocol/audit';
import type { Call, Reply, Signal } from '../protocol/calls';
import type { Verdict } from '../protocol/checkpoint';
import { invalidCommand, parseCommand } from '../protocol/commands';
import { digest } from '../protocol/digest';
import { HoldpointError, Refusal } from '../protocol/errors';
import { exact, isObject } from '../protocol/json';
import { LIMITS } from '../protocol/limits';
import { iso } from '../protocol/time';
import { followCancel } from './children';
import { apply } from './commands';
import { isAwaited } from './flights';
import { noteRefused } from './fleets';
import { Detour, type Host } from './runtime';
import { transact } from './transact';
import type { Turn } from './turn';
import { refused, type Outcome } from './verdicts';
import { verify } from './verify';

/** Runs `work`. If that leaves the task about to go on with code that it does not fit, undoes it all and runs `instead`. */
async function orElse<T>(
  host: Host,
  call: Call,
  work: (turn: Turn) => Promise<T>,
  instead: (turn: Turn, refusal: Refusal) => T | Promise<T>,
) {
  try {
    return await transact(host, call, (turn) => {
      if (!isAwaited(turn.task, call.dispatch)) throw new Detour({ kind: 'declined' });
      return work(turn);
    });
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    return transact(host, call, (turn) => instead(turn, error));
  }
}

async function decide(turn: Turn, signal: Signal, payload: unknown, actor: Actor): Promise<Outcome | undefined> {
  const { name, id, unreadable } = signal;
  try {
    if (unreadable && name !== 'pause' && name !== 'cancel') throw invalidCommand(name, unreadable);
    const command = parseCommand(name, payload);
    const deposit = await turn.db.deposits.get(digest(id));
    if (deposit?.vouches === digest([name, payload ?? null])) actor.authenticated = true;
    if (command.name === 'resume' && deposit?.checkpoint !== undefined) command.checkpoint = deposit.checkpoint;
    const forwardable = 'request' in command ? exact(payload, name) : null;
    return await apply(turn, command, actor, forwardable);
  } catch (error) {
    if (error instanceof Refusal) return refused(turn, name, error, actor);
    if (error instanceof HoldpointError && error.code === 'invalid-value')
      return refused(turn, name, new Refusal('invalid-command', error.message), actor);
    throw error;
  }
}

/** Validates, applies and records one command. The same command again gets the same verdict, and does nothing. */
export async function command(host: Host, call: Call<'command'>): Promise<Reply> {
  const { signal } = call;
  const payload: unknown = signal.payload === undefined ? undefined : JSON.parse(signal.payload);
  const field = (name: string) =>
    isObject(payload) && typeof payload[name] === 'string' ? payload[name].trim().slice(0, LIMITS.name) : undefined;
  const [by, request] = [field('by'), field('request')];
  const key = digest(signal);

  function conclude(turn: Turn, outcome: Outcome | undefined): { verdict?: Verdict; repeated?: boolean } {
    if (!outcome) return {};
    const verdict = { id: signal.id, command: signal.name, at: iso(turn.now), by, request, ...outcome };
    turn.db.verdicts.put({ task: host.task, id: key, verdict });
    return { verdict };
  }
  const { value, reply } = await orElse(
    host,
    call,
    async (turn) => {
      const seen = await turn.db.verdicts.get(host.task, key);
      return seen
        ? { verdict: seen.verdict, repeated: true }
        : conclude(turn, await decide(turn, signal, payload, { by }));
    },
    (turn, refusal) => conclude(turn, refused(turn, signal.name, refusal, { by })),
  );
  return reply.kind === 'done' ? { ...reply, ...value } : reply;
}

/** Looks at the store again, for whatever may have changed: the clock, a fleet hold, the ledger, a relative. */
export async function sync(host: Host, call: Call<'sync'>): Promise<Reply> {
  const { reply } = await orElse(
    host,
    call,
    async (turn) => {
      followCancel(turn);
      if (!turn.task.ending) await verify(turn);
    },
    async (turn, refusal) => {
      const { task, head } = turn;
      await noteRefused(turn, refusal);
      if (task.refusal?.code === refusal.code) return;
      const id = `sealed-${head.sequence}-${task.revision}`;
      task.refusal = { id, command: 'resume', at: iso(turn.now), ...refused(turn, 'resume', refusal) };
    },
  );
  return reply;
}
