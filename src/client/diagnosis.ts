import type { Diagnosis } from '../present/hold';
import type { Checkpoint } from '../protocol/checkpoint';
import { lastThrown, missingResults } from '../protocol/trail';
import { ignoreDamage } from '../store/encoding';
import type { Link } from './link';
import { recordsClient } from './records';

const RECENT = { entries: 2000, steps: 10 };

/** All who wait on the shared budget that holds the task, if one does. */
async function sharersOf(link: Link, { holds }: Checkpoint): Promise<Diagnosis['sharers']> {
  const hold = holds.filter((hold) => hold.kind === 'budget').find(({ scope, task }) => scope === 'fleet' && !task);
  const budget = hold && (await (await link.store()).read((db) => db.budgets.get(hold.name).catch(ignoreDamage)));
  if (!budget || hold.limit === 'repeats') return undefined;
  const waiters = (budget.waiters ?? []).filter(({ limit, going }) => limit === hold.limit && !going);
  return {
    tasks: waiters.length,
    need: waiters.reduce((sum, { need }) => sum + need, 0),
    used: budget.spent[hold.limit],
  };
}

/** What the store adds to a checkpoint in which something has gone wrong. */
export async function diagnose(link: Link, checkpoint: Checkpoint): Promise<Diagnosis> {
  const { task, status, holds, pending, planning, completed } = checkpoint;
  const failures = holds.flatMap((hold) => (hold.kind === 'failure' && !hold.task ? hold : []));
  const sharers = await sharersOf(link, checkpoint);
  const planFailed = failures.some(({ step }) => step === undefined);
  const steps = [
    ...completed.slice(-RECENT.steps).filter(({ outcome }) => outcome === 'failed'),
    ...pending.filter(({ name, error, doubt }) => error ?? doubt ?? failures.some(({ step }) => step === name)),
  ].map(({ name }) => name);
  if (steps.length === 0 && !planFailed && !planning?.error && status !== 'failed')
    return { thrown: [], missing: [], sharers };

  // The result that a plan lacks may be that of any step.
  const trail = await recordsClient(link).trail(task, planFailed ? {} : { last: RECENT.entries });
  return {
    thrown: [...steps, undefined].flatMap((step) => {
      const text = lastThrown(trail, step);
      return text === undefined ? [] : { step, text };
    }),
    missing: planFailed ? missingResults(trail, completed) : [],
    sharers,
  };
}
