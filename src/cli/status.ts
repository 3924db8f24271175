import { formatAmount, meterName, METERS } from '../protocol/budget';
import type { Checkpoint, CompletedStep, PendingStep } from '../protocol/checkpoint';
import { messageOf } from '../protocol/errors';
import { stepOf } from '../protocol/status';
import { count, facts, indent, line, safe, table } from '../protocol/text';
import { describeHold } from './holds';
import type { Session } from './session';

const RECENT = { steps: 10, verdicts: 3 };

const brief = (text = '') => messageOf(text, 200);

function spending({ spend, budget }: Checkpoint): string {
  const amounts = METERS.filter((meter) => spend[meter] > 0 || meter in budget).map((meter) => {
    const max = budget[meter];
    return `${meterName(meter)} ${formatAmount(meter, spend[meter])}${max === undefined ? '' : ` of ${formatAmount(meter, max)}`}`;
  });
  return amounts.join('; ');
}

function waiting({ wait }: Checkpoint): string | undefined {
  return wait && [wait.message && 'for a message', wait.until && `until ${wait.until}`].filter(Boolean).join(', or ');
}

function endedRow(step: CompletedStep): string[] {
  const remark =
    step.outcome === 'failed'
      ? step.error
      : step.outcome === 'rejected'
        ? [step.by, step.reason].filter(Boolean).join(': ')
        : '';
  return [step.name, step.tool, step.outcome, brief(remark)];
}

function pendingRow(step: PendingStep, { running = [] }: Checkpoint): string[] {
  const state = running.includes(step.name)
    ? 'running'
    : step.doubt
      ? 'in doubt'
      : step.interrupted
        ? 'interrupted'
        : 'pending';
  const remarks = [
    step.child && `child task ${step.child}`,
    step.attempts > 0 && `${count(step.attempts, 'failed attempt')}: ${brief(step.error)}`,
    step.retryAt && `next at ${step.retryAt}`,
    step.progress !== undefined && `progress ${brief(JSON.stringify(step.progress))}`,
  ];
  return [step.name, step.tool, state, remarks.filter(Boolean).join('; ')];
}

function steps(checkpoint: Checkpoint): string | undefined {
  const { completed, pending } = checkpoint;
  const rows = [
    ...completed.slice(-RECENT.steps).map(endedRow),
    ...pending.map((step) => pendingRow(step, checkpoint)),
  ];
  const earlier = completed.length - RECENT.steps;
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

function summary(checkpoint: Checkpoint): string {
  const { task, agent, status, seal, planning, result } = checkpoint;
  const about = facts([
    ['Agent', agent.version > 0 ? `${agent.name}, version ${agent.version}` : agent.name],
    ['Started by', checkpoint.by],
    ['Parent', checkpoint.parent],
    ['Tags', checkpoint.tags.join(', ')],
    ['Input', brief(JSON.stringify(checkpoint.input))],
    ['Checkpoint', seal && `${seal.sequence}, sealed at ${seal.at}`],
    ['Spend', spending(checkpoint)],
    ['Waiting', waiting(checkpoint)],
    ['Unread', checkpoint.messages.length > 0 ? count(checkpoint.messages.length, 'message') : undefined],
    ['Planning', planning?.error && `${count(planning.attempts, 'failed attempt')}: ${brief(planning.error)}`],
    ['Problem', checkpoint.problem],
    ['Error', checkpoint.error],
    ['Result', result === undefined ? undefined : brief(JSON.stringify(result))],
    ['Left out', checkpoint.omitted?.join(', ')],
  ]);
  return safe`Task ${task} is ${status}.` + `\n${indent(about)}`;
}

/** The pending steps of the task, and of each child whose request it shows. */
async function pendingByTask(session: Session, checkpoint: Checkpoint): Promise<Map<string, PendingStep[]>> {
  const client = await session.client();
  const children = new Set(checkpoint.holds.flatMap((hold) => (stepOf(hold) && hold.task) || []));
  const read = async (child: string) => [child, (await client.task(child).checkpoint()).pending] as const;
  return new Map([[checkpoint.task, checkpoint.pending], ...(await Promise.all([...children].map(read)))]);
}

export async function printStatus(session: Session, checkpoint: Checkpoint): Promise<void> {
  if (session.json) return session.print(checkpoint);
  const pending = await pendingByTask(session, checkpoint);
  const holds = checkpoint.holds.map((hold) => {
    const task = hold.task ?? checkpoint.task;
    return describeHold(hold, { session, task, step: pending.get(task)?.find(({ name }) => name === stepOf(hold)) });
  });
  const sections = [summary(checkpoint), steps(checkpoint), commands(checkpoint), ...holds];
  session.print(checkpoint, sections.filter(Boolean).join('\n\n'));
}
