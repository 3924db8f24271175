import { z } from 'zod';
import { budgetSchema } from './budget';
import { digest } from './digest';
import { Refusal } from './errors';
import { isObject, sizeOf, type Json } from './json';
import { LIMITS } from './limits';
import type { CommandName } from './names';
import { durationSchema, isPlaceholder, nameSchema, parse } from './parse';

const person = z.string().trim().min(1).max(LIMITS.name);
const reason = z.string().max(4000);
const sender = person.refine((name) => !isPlaceholder(name), 'put your own name in place of the example');
const envelope = z.strictObject({ id: nameSchema.optional(), by: sender.optional() });
const answer = envelope.extend({
  request: z.string().trim().min(1).max(LIMITS.name),
  by: sender,
  reason: reason.optional(),
});
const orNothing = (payload: unknown) => payload ?? {};

/** A stop is never refused for its wording: what cannot be read is left out. */
const stop = z.preprocess(
  (payload) => (isObject(payload) ? payload : { reason: payload }),
  z.object({
    by: sender.optional().catch(undefined),
    reason: z
      .string()
      .transform((text) => text.slice(0, 4000))
      .optional()
      .catch(undefined),
    deadline: durationSchema.optional().catch(undefined),
  }),
);

/** A cancel may have been meant to keep what was done, so a part of it that cannot be read leaves `undo` unclear. */
function undoIn(payload: unknown): boolean | 'unclear' {
  if (typeof payload === 'string') return /undo|^\s*[[{]/i.test(payload) ? 'unclear' : true;
  const fields = isObject(payload) ? Object.keys(payload) : [];
  const { undo = true } = isObject(payload) ? payload : { undo: payload == null || 'unclear' };
  if (undo === false) return false;
  return undo === true && fields.every((field) => ['id', 'by', 'reason', 'deadline', 'undo'].includes(field))
    ? true
    : 'unclear';
}

const schemas = {
  pause: stop,
  cancel: z.unknown().transform((payload) => ({ ...stop.parse(payload), undo: undoIn(payload) })),
  resume: z.preprocess(orNothing, envelope.extend({ reason: reason.optional(), checkpoint: z.unknown().optional() })),
  interrupt: z.preprocess(orNothing, envelope),
  approve: answer.extend({ input: z.unknown().optional() }),
  reject: answer,
  resolve: answer
    .extend({
      applied: z.boolean(),
      result: z.unknown().optional(),
      retry: z.boolean().optional(),
      at: z.iso.datetime().optional(),
    })
    .refine(({ applied, result }) => applied || result === undefined, 'an effect that was not applied has no result')
    .refine(({ applied, retry }) => !applied || retry !== true, 'an effect that was applied is never run again'),
  budget: z.preprocess(
    (payload) => {
      if (!isObject(payload)) return payload;
      const { id, by, reason, ...limits } = payload;
      return { id, by, reason, limits };
    },
    envelope.extend({
      reason: reason.optional(),
      limits: budgetSchema.refine((limits) => Object.keys(limits).length > 0, 'name at least one limit'),
    }),
  ),
  message: z.preprocess(
    (payload) => (isObject(payload) && 'body' in payload && isEnvelope(payload) ? payload : { body: payload }),
    envelope.extend({ body: z.unknown().refine((body) => body !== undefined, 'a message needs a body') }),
  ),
} satisfies Record<CommandName, z.ZodType>;

function isEnvelope(payload: object): boolean {
  return Object.keys(payload).every((key) => key === 'id' || key === 'by' || key === 'body');
}

const EXAMPLES: Record<CommandName, string> = {
  pause: '{"by": "you", "reason": "why"}',
  cancel: '{"by": "you", "reason": "why"}',
  resume: 'no input, or {"by": "you"}',
  interrupt: 'no input, or {"by": "you"}',
  approve: '{"request": "req-…", "by": "you"}',
  reject: '{"request": "req-…", "by": "you", "reason": "why"}',
  resolve: '{"request": "req-…", "by": "you", "applied": true}',
  budget: '{"steps": 100} or {"cents": 5000}',
  message: '"some text", or {"by": "you", "body": "some text"}',
};

export type Command<Name extends CommandName = CommandName> = {
  [N in Name]: { name: N } & z.output<(typeof schemas)[N]>;
}[Name];

/** A command that answers a request. */
export type Answer = Command<'approve' | 'reject' | 'resolve'>;

export function invalidCommand(name: CommandName, problem: string): Refusal {
  return new Refusal('invalid-command', `${problem}. Send it again as ${EXAMPLES[name]}.`);
}

export function parseCommand(name: CommandName, payload: unknown): Command {
  const fields = parse<object>(schemas[name], payload, name, (problem) => invalidCommand(name, problem));
  return { ...fields, name } as Command;
}

export const scopeSchema = nameSchema.regex(
  /^(?!\s)[^\p{Cc}\p{Cs}]*(?<!\s)$/u,
  'expected no control characters, and no space at either end',
);

const contextSchema = z
  .custom<Record<string, Json>>(isObject, 'expected an object')
  .refine(
    (context) => sizeOf(context) <= LIMITS.context,
    `expected at most ${LIMITS.context} bytes of JSON; put the rest in the input`,
  );

/** The argument of the `agentTask` workflow. */
export const startSchema = z.strictObject({
  agent: nameSchema,
  input: z.unknown().optional(),
  by: person.optional(),
  tags: z.array(nameSchema).max(50).optional(),
  scope: scopeSchema.optional(),
  context: contextSchema.optional(),
  budget: budgetSchema.optional(),
  /** Set when the task is already in the store: the run must take it up, never create it. */
  existing: z.strictObject({ deposit: z.string().optional() }).optional(),
});
export type Start = z.output<typeof startSchema>;

/** What makes two commands the same one. A client's retry may differ in when it looked, and in which seal it names. `text` is the payload as it was sent. */
export function commandKey(id: string, name: CommandName, text: string | undefined, payload: unknown): string {
  if (name === 'resume') return digest([id, name]);
  if (name !== 'resolve' || !isObject(payload)) return digest([id, name, text]);
  return digest([
    id,
    name,
    ...[payload.request, payload.applied].map((field) => (typeof field === 'object' ? null : field)),
  ]);
}
