import type { Context } from '@temporalio/activity';
import { ApplicationFailure } from '@temporalio/common';
import type { ActivityInboundCallsInterceptor, ActivityInterceptorsFactory, WorkerOptions } from '@temporalio/worker';
import { carrier } from '../activities/carrier';
import { runGuarded, withdrawGuarded } from '../activities/guard';
import { defineGuard, type Guard } from '../agent/activity';
import { runningCode } from '../engine/running-code';
import type { Runtime } from '../engine/runtime';
import { HoldpointError } from '../protocol/errors';
import { CALLER_SIGNAL, CONFIRM_ACTIVITY, isGuardType, WITHDRAW_ACTIVITY } from '../protocol/guard';
import { TASK_WORKFLOW } from '../protocol/names';
import { codeOf } from './bundle';

export interface Guards {
  /** Every activity that was named, whichever task queue runs it. */
  names: string[];
  /** Those that this worker runs. */
  own: Map<string, Guard>;
}

const invalid = (message: string) => new HoldpointError('invalid-definition', message);

/** Without its interceptor, a workflow would take a hold for a failure of the activity. */
async function checkBundle({ workflowBundle: bundle, workflowsPath }: WorkerOptions): Promise<void> {
  if (!bundle && workflowsPath) return;
  const code = bundle && (await codeOf(bundle));
  if (code?.includes(CALLER_SIGNAL) && code.includes(`function ${TASK_WORKFLOW}(`)) return;
  throw invalid(
    "A worker that guards activities needs workflows with `export * from 'holdpoint/workflows'`. " +
      "If you build the bundle yourself, list holdpoint's `workflowInterceptorModule` last in `workflowInterceptorModules`.",
  );
}

export async function defineGuards(options: WorkerOptions, given: object = {}): Promise<Guards> {
  const all = Object.entries(given).map(([name, guard]) => [name, defineGuard(name, guard, carrier)] as const);
  const own = new Map(all.filter(([, { taskQueue = options.taskQueue }]) => taskQueue === options.taskQueue));
  const registered = Object.keys(options.activities ?? {});
  for (const [name] of all) {
    // A misspelt name would leave the real activity unguarded.
    if (own.has(name) === registered.includes(name)) continue;
    throw invalid(
      own.has(name)
        ? `This worker has no activity ${name} to guard (it has: ${registered.join(', ') || 'none'}). Correct the name, or give the taskQueue that runs it.`
        : `This worker has activity ${name}, and would run it unguarded, since its guard names another task queue. Leave out taskQueue.`,
    );
  }
  if (all.length > 0) await checkBundle(options);
  return { names: all.map(([name]) => name), own };
}

/** The guarded activities and their helpers, whose work the interceptor does. Without it, none of them runs. */
export function guardedActivities({ names, own }: Guards, { activities = {} }: WorkerOptions) {
  function refuse(name: string): never {
    const problem = `Activity ${name} was not run, since this worker has lost the interceptor that guards it`;
    throw invalid(`${problem}. Put your own interceptors in the options that you pass to withHoldpoint.`);
  }
  // A proxy keeps what Temporal reads from the function itself.
  const onlyGuarded = (name: string, activity: object) =>
    new Proxy(activity, {
      apply: (code, self, args): unknown =>
        runningCode.getStore() ? Reflect.apply(code as () => unknown, self, args) : refuse(name),
    });
  const guarded = Object.entries(activities).filter(([name]) => own.has(name));
  return Object.fromEntries<object>([
    ...guarded.map(([name, activity]) => [name, onlyGuarded(name, activity as object)] as const),
    ...guarded.map(([name]) => [CONFIRM_ACTIVITY + name, () => refuse(name)] as const),
    // These are also how the worker's workflows know which activities are guarded.
    ...names.map((name) => [WITHDRAW_ACTIVITY + name, () => undefined] as const),
  ]);
}

type Interceptor = NonNullable<ActivityInboundCallsInterceptor['execute']>;

/** What the guard does for an activity, if that is a guarded one or one of its helpers. */
function guardingOf(runtime: Runtime, { own }: Guards, { info: { activityType } }: Context) {
  const helper = [WITHDRAW_ACTIVITY, CONFIRM_ACTIVITY].find((prefix) => activityType.startsWith(prefix));
  const activity = activityType.slice(helper?.length);
  const guard = own.get(activity);
  if (!guard) return undefined;
  const execute: Interceptor = (input, next) => {
    if (helper === WITHDRAW_ACTIVITY) return withdrawGuarded(runtime, { ...input, activity });
    const run = helper ? undefined : async (args: unknown[]) => next({ ...input, args });
    return runGuarded(runtime, guard, { ...input, activity }, run);
  };
  return { helper, execute };
}

/**
 * Puts the guard inside the team's interceptors, so that it judges the activity's own errors and the arguments that it is really given.
 * Outside them goes one that keeps the guard's word from being translated, swallowed or refused.
 */
export function guardInterceptors(
  runtime: Runtime,
  guards: Guards,
  theirs: ActivityInterceptorsFactory[] = [],
): ActivityInterceptorsFactory[] {
  const outcomes = new WeakMap<Context, Promise<unknown>>();
  const inner: ActivityInterceptorsFactory = (context) => {
    const guarding = guardingOf(runtime, guards, context);
    if (!guarding) return {};
    const execute: Interceptor = (input, next) => {
      const outcome = guarding.execute(input, next);
      outcomes.set(context, outcome);
      return outcome;
    };
    return { inbound: { execute } };
  };
  const outer: ActivityInterceptorsFactory = (context) => {
    const guarding = guardingOf(runtime, guards, context);
    if (!guarding) return {};
    const execute: Interceptor = async (input, next) => {
      const theirOutcome = (async () => next(input))();
      await theirOutcome.catch(() => undefined);
      const outcome = outcomes.get(context);
      if (!outcome && guarding.helper) return guarding.execute(input, next);
      await outcome?.catch((error: unknown) => {
        if (error instanceof ApplicationFailure && isGuardType(error.type)) throw error;
      });
      return theirOutcome;
    };
    return { inbound: { execute } };
  };
  return [outer, ...theirs, inner];
}
