import { scriptedModel, type ScriptedReply, type ScriptedTurn } from 'holdpoint/testing';
import { realModelOr } from '../services/model';
import { ORDERS } from './shop';

const HELP =
  'I can list your orders, refund one, or send one to a new address. A refund waits for someone at the shop, and until ' +
  'they decide you can tell me to drop it. Reload this page while I write, if you like: nothing is lost, and nothing is said twice.';

function afterCall({ tool, value, isError }: ScriptedTurn['results'][number]): string {
  if (isError) return 'That did not go ahead, so nothing has changed.';
  if (tool === 'withdraw_call') return 'No problem. I have withdrawn it, and nothing has changed.';
  if (tool !== 'orders') return tool === 'refund' ? 'Your refund is on its way.' : 'Done. It goes to the new address.';
  const lines = (value as typeof ORDERS).map(({ order, item, cents }) => `${order}, a ${item} for $${cents / 100}`);
  return `You have ${lines.length} orders: ${lines.join(', and ')}.`;
}

function reply({ said, results: [result], messages }: ScriptedTurn): ScriptedReply {
  if (result && messages.at(-1)?.role === 'tool') return afterCall(result);
  const [, ended] = /^\(Not from the user\.\) Your call named ([a-z]+)/.exec(said) ?? [];
  if (ended) return afterCall({ tool: ended, value: null, isError: !said.includes('receipt') });
  const waiting = [...JSON.stringify(messages).matchAll(/This call, named (\S+), has no outcome/g)].at(-1)?.[1];
  if (/never ?mind|cancel|drop it/i.test(said))
    return waiting ? { calls: [{ tool: 'withdraw_call', input: { call: waiting } }] } : 'Nothing is waiting.';

  const { order, cents, item } = ORDERS.find(({ order }) => said.includes(String(order))) ?? {};
  const address = / to (.+?)\.?$/.exec(said)?.[1];
  if (order && /refund/i.test(said))
    return {
      text: `I am sorry about the ${item}. I will ask the shop to refund it.`,
      calls: [{ tool: 'refund', input: { order, cents } }],
    };
  if (order && address)
    return { text: 'Please confirm the new address.', calls: [{ tool: 'redirect', input: { order, address } }] };
  return /orders/i.test(said) ? { calls: [{ tool: 'orders', input: {} }] } : HELP;
}

export const chosen = realModelOr(scriptedModel(reply, { pace: 70 }));
