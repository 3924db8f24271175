import { context, trace, type Attributes, type Span } from '@opentelemetry/api';
import type { Traced, Tracing } from '../engine/tracing';
import type { Report, Ticket } from '../engine/task/tickets';
import type { AuditEntry } from '../protocol/audit';
import { BUILT_IN } from '../protocol/names';
import { hasEnded, requestOf, stepOf } from '../protocol/status';
import type { TaskRecord } from '../store/records';
import { addContent, capturesContent, markFailed, said, save, startSpan, under, within } from '../tracing/spans';

// A span is exported when it ends, by the process that began it, and a task outlives processes. So the agent's span ends at
// once, and the task keeps its id. A hold's span, and the one for the task's whole length, are made when they are over.

const about = ({ head }: TaskRecord): Attributes => ({
  'gen_ai.agent.name': head.agent.name,
  'gen_ai.conversation.id': head.task,
});

/** A step's name may be made from users' data. As in the logs, a codec keeps it out. */
const shown = (step: string | undefined, isPrivate: boolean) => (isPrivate && !capturesContent() ? undefined : step);

function beginAgent(task: TaskRecord, starter: unknown): Span {
  const parent = under(starter);
  const { name, version } = task.head.agent;
  const attributes = { ...about(task), 'gen_ai.operation.name': 'invoke_agent', 'gen_ai.agent.version': `${version}` };
  const span = startSpan(`invoke_agent ${name}`, { attributes, startTime: new Date(task.created) }, parent);
  const saved = save(span, parent);
  if (saved) task.trace = saved;
  return span;
}

function traceHold(
  task: TaskRecord,
  lifted: AuditEntry & { type: 'lifted' },
  { entries }: Traced,
  isPrivate: boolean,
): void {
  const { hold, at, by } = lifted;
  const request = requestOf(hold);
  const answer = entries.findLast(
    (entry) => entry.type !== 'completed' && 'request' in entry && entry.request === request,
  );
  const attributes = {
    ...about(task),
    'holdpoint.hold.kind': hold.kind,
    'holdpoint.hold.answer': answer?.type,
    'holdpoint.request': request,
    'holdpoint.step': shown(stepOf(hold), isPrivate),
    'gen_ai.tool.name': 'tool' in hold ? hold.tool : undefined,
  };
  const span = startSpan(`hold ${hold.kind}`, { attributes, startTime: new Date(hold.since) }, under(task.trace));
  addContent(span, () => ({ 'holdpoint.hold.reason': hold.reason, 'holdpoint.hold.lifted_by': by }));
  span.end(new Date(at));
}

function traceEnd(task: TaskRecord, { inventory, now }: Traced): void {
  const { head, meter } = task;
  const attributes = {
    ...about(task),
    'holdpoint.status': head.status,
    'holdpoint.spend.tokens': meter.tokens,
    'holdpoint.spend.micros': meter.micros,
  };
  const span = startSpan(
    `task ${head.agent.name}`,
    { attributes, startTime: new Date(task.created) },
    under(task.trace),
  );
  if (head.status === 'failed') markFailed(span, 'task-failed', head.error);
  if (head.status === 'completed')
    addContent(span, () => ({
      'gen_ai.output.messages': [{ ...said('assistant', inventory.result), finish_reason: 'stop' }],
    }));
  span.end(new Date(now));
}

function endCall(span: Span, report: Report): void {
  if (report.how === 'returned') addContent(span, () => ({ 'gen_ai.tool.call.result': JSON.stringify(report.result) }));
  if (report.how === 'unusable') markFailed(span, 'unusable-result', report.problem);
  if (report.how === 'threw') {
    const type = report.interrupted ? 'interrupted' : report.failure.notApplied ? 'not-applied' : 'threw';
    markFailed(span, type, report.failure.error);
  }
  // One that never began is not a call, and a span that never ends is not exported.
  if (report.how !== 'unstarted') span.end();
}

function beginCall(task: TaskRecord, { kind, step }: Ticket<'tool' | 'effect' | 'lookup'>, isPrivate: boolean): Span {
  const attributes = {
    ...about(task),
    'gen_ai.operation.name': kind === 'lookup' ? undefined : 'execute_tool',
    'gen_ai.tool.name': step.tool,
    'gen_ai.tool.type': 'function',
    'holdpoint.step': shown(step.name, isPrivate),
    'holdpoint.attempt': step.attempts + 1,
    'holdpoint.effect': kind !== 'tool',
  };
  // Temporal's span for the activity, which may run many steps.
  const activity = trace.getActiveSpan()?.spanContext();
  const name = `${kind === 'lookup' ? 'lookup' : 'execute_tool'} ${step.tool}`;
  const span = startSpan(name, { attributes, links: activity && [{ context: activity }] }, under(task.trace));
  addContent(span, () => ({ 'gen_ai.tool.call.arguments': JSON.stringify(step.effective ?? step.input) }));
  return span;
}

/** Makes each task one OpenTelemetry trace. `isPrivate` says that a codec is set. */
export function openTelemetry(isPrivate: boolean): Tracing {
  return {
    transaction(task, starter) {
      if (hasEnded(task.head.status)) return undefined;
      const agent = task.trace ? undefined : beginAgent(task, starter);
      if (!task.trace) return undefined;
      return (committed) => {
        if (agent) addContent(agent, () => ({ 'gen_ai.input.messages': [said('user', committed.inventory.input)] }));
        agent?.end(new Date(committed.now));
        for (const entry of committed.entries)
          if (entry.type === 'lifted') traceHold(task, entry, committed, isPrivate);
        if (hasEnded(task.head.status)) traceEnd(task, committed);
      };
    },

    call(task, ticket, run) {
      if (!task.trace) return run();
      // Model calls are made in these two, and have spans of their own.
      if (ticket.kind === 'plan' || ticket.step.tool === BUILT_IN.record) return context.with(under(task.trace), run);
      const span = beginCall(task, ticket, isPrivate);
      return within(span, run).then((ran) => (endCall(span, ran.report), ran));
    },
  };
}
