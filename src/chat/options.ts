import { z } from 'zod';
import { scopesSchema } from '../access/reach';
import type { Tenant } from '../protocol/tenant';
import { isAgent, type Agent } from '../agent/agent';
import { aFunction } from '../agent/options';
import type { HoldpointClient } from '../client';
import { clientSchema } from '../http/client';
import { budgetSchema, type Budget } from '../protocol/budget';
import { nameSchema } from '../protocol/parse';

export interface ChatUser {
  /** It must be this person's alone and never change: chats are filed under it, and `approvers` are compared with it. */
  name: string;
  /** With a list, they can have no chat outside it. */
  scopes?: string[];
}

/** What the browser gets beyond the agent's text and its own calls. Nothing, unless set. */
export interface Shown {
  reasoning?: boolean;
  /** Who decided a request. */
  reviewers?: boolean;
  /** Pauses, budgets, doubts and failures, with their reasons. */
  holds?: boolean;
  /** The input, calls, text and result of child tasks. */
  children?: boolean;
}

export interface ChatOptions<Request> {
  /** It needs the store. Closing it is up to you. */
  client: HoldpointClient;
  /** An agent that waits for messages, or its name. */
  agent: Agent | string;
  /** Says who sent a request, or gives nothing if nobody is signed in. */
  authenticate: (request: Request) => ChatUser | null | undefined | Promise<ChatUser | null | undefined>;
  /** The input of a new chat's task. `null`, unless set. */
  input?: (user: ChatUser, request: Request) => unknown;
  /** Whom the chat is for. Unless set, its scope is the user's only one, if they have `scopes`. */
  tenant?: (user: ChatUser, request: Request) => Tenant | Promise<Tenant>;
  tags?: string[];
  budget?: Budget;
  show?: Shown;
  /** The major version of the AI SDK in the page. That of the server's, unless set. */
  sdk?: 6 | 7;
  /** Gets the errors of which the browser is told nothing. They go to stderr, unless set. */
  onError?: (error: unknown) => void;
}

export const userSchema = z.looseObject({
  name: nameSchema.refine((name) => name === name.trim(), 'expected no space at either end'),
  scopes: scopesSchema,
});

export const optionsSchema = z
  .strictObject({
    client: clientSchema,
    agent: z.union([nameSchema, z.custom<Agent>(isAgent)], 'expected an agent, or its name'),
    authenticate: aFunction,
    input: aFunction.optional(),
    tenant: aFunction.optional(),
    tags: z.array(nameSchema).optional(),
    budget: budgetSchema.optional(),
    show: z.partialRecord(z.enum(['reasoning', 'reviewers', 'holds', 'children']), z.boolean().optional()).optional(),
    sdk: z.literal([6, 7]).optional(),
    onError: aFunction.optional(),
  })
  .refine(
    ({ agent, input }) => input !== undefined || typeof agent === 'string' || agent.input.safeParse(null).success,
    "the agent's input is not null, so give `input`. What the user writes comes as messages",
  );
