import { ActivityCancellationType, scheduleActivity, scheduleLocalActivity, workflowInfo } from '@temporalio/workflow';
import type { ActivityCall, Reply, Settings, TaskActivities } from '../protocol/calls';
import { TRACE_MEMO } from '../protocol/names';
import type { Action } from './machine';

const ACTIVITIES: Record<ActivityCall['kind'], keyof TaskActivities> = {
  open: 'holdpointOpen',
  command: 'holdpointCommand',
  sync: 'holdpointSync',
  deliver: 'holdpointDeliver',
  plan: 'holdpointPlan',
  step: 'holdpointStep',
};

/** The name that the Temporal UI's timeline gives a call. */
function summaryOf(call: ActivityCall): string {
  if (call.kind === 'step') return call.step.replace(/\p{C}/gu, ' ').slice(0, 90);
  return call.kind === 'command' ? call.signal.name : call.kind;
}

/** Makes one attempt at a call. Retries are the machine's, so that a pause interrupts them and the store counts them. */
export function schedule(
  { call, local, retry }: Extract<Action, { type: 'call' }>,
  settings?: Settings,
): Promise<Reply> {
  if (call.kind === 'open') call = { ...call, trace: workflowInfo().memo?.[TRACE_MEMO] };
  const options = { retry: { maximumAttempts: 1 }, summary: summaryOf(call) };
  if (local) return scheduleLocalActivity(ACTIVITIES[call.kind], [call], { ...options, startToCloseTimeout: '5s' });
  return scheduleActivity(ACTIVITIES[call.kind], [call], {
    ...options,
    // The activity enforces each tool's own timeout, and heartbeats show that it is alive to do so.
    startToCloseTimeout: call.kind === 'step' || call.kind === 'plan' ? '30 days' : '5m',
    heartbeatTimeout: settings?.heartbeat ?? '10s',
    cancellationType: ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
    // An eager call comes back to this worker, which may be the one that has just declined it.
    allowEagerDispatch: !retry,
  });
}
