import type { Agent } from '../agent/agent';
import { changedPaths } from '../agent/effective';
import { migrate } from '../agent/migrate';
import { prepare } from '../agent/prepare';
import type { PendingStep } from '../protocol/checkpoint';
import { digest } from '../protocol/digest';
import { HoldpointError, Refusal } from '../protocol/errors';
import { split } from '../protocol/seal';
import { hasEnded } from '../protocol/status';
import { count, indent, safe } from '../present/text';
import type { Store } from '../store/store';
import { liveTasks } from '../store/task-pages';
import { assemble, requireTask } from '../store/tasks';
import { EXIT } from './exit';
import type { Session } from './session';
import { recorderOf } from '../agent/function/program';
import { replayOn } from '../client/records/replay';

type Finding =
  | { task: string; outcome: 'fits' | 'migrates'; askedAgain: string[] }
  | { task: string; outcome: 'refused'; code: string; problem: string };

const callOf = (step?: PendingStep) => digest([step?.tool, step?.input]);

const approvedAsRun = (store: Store, { key = '' }: PendingStep) =>
  store.read(async (db) => (await db.effects.get(key))?.approvedAsRun);

/** Effects with a business key that several agents have under one name, and so share their keys. */
function sharedKeys(agents: Iterable<Agent>): { effect: string; agents: string[] }[] {
  const users = new Map<string, string[]>();
  for (const { name, tools } of agents) {
    for (const [effect, code] of Object.entries(tools))
      if (code.kind === 'effect' && code.key) users.set(effect, [...(users.get(effect) ?? []), name]);
  }
  return [...users].flatMap(([effect, agents]) => (agents.length > 1 ? [{ effect, agents }] : []));
}

/** Makes the checks and runs the migrations that a worker would, on a copy. Gives nothing if the task has since ended. */
async function tryTask(store: Store, agents: Map<string, Agent>, task: string): Promise<Finding | undefined> {
  try {
    const checkpoint = await store.read(async (db) => {
      const record = await requireTask(db, task);
      return assemble(db, record.head, record);
    });
    if (hasEnded(checkpoint.status)) return undefined;
    const { head, inventory } = split(checkpoint);
    const agent = agents.get(head.agent.name);
    if (!agent) throw new Refusal('agent-incompatible', `the module does not export agent ${head.agent.name}.`);
    const { pending } = migrate(agent, store.namespace, head, inventory);
    // A function changes nothing by being replayed, and its recorded closures are not run. One that is undoing never runs again.
    const replay = recorderOf(agent) && !head.undo && (await replayOn(checkpoint, store.namespace, agent, {}));
    if (replay && replay.decision.next === 'error') throw new Refusal('agent-incompatible', replay.decision.error);
    const reparsed = (step: PendingStep) =>
      changedPaths(step, prepare(agent, { namespace: store.namespace, task }, step).input);
    const gated = pending.filter(({ approval }) => approval);
    for (const step of gated) {
      const changed = step.claimed && (await approvedAsRun(store, step)) && reparsed(step);
      if (changed)
        throw new Refusal(
          'agent-incompatible',
          `step ${step.name} has been attempted, and the schema would change ${changed}.`,
        );
    }
    const before = new Map(head.pending.map((step) => [step.name, step]));
    const askedAgain = gated.filter(
      (step) => callOf(step) !== callOf(before.get(step.name)) || (!step.doubt && reparsed(step)),
    );
    const outcome = agent.version > head.agent.version ? 'migrates' : 'fits';
    return { task, outcome, askedAgain: askedAgain.map(({ name }) => name) };
  } catch (error) {
    if (!(error instanceof HoldpointError) || error.code === 'store-unavailable') throw error;
    return { task, outcome: 'refused', code: error.code, problem: error.message };
  }
}

function describe(findings: Finding[], taskQueue: string): string {
  const refused = findings.filter((finding) => finding.outcome === 'refused');
  const migrating = findings.filter(({ outcome }) => outcome === 'migrates').length;
  const tasks = safe`${count(findings.length, 'live task')} on task queue ${taskQueue}`;
  const headline =
    refused.length > 0
      ? `This code could not resume ${refused.length} of the ${tasks}:`
      : findings.length === 0
        ? safe`Task queue ${taskQueue} has no live tasks.`
        : `This code can resume the ${tasks}${migrating > 0 ? `, and would migrate ${migrating}` : ''}.`;
  const warnings = findings.flatMap((finding) =>
    (finding.outcome === 'refused' ? [] : finding.askedAgain).map(
      (step) => safe`Step ${step} of task ${finding.task} would be changed, and so need a new approval.`,
    ),
  );
  const problems = refused.map(({ task, code, problem }) => indent(safe`${task} (${code}): ${problem}`));
  return [headline, ...problems, ...warnings].join('\n');
}

export async function check(session: Session, module: string): Promise<void> {
  const agents = await session.agents(module);
  const link = await session.link();
  const { taskQueue } = link;
  const store = await link.store();
  const own: string[] = [];
  let elsewhere = 0;
  // A record that cannot be read may be this queue's.
  for await (const record of liveTasks(store, ({ task }) => own.push(task))) {
    if (record.taskQueue === taskQueue) own.push(record.head.task);
    else elsewhere++;
  }

  const findings: Finding[] = [];
  for (const task of own) {
    const finding = await tryTask(store, agents, task);
    if (finding) findings.push(finding);
  }
  const ok = findings.every(({ outcome }) => outcome !== 'refused');
  if (elsewhere > 0)
    session.note(`Not checked: ${count(elsewhere, 'live task')} on other task queues. See --task-queue.`);
  const shared = sharedKeys(agents.values());
  for (const { effect, agents } of shared) {
    session.note(
      safe`Warning: agents ${agents.join(', ')} share the business keys of effect ${effect}, so a task of one can be given another's result, and not run its own. ` +
        'If they serve different customers, put the customer in the key.',
    );
  }
  session.print({ ok, taskQueue, tasks: findings, elsewhere, sharedKeys: shared }, () => describe(findings, taskQueue));
  if (!ok) process.exitCode = EXIT.failed;
}
