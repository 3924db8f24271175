import { defineAgent, effect } from 'holdpoint';
import { z } from 'zod';

/** Says "Hello " and then, once `midway` is over, "there." A message of tool names, such as "refund+move", calls them. */
export function clerk(midway: () => unknown = () => {}) {
  const made: string[] = [];
  const gated = (name: string, approval) =>
    effect({ input: z.object({ note: z.string() }), approval, run: () => (made.push(name), `${name} done`) });
  const common = { version: 1, input: z.null() };
  const helper = defineAgent({
    ...common,
    name: 'helper',
    input: z.unknown(),
    tools: { inner: gated('inner', { inline: true }) },
    run: ({ step }) => step('inner', 'inner', { note: 'the child secret' }),
  });
  const tools = {
    refund: gated('refund', true),
    move: gated('move', { inline: true }),
    both: gated('both', { inline: true, count: 2 }),
    named: gated('named', { approvers: ['customer'] }),
    lookalike: gated('lookalike', { approvers: ['Customer'] }),
    notOwn: gated('notOwn', { approvers: ['customer'], notStarter: true }),
    helper,
  };
  const agent = defineAgent({
    ...common,
    name: 'clerk',
    listen: true,
    tools,
    async plan({ messages, pending = [], completed, state, stream }) {
      const said = messages[0]?.body as string | undefined;
      const decided = { read: said ? 1 : 0, state: null, wait: { message: true } };
      if (said === 'bye') return { done: null };
      if (said === 'never mind') return { ...decided, withdraw: pending.map(({ name }) => name), state: 1 };
      if (said?.split('+').every((name) => name in tools)) {
        const steps = said
          .split('+')
          .map((tool, n) => ({ name: `${Object.keys(completed).length}.${n}`, tool, input: { note: `for ${tool}` } }));
        return { read: 1, state: 1, steps } as any;
      }
      if (said) {
        stream.reasoning('A private thought.');
        stream.text('Hello ');
        await midway();
        stream.text('there.');
      } else if (state) stream.text('That is over.');
      return { ...decided, state: pending.length > 0 ? 1 : null };
    },
    planning: { retry: { backoff: 1 } },
  });
  return { agent, made };
}
