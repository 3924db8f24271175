import { z } from 'zod';
import { AttemptError } from '../agent/errors';
import { JOURNAL, type HasJournal } from '../agent/function/journal';
import type { Stream } from '../agent/stream';
import type { ToolContext } from '../agent/tool';
import { messageOf } from '../protocol/errors';
import { conventional, inChatSpan } from './chat-span';
import { failureOf, hopeless, shedding } from './failures';
import { metered } from './meter';
import { asSent, overrideFor } from './overrides';
import { pricesSchema, tariffOf, usageFrom, type Prices, type Usage } from './prices';
import { stallOf } from './reading';
import { withSlowFetch } from './slow-fetch';

export interface Answered<Reply> {
  /** All that the framework needs of the reply. It is stored as JSON. */
  reply: Reply;
  /** `input` includes the cached tokens. */
  usage?: Partial<Usage>;
  /** With `length`, `content-filter` or `error`, the reply is paid for and not used, and the task holds. */
  finish?: string;
  /** It has neither words nor a call. */
  empty?: boolean;
  /** The model's name, if the request could not give it. */
  model?: string;
}

export interface ModelRequest<Reply> {
  /** As `provider/model`, for the price list and for messages. Left out if only the reply tells. */
  model?: string;
  /** Calls the provider once, with the client's own retries off where that can be said. `bare` leaves out earlier reasoning. With `stream`, it streams. */
  call: (signal: AbortSignal, bare: boolean, stream?: Stream) => Promise<Answered<Reply>>;
  /** Throws if the framework would. A recorded reply is for good, so one that is of no use is asked for again. */
  check?: (reply: Reply) => unknown;
  /** The arguments of its tool calls, where the provider gave them as text. */
  written?: (reply: Reply) => unknown[];
}

export const priceListSchema = z.union([pricesSchema, z.record(z.string(), pricesSchema)]);
export type PriceList = z.infer<typeof priceListSchema>;

function pricesOf(model: string, list: PriceList = {}): Prices | undefined {
  if (typeof list.input === 'number') return list as Prices;
  const byId = list as Record<string, Prices>;
  return overrideFor(byId, model) ?? overrideFor(byId, model.slice(model.indexOf('/') + 1));
}

/** Makes and pays for one model call. `turns` is the conversation, unless other code makes the call, which is then only watched. */
export async function callModel<Reply>(
  { model, call, check }: ModelRequest<Reply>,
  prices: PriceList | undefined,
  context: ToolContext,
  turns?: readonly { role: string; content: unknown }[],
  stream?: Stream,
): Promise<Reply> {
  const name = model ?? 'the model';
  const meter = { budget: (context as HasJournal)[JOURNAL]?.budget ?? {}, spend: context.spend };
  const priced = (name: string) => ({ name, tariff: tariffOf(name, pricesOf(name, prices)) });
  const { signal } = context;
  const send = () =>
    (turns ? withSlowFetch(() => shedding((bare) => call(signal, bare, stream))) : call(signal, false)).then(
      (answered) => ({ ...answered, usage: usageFrom(answered.usage) }),
      (error: unknown) => Promise.reject(failureOf(name, error)),
    );
  const ask = () =>
    inChatSpan(model, send, ({ reply }) => ({
      'gen_ai.input.messages': turns?.map(conventional),
      'holdpoint.reply': reply,
    }));
  const early = model === undefined ? await ask() : undefined;
  const price = priced(early?.model ?? name);
  if (early && !price.tariff && meter.budget.micros !== undefined) {
    meter.spend({ tokens: (early.usage?.input ?? 0) + (early.usage?.output ?? 0) });
    const problem = `The task has a money limit, but no price is known for ${price.name}, so its reply was not used`;
    throw hopeless(`${problem}. Give wrapAgent \`prices\`, or remove the limit, and resume.`);
  }
  const { reply, ...about } = await metered(price, meter, 'wrapAgent', async () => early ?? ask());
  try {
    // Within an effect, an empty or unfinished reply is let through: failing here would leave the effect in doubt.
    const stall = !('idempotencyKey' in context) && stallOf(about);
    if (stall) throw new Error(stall);
    await check?.(reply);
  } catch (error) {
    throw new AttemptError(`The reply of ${name} could not be used: ${messageOf(error, 500)}`, { cause: error });
  }
  return asSent(reply) as Reply;
}
