import type { Agent } from '../../agent/agent';
import { changeLimits, DEFAULT_LIMITS, noSpend, type LimitChanges, type Limits } from '../../protocol/budget';
import type { Start } from '../../protocol/commands';
import { newInventory } from '../../protocol/inventory';
import type { Json } from '../../protocol/json';
import { hasTenant, startFingerprint, tenantOf } from '../../protocol/tenant';
import type { TaskRecord } from '../../store/records';
import { brief } from '../events/publish';
import { labelNewTask } from './labels';
import type { TaskTransaction } from './transaction';

export function limitsFor(agent: Agent | undefined, given?: LimitChanges): Limits {
  return changeLimits(changeLimits(DEFAULT_LIMITS, agent?.budget), given);
}

export function newTask(
  id: string,
  taskQueue: string,
  start: Start,
  agent: Agent | undefined,
  now: number,
): TaskRecord {
  const audit = { entries: 0, hash: '' };
  return {
    head: {
      format: hasTenant(start) ? 2 : 1,
      ...tenantOf(start),
      task: id,
      agent: { name: start.agent, version: agent?.version ?? 0 },
      by: start.by,
      tags: start.tags ?? [],
      epoch: 1,
      sequence: 0,
      status: 'running',
      holds: [],
      pending: [],
      budget: limitsFor(agent, start.budget),
      spend: noSpend(),
      audit,
    },
    fingerprint: startFingerprint(start),
    taskQueue,
    ancestors: [],
    startBudget: agent ? undefined : start.budget,
    created: now,
    updated: now,
    revision: 0,
    stamps: [],
    base: 0,
    changes: 0,
    fence: { dispatch: 0, flying: [] },
    flights: [],
    meter: noSpend(),
    audit,
    shown: {},
    repeats: {},
    outbox: [],
  };
}

/** Writes the first entries of a new task's log and trail, and the labels that lists find it by. */
export function begin(tx: TaskTransaction, input: Json): void {
  const { agent, budget, by } = tx.head;
  labelNewTask(tx.db, tx.task);
  tx.change({ replace: newInventory(input, tx.agent?.state?.initial) });
  tx.publish({ type: 'started', agent: agent.name, input: brief(input), by });
  tx.audit(
    { type: 'started', agent: agent.name, version: agent.version, fingerprint: tx.task.fingerprint, budget },
    { by },
  );
}
