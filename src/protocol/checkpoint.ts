import { z } from 'zod';
import { limitsSchema, spendSchema } from './budget';
import type { Json } from './json';

/** The latest format. A task stays in format 1 until it has a field that `format.ts` lists. */
export const FORMAT = 2;

// Users' values are checked by `exact` when they are written. A schema would copy them, and lose a key named __proto__.
const json = z.unknown() as z.ZodType<Json>;
const text = z.string();
const time = z.iso.datetime();
const count = z.int().nonnegative();

const engine = z.record(text, json).optional().describe("holdpoint's own notes. They are not public API.");

const hold = z.strictObject({
  engine,
  since: time,
  reason: text.optional(),
  task: text.optional().describe('The child task that has this hold, if it is not this task.'),
});
const pause = hold.extend({
  by: text.optional(),
  abortAt: time.optional().describe('When running steps are aborted.'),
});
const call = { request: text, step: text, tool: text };

export const holdSchema = z.discriminatedUnion('kind', [
  pause.extend({
    kind: z.literal('operator'),
    restored: z.literal(true).optional().describe('Only a resume that names the latest seal lifts it.'),
    from: text.optional().describe('The parent task whose hold this follows.'),
  }),
  pause.extend({ kind: z.literal('fleet'), name: text, id: text }),
  hold.extend({
    kind: z.literal('budget'),
    scope: z.enum(['task', 'fleet']),
    name: text.describe('The task or shared budget whose limit was reached.'),
    limit: z.enum(['micros', 'tokens', 'steps', 'time', 'repeats']),
    max: count,
    used: count,
    need: count,
    until: time.optional().describe("When a shared budget's period ends."),
  }),
  hold.extend({ kind: z.literal('approval'), ...call, expiresAt: time.optional() }),
  hold.extend({
    kind: z.literal('in-doubt'),
    ...call,
    key: text,
    claim: count,
    claimedAt: time,
    settlesAt: time.describe('From when "it did not happen" can be trusted.'),
    applied: z.literal(true).optional().describe('The effect did happen, and only its result is wanted.'),
    kept: json.optional().describe('What could be kept of that result.'),
    authenticated: z.literal(true).optional().describe("Another step's approval policy takes only a signed-in answer."),
  }),
  hold.extend({ kind: z.literal('failure'), request: text, step: text.optional(), tool: text.optional() }),
]);
export type Hold = z.infer<typeof holdSchema>;
export type HoldOf<Kind extends Hold['kind']> = Extract<Hold, { kind: Kind }>;

/** An effect's approval policy as it stood when the request was made. Durations are in milliseconds. */
const policySchema = z.strictObject({
  approvers: z.array(text).optional(),
  count: z.int().positive(),
  notStarter: z.boolean().optional(),
  inline: z.boolean().optional(),
  authenticated: z.boolean().optional(),
  deadline: count.optional(),
  escalate: z.strictObject({ to: z.array(text), deadline: count.optional() }).optional(),
  remindEvery: count.optional(),
  staleAfter: count.optional(),
});
export type Policy = z.infer<typeof policySchema>;

const approvalSchema = z.strictObject({
  request: text,
  round: count,
  fingerprint: text.describe('The digest of the one input that this approval covers.'),
  policy: policySchema,
  editable: z.boolean(),
  escalated: z.literal(true).optional(),
  given: z.array(z.strictObject({ by: text, at: time, authenticated: z.boolean() })),
});
export type Approval = z.infer<typeof approvalSchema>;

const stepFields = {
  name: text,
  tool: text,
  input: json,
  effective: json
    .optional()
    .describe('The input as the effect gets it, if it needs approval and its schema changes it.'),
  summary: text.optional().describe("The call in a line, from its effect's `describe`."),
  engine,
  key: text.optional().describe("An effect's idempotency key."),
  businessKey: z.literal(true).optional().describe('The key is shared between tasks.'),
  editedBy: text.optional(),
  child: text.optional().describe('The task that runs this step, if its tool is an agent.'),
  until: time.optional().describe("When a function's sleep ends, or its wait for a message."),
  undoes: z
    .strictObject({ task: text, step: text, key: text })
    .optional()
    .describe('The effect that this one takes back.'),
};
const triesSchema = z.strictObject({
  attempts: count.describe('Failed attempts since the last time that a person asked for more.'),
  error: text.optional(),
  retryAt: time.optional(),
});
export type Tries = z.infer<typeof triesSchema>;

const pendingSchema = triesSchema.extend({
  ...stepFields,
  onFailure: z.literal('plan').optional(),
  repeat: count.optional().describe('How many times running this same call has been asked for.'),
  progress: json.optional(),
  interrupted: z.literal(true).optional(),
  approval: approvalSchema.optional(),
  claimed: z.literal(true).optional().describe('The key has been claimed, so the input can no longer change.'),
  doubt: z.literal(true).optional().describe('An attempt under the key has no known outcome.'),
  failedLookups: count.optional(),
  reserved: z.strictObject({ cost: spendSchema.partial(), at: count }).optional(),
});
export type PendingStep = z.infer<typeof pendingSchema>;

const ended = z.strictObject(stepFields);
const completedSchema = z.discriminatedUnion('outcome', [
  ended.extend({
    outcome: z.literal('done'),
    result: json,
    reusedFrom: z
      .strictObject({ task: text, step: text })
      .optional()
      .describe('The step whose call, under the same business key, gave the result. This one made none of its own.'),
    suppliedBy: text.optional().describe('Who gave the result, after the step had been resolved without one.'),
  }),
  ended.extend({ outcome: z.literal('failed'), error: text }),
  ended.extend({ outcome: z.literal('rejected'), by: text, reason: text.optional() }),
]);
export type CompletedStep = z.infer<typeof completedSchema>;

const messageSchema = z.strictObject({ body: json, by: text.optional(), at: time });
export type Message = z.infer<typeof messageSchema>;

export const sealSchema = z.strictObject({ task: text, sequence: count, digest: text, at: time });
export type Seal = z.infer<typeof sealSchema>;

/** The part of a checkpoint that stays small however long the task runs. */
const headSchema = z.strictObject({
  format: z.literal([1, FORMAT]),
  engine,
  task: text,
  agent: z.strictObject({ name: text, version: count.describe('0 until a worker that serves the agent is found.') }),
  by: text.optional(),
  tags: z.array(text),
  scope: text.optional().describe('The customer that the task works for.'),
  context: z.record(text, json).optional().describe('What else its start said of that customer.'),
  parent: text.optional(),
  epoch: count,
  sequence: count,
  status: z.enum(['running', 'draining', 'paused', 'completed', 'failed', 'cancelled']),
  holds: z.array(holdSchema),
  pending: z.array(pendingSchema),
  planning: triesSchema.optional(),
  wait: z.strictObject({ until: time.optional(), message: z.boolean().optional() }).optional(),
  error: text.optional().describe('Why the task failed or was cancelled.'),
  undo: z
    .strictObject({ ending: z.enum(['cancelled', 'failed']), summary: text.optional() })
    .optional()
    .describe('Set once the task has begun to undo its effects: how it then ends, and what is undone and what stands.'),
  budget: limitsSchema,
  spend: spendSchema,
  audit: z.strictObject({ entries: count, hash: text }).describe('The head of the audit trail at the latest seal.'),
  seal: sealSchema.optional(),
});
export type Head = z.infer<typeof headSchema>;
export type Status = Head['status'];

/** The part that grows. The store keeps it as a log of changes. */
const inventorySchema = z.strictObject({
  input: json,
  completed: z.array(completedSchema),
  state: json,
  conversation: z.array(json),
  artifacts: z.record(text, json),
  queues: z.record(text, json),
  messages: z.array(messageSchema).describe('Messages that the plan has not read.'),
  result: json.optional(),
});
export type Inventory = z.infer<typeof inventorySchema>;

const verdictSchema = z.strictObject({
  id: text,
  command: text,
  outcome: z.enum(['accepted', 'duplicate', 'forwarded', 'refused']),
  code: text.optional().describe('Why it was refused.'),
  message: text,
  at: time,
  by: text.optional(),
  request: text.optional(),
  to: text.optional().describe('The child task that it was forwarded to.'),
});
export type Verdict = z.infer<typeof verdictSchema>;

/** What a reader is told beside the checkpoint. The digest leaves these out. */
const remarksSchema = z.strictObject({
  running: z.array(text).optional().describe('The steps in flight.'),
  verdicts: z.array(verdictSchema).optional().describe('Recent commands, oldest first.'),
  problem: text.optional().describe('What the task is waiting out, such as a store outage.'),
  omitted: z.array(text).optional().describe('What did not fit in a query. The command line gives the whole.'),
});
export const REMARKS = remarksSchema.keyof().options;
export const INVENTORY = inventorySchema.keyof().options;

export const checkpointSchema = headSchema.extend(inventorySchema.shape).extend(remarksSchema.shape);
export type Checkpoint = z.infer<typeof checkpointSchema>;

/** The checkpoint format as JSON Schema. */
export function checkpointJsonSchema(): Record<string, unknown> {
  return { title: `holdpoint checkpoint, formats 1 and ${FORMAT}`, ...z.toJSONSchema(checkpointSchema) };
}
