import { Context } from '@temporalio/activity';
import type { Agent } from '../agent/agent';
import { AttemptError, NotApplied } from '../agent/errors';
import type { Progress } from '../agent/function/decide';
import { Diverged } from '../agent/function/divergence';
import { cold, JOURNAL, type HasJournal } from '../agent/function/journal';
import { recorderOf } from '../agent/function/program';
import { mapTools } from '../agent/map-tools';
import type { Plan } from '../agent/plan';
import type { Effect, EffectContext, Tool, ToolContext } from '../agent/tool';
import { tenantOf } from '../protocol/tenant';
import { runClosure, stored } from './answers';
import type { UserCodeCall, FinishedCall, RehearsalSide, Remote, Setup } from './channel';
import { aboutDecision, cutSleeps, cutWait } from './decisions';
import { scriptName } from './find-agent';
import { notingWrites } from './writes';

/** Long enough for a loaded machine to pause or kill while a call is blocked. */
const BLOCKED_TIMEOUT = 60_000;

/** The agent and its children, with each call of their code reported to the rehearsal. The originals are left alone. */
export function wrapAgent(root: Agent, setup: Setup, ask: Remote<RehearsalSide>): Agent {
  type About = Omit<UserCodeCall, 'token'>;
  const callOf = (about: About): UserCodeCall => ({ ...about, token: Context.current().info.taskToken });

  /** The context as the agent's code gets it: under the script's id, and with any function to be replayed from its start. */
  function shown<Given extends { task: string }>(context: Given): Given {
    const task = setup.id + context.task.slice(setup.run.length);
    const journal = (context as HasJournal)[JOURNAL];
    const own = { ...context, task, ...(journal && { [JOURNAL]: { ...journal, task, sameCode: true } }) };
    return setup.keepsFunctions ? own : cold(own);
  }

  async function reported<T>(
    about: About,
    run: () => T | Promise<T>,
    describe = (value: T): Partial<FinishedCall> => ({ result: stored(value) }),
  ): Promise<T> {
    const call = callOf(about);
    if (call.kind === 'effect') await ask('before', call);
    const [writes, started] = [new Set<string>(), performance.now()];
    const tell = (ended: Partial<FinishedCall> & { returned: boolean }) =>
      ask('after', { ...call, ...ended, millis: performance.now() - started, writes: [...writes] });
    let value: T;
    try {
      value = await notingWrites(writes, run);
    } catch (error) {
      await tell({ returned: false, diverged: error instanceof Diverged ? error.message : undefined });
      throw error;
    }
    if ((await tell({ returned: true, ...describe(value) })) === 'keep') return value;
    throw new AttemptError('The rehearsal lost the result of this call.', { retryAfter: 0 });
  }

  async function standIn(tool: string, input: unknown, { task, step, idempotencyKey, ...rest }: EffectContext) {
    const reply = await ask('standIn', { tool, input, context: { task, step, idempotencyKey, ...tenantOf(rest) } });
    if ('result' in reply) return reply.result;
    throw new (reply.notApplied ? NotApplied : AttemptError)(reply.error, reply.retry);
  }

  function wrapCode(code: Tool | Effect, name: string, agent: Agent): Tool | Effect {
    const tool = scriptName(root, agent, name);
    const { blocked, unsentTimeout, keysExpired } = setup.adjustment?.tool === tool ? setup.adjustment : ({} as never);
    const about = (kind: UserCodeCall['kind'], { task, step }: ToolContext) => ({
      kind,
      task,
      agent: agent.name,
      step,
      tool,
    });
    const timeout = blocked
      ? Math.max(code.timeout, BLOCKED_TIMEOUT)
      : Math.min(code.timeout, unsentTimeout ?? Infinity);
    if (code === recorderOf(agent)) {
      return {
        ...code,
        run: (options, context) =>
          reported(about('closure', context), () =>
            runClosure(ask, options, shown(context), (own) => code.run(options, own)),
          ),
      } satisfies Tool;
    }
    if (code.kind === 'tool') {
      return {
        ...code,
        timeout,
        run: (input, context) => reported(about('tool', context), () => code.run(input, shown(context))),
      } satisfies Tool;
    }

    const real = setup.realEffects.includes(tool);
    const { key, recover } = code;
    const lookup = (input: unknown, context: unknown) => {
      const call = about('lookup', context as ToolContext);
      return reported(call, () =>
        real ? recover?.lookup?.(input, shown(context as ToolContext)) : ask('standInLookup', callOf(call)),
      );
    };
    return {
      ...code,
      timeout,
      settle: real && unsentTimeout === undefined ? code.settle : 0,
      // A business key holds across tasks. Unscoped, it would skip the effect in every later run, and in real tasks too.
      key:
        key &&
        ((input) => {
          const given = key(input);
          return typeof given === 'string' && given ? `${setup.run}:${given}` : given;
        }),
      recover: recover && {
        retryWithin: keysExpired ? undefined : recover.retryWithin,
        lookup: recover.lookup && lookup,
      },
      run: (input, context) =>
        reported(about('effect', context), () =>
          real ? code.run(input, shown(context)) : standIn(tool, input, shown(context)),
        ),
    } satisfies Effect;
  }

  function wrapPlan({ name, plan }: Agent): Plan {
    return async (context) => {
      const { task } = context;
      const about = { kind: 'plan', task, agent: name } as const;
      const journal = (context as HasJournal)[JOURNAL];
      if (!journal) return cutWait(await reported(about, () => plan(shown(context)), aboutDecision), setup.longestWait);
      const { progress } = await reported(
        about,
        async () =>
          cutSleeps((await plan(shown(context))) as Progress, journal, setup.longestWait, (asked) =>
            ask('chooseWaits', { task, ...asked }),
          ),
        ({ progress, stuck }) => ({ ...aboutDecision(progress), awaits: stuck ? 'message' : undefined }),
      );
      return progress;
    };
  }

  const copies = mapTools([root], wrapCode);
  for (const copy of copies.values()) Object.assign(copy, { plan: wrapPlan(copy) });
  return copies.get(root.name) ?? root;
}
