import { diagnose } from '../client/diagnosis';
import { queuedCommands } from '../client/queued';
import { originOf } from '../present/call';
import { thrownApart, type Situation } from '../present/hold';
import { plain } from '../present/phrase';
import { isWaitStep, undoOf, waitOf } from '../present/progress';
import { describeQueued, QUEUE_ORDER, QUEUE_UNREAD } from '../present/queued';
import { amountInWords } from '../present/amounts';
import { formatAmount, meterName, METERS } from '../protocol/budget';
import type { Checkpoint, CompletedStep, PendingStep } from '../protocol/checkpoint';
import { messageOf } from '../protocol/errors';
import { hasEnded, requestOf } from '../protocol/status';
import { count, facts, indent, line, safe, table } from '../present/text';
import { describeHold, describeThrown } from './holds';
import type { Session } from './session';

const RECENT = { steps: 10, verdicts: 3 };

const brief = (text = '') => messageOf(text, 200);

function spending({ spend, budget }: Checkpoint, currency?: string): string {
  const amounts = METERS.filter((meter) => spend[meter] > 0 || meter in budget).map((meter) => {
    const max = budget[meter];
    const shown = (amount: number) =>
      meter === 'micros' ? amountInWords(meter, amount, currency) : formatAmount(meter, amount);
    return `${meterName(meter)} ${shown(spend[meter])}${max === undefined ? '' : ` of ${shown(max)}`}`;
  });
  return amounts.join('; ');
}

function waiting(checkpoint: Checkpoint): string | undefined {
  const wait = waitOf(checkpoint);
  return wait && [wait.message && 'for a message', wait.until && `until ${wait.until}`].filter(Boolean).join(', or ');
}

function remarkOn(step: CompletedStep): string {
  if (step.outcome === 'failed') return brief(step.error);
  if (step.outcome === 'rejected') return brief([step.by, step.reason].filter(Boolean).join(': '));
  return originOf(step).map(plain).join(' ');
}

function stateOf(step: PendingStep, { running = [], holds, error }: Checkpoint): string {
  if (running.includes(step.name)) return 'running';
  if (isWaitStep(step) && error === undefined) return 'waiting';
  if (!step.doubt) return step.interrupted ? 'interrupted' : 'pending';
  return holds.some((hold) => 'applied' in hold && !hold.task && hold.step === step.name) ? 'applied' : 'in doubt';
}

function pendingRow(step: PendingStep, checkpoint: Checkpoint): string[] {
  const remarks = [
    step.until && `until ${step.until}`,
    step.child && `child task ${step.child}`,
    step.attempts > 0 && `${count(step.attempts, 'failed attempt')}: ${brief(step.error)}`,
    step.retryAt && `next at ${step.retryAt}`,
    step.progress !== undefined && `progress ${brief(JSON.stringify(step.progress))}`,
  ];
  return [step.name, step.tool, stateOf(step, checkpoint), remarks.filter(Boolean).join('; ')];
}

function steps(checkpoint: Checkpoint): string | undefined {
  const { completed, pending } = checkpoint;
  // However early it was, a step that made no call of its own is not left out.
  const reused = completed.filter((step) => 'reusedFrom' in step).slice(-RECENT.steps);
  const rows = [
    ...completed
      .filter((step, n) => n >= completed.length - RECENT.steps || reused.includes(step))
      .map((step) => [step.name, step.tool, step.outcome, remarkOn(step)]),
    ...pending.map((step) => pendingRow(step, checkpoint)),
  ];
  const earlier = completed.length + pending.length - rows.length;
  return rows.length === 0
    ? undefined
    : `Steps${earlier > 0 ? ` (after ${earlier} more)` : ''}:\n${indent(table(rows))}`;
}

function commands({ verdicts = [] }: Checkpoint): string | undefined {
  const rows = verdicts.slice(-RECENT.verdicts).map(({ at, command, outcome, by, message }) => {
    const refusal = outcome === 'refused' ? `\n${indent(line(message))}` : '';
    return safe`${at}  ${command}${by && ` by ${by}`}: ${outcome}` + refusal;
  });
  return rows.length === 0 ? undefined : `Latest commands:\n${indent(rows.join('\n'))}`;
}

function summary(checkpoint: Checkpoint, currency?: string): string {
  const { task, agent, status, seal, planning, result } = checkpoint;
  const about = facts([
    ['Agent', agent.version > 0 ? `${agent.name}, version ${agent.version}` : agent.name],
    ['Started by', checkpoint.by],
    ['Parent', checkpoint.parent],
    ['Scope', checkpoint.scope],
    ['Tags', checkpoint.tags.join(', ')],
    ['Input', brief(JSON.stringify(checkpoint.input))],
    ['Checkpoint', seal && `${seal.sequence}, sealed at ${seal.at}`],
    ['Spend', spending(checkpoint, currency)],
    ['Waiting', waiting(checkpoint)],
    ['Unread', checkpoint.messages.length > 0 ? count(checkpoint.messages.length, 'message') : undefined],
    ['Planning', planning?.error && `${count(planning.attempts, 'failed attempt')}: ${brief(planning.error)}`],
    ['Problem', checkpoint.problem],
    ['Error', checkpoint.error],
    ['Undo', undoOf(checkpoint)],
    ['Result', result === undefined ? undefined : brief(JSON.stringify(result))],
    ['Left out', checkpoint.omitted?.join(', ')],
  ]);
  return safe`Task ${task} is ${status}.` + `\n${indent(about)}`;
}

/** What has been sent and not yet judged. The rest of the status stands without it when Temporal is down. */
async function queue(session: Session, { task, status, holds }: Checkpoint): Promise<string | false> {
  const queued = hasEnded(status) ? [] : await queuedCommands(await session.link(), task).catch(() => undefined);
  if (!queued) return QUEUE_UNREAD;
  const rows = queued
    .filter(({ request }) => !request || holds.some((hold) => requestOf(hold) === request))
    .map((command) => safe`${plain(describeQueued(command))}${command.request && ` It answers ${command.request}.`}`);
  return rows.length > 0 && `Queued commands:\n${indent([...rows, QUEUE_ORDER].join('\n'))}`;
}

/** What was thrown, and then each hold, as the task that has it stands. */
async function troubles(session: Session, checkpoint: Checkpoint): Promise<string[]> {
  const { currency } = await session.link();
  const client = await session.client();
  // With no store there is no trail, and the rest stands without it.
  const situationOf = async (of: Checkpoint): Promise<Situation> => ({
    ...of,
    currency,
    diagnosis: await diagnose(await session.link(), of).catch(() => undefined),
  });
  const ids = new Set(checkpoint.holds.flatMap(({ task }) => task ?? []));
  const own = await situationOf(checkpoint);
  // A child that cannot be read is only pointed to.
  const read = (id: string) =>
    client
      .task(id)
      .checkpoint()
      .then(situationOf, () => undefined);
  const children = await Promise.all([...ids].map(read));
  return [
    ...thrownApart(own).map(({ step, text }) =>
      describeThrown(`Last thrown by ${step === undefined ? 'the plan' : `step ${step}`}`, text),
    ),
    ...checkpoint.holds.map((hold) =>
      describeHold(session, hold, children.find((child) => child && child.task === hold.task) ?? own),
    ),
  ];
}

export async function printStatus(session: Session, checkpoint: Checkpoint): Promise<void> {
  if (session.json) return session.print(checkpoint);
  const [queued, held] = await Promise.all([queue(session, checkpoint), troubles(session, checkpoint)]);
  const sections = [
    summary(checkpoint, (await session.link()).currency),
    steps(checkpoint),
    commands(checkpoint),
    queued,
    ...held,
  ];
  session.print(checkpoint, sections.filter(Boolean).join('\n\n'));
}
