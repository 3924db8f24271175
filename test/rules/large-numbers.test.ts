import { defineAgent, effect } from 'holdpoint';
import { z } from 'zod';
import { scenario } from './support/scenario';

const ID = '1234567890123456789';

async function refunding(id: z.ZodType, given: unknown, options = {}) {
  const made: unknown[] = [];
  const refund = effect({ input: z.object({ id }), ...options, run: (input) => made.push(input.id) });
  const agent = defineAgent({
    name: 'refunder',
    version: 1,
    input: z.null(),
    tools: { refund },
    run: ({ step }) => step('refund', refund, { id: given }),
  });
  const scene = await scenario({ agents: [agent] });
  return { ...scene, made, task: await scene.start(agent, null) };
}

test.each([
  ['from any code that parsed it', z.number(), JSON.parse(ID)],
  ['that its schema would turn into text', z.coerce.string(), JSON.parse(ID)],
  ['that its schema would round', z.coerce.number(), ID],
  ['just past the exact ones', z.unknown(), [{ n: -(2 ** 53) }]],
])('no effect runs, and nobody is asked, on a number %s', async (_, id, given) => {
  const { task, made } = await refunding(id, given, { approval: true });
  const { holds, error } = await task.settled();
  expect(error ?? holds.map(({ reason }) => reason).join()).toMatch(/Nothing ran: input\.id.* is a number too large/);
  expect([holds.filter(({ kind }) => kind === 'approval'), made]).toEqual([[], []]);
});

test("a reviewer's edit cannot bring one in, and the largest exact number runs", async () => {
  const { task, made, heldFor } = await refunding(z.number(), 1, { approval: true, edit: true });
  const { request } = await heldFor(task, 'approval');
  await expect(task.approve(request, { by: 'reviewer', input: { id: JSON.parse(ID) } })).rejects.toThrow(/too large/);
  await task.approve(request, { by: 'reviewer', input: { id: Number.MAX_SAFE_INTEGER } });
  await task.result();
  expect(made).toEqual([Number.MAX_SAFE_INTEGER]);
});
