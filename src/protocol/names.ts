/** Names on the wire. Running workflows and other languages' clients depend on each of them. */
export const TASK_WORKFLOW = 'agentTask';
export const FLEET_WORKFLOW = 'fleetHold';
export const NOTICE_WORKFLOW = 'holdpointNotice';
export const DEFAULT_TASK_QUEUE = 'holdpoint';

export const COMMANDS = [
  'pause',
  'resume',
  'approve',
  'reject',
  'resolve',
  'budget',
  'message',
  'cancel',
  'interrupt',
] as const;
export type CommandName = (typeof COMMANDS)[number];

/** Tells a task to look at the store again. It carries nothing, so it is always safe to send. */
export const WAKE_SIGNAL = 'wake';
export const NOTICE_SIGNAL = 'notice';
export const CHECKPOINT_QUERY = 'checkpoint';
export const VERDICT_QUERY = 'verdict';

/** The memo in which a task's workflow names its store, for clients to read when no worker runs. */
export const STORE_MEMO = 'holdpointStore';

/** The memo with the digest of a task's agent and input, by which a repeated start is told from a conflicting one. */
export const START_MEMO = 'holdpointStart';

/** The memo in which a client with tracing names the span that started the task. */
export const TRACE_MEMO = 'holdpointTrace';

export const SEARCH_ATTRIBUTES = {
  agent: { name: 'HoldpointAgent', type: 'KEYWORD' },
  status: { name: 'HoldpointStatus', type: 'KEYWORD' },
  holds: { name: 'HoldpointHolds', type: 'KEYWORD_LIST' },
} as const;

/** What a checkpoint shows as the tool of a step that has none of the agent's own. */
export const BUILT_IN = { sleep: '$sleep', message: '$message', record: '$record', undo: '$undo' } as const;

/** Never run. A worker has it if it uses Worker Versioning, which is how its workflows know. */
export const VERSIONED_ACTIVITY = 'holdpointVersioned';
