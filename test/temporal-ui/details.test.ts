import type { Client } from '@temporalio/client';
import fc from 'fast-check';
import { defineAgent, effect, NotApplied } from 'holdpoint';
import { z } from 'zod';
import { startDevServer } from '../../src/dev-server';
import { codeSpan, jsonBlock, jsonSpan } from '../../src/present/markdown';
import { SEARCH_ATTRIBUTES } from '../../src/protocol/names';
import { eventually, heldFor, onEnd, rig, uniqueId, until } from '../support/rig';

interface Metadata {
  currentDetails: string;
  definition: Record<'signalDefinitions' | 'queryDefinitions', { name: string; description?: string }[]>;
}

const metadataOf = (temporal: Client, id: string) =>
  temporal.workflow.getHandle(id).query<Metadata>('__temporal_workflow_metadata');

/** Runs the steps of its input side by side, each with the tool that it names. */
function errands(ran: string[] = []) {
  const errand = (name: string, approval: boolean, error?: Error) =>
    effect({
      input: z.string(),
      approval,
      settle: 0,
      retry: { attempts: 1 },
      run: () => (ran.push(name), error ? Promise.reject(error) : null),
    });
  return defineAgent({
    name: 'errands',
    version: 1,
    input: z.array(z.object({ tool: z.enum(['gated', 'lost', 'refused']), input: z.string() })),
    tools: {
      gated: errand('gated', true),
      lost: errand('lost', false, new Error('The line went dead.')),
      refused: errand('refused', false, new NotApplied('Out of stock.')),
    },
    plan: ({ input, completed }) =>
      completed['step-0']
        ? { done: input.map((_, n) => completed[`step-${n}`]?.outcome) }
        : { steps: input.map((step, n) => ({ name: `step-${n}`, ...step })) },
  });
}

test("the details head a request with its line, as text, and name a fleet hold's workflow", async () => {
  const send = effect({ input: z.string(), approval: true, describe: (to) => `Write to\n${to}`, run: () => null });
  const agent = defineAgent({
    name: 'writer',
    version: 1,
    input: z.string(),
    tools: { send },
    run: ({ input, step }) => step('send', 'send', input),
  });
  const { client, temporal } = await rig({ agents: [agent] });
  const task = await client.start(agent, { id: uniqueId(), input: '[me](x)' });
  await task.settled();
  await client.fleet.pause('deploy');
  const details = await eventually(
    async () => (await metadataOf(temporal, task.id)).currentDetails,
    (text) => text.includes('fleet resume'),
  );
  expect(details).toMatch(/### Needs approval: `Write to \[me\]\(x\)`.*"\[me\]\(x\)"/s);
  await temporal.workflow.getHandle(/send the workflow `(.+?)`/.exec(details)![1]!).signal('resume');
  await until(task, ({ holds }) => holds.every(({ kind }) => kind !== 'fleet'));
});

test('each kind of hold is lifted by pasting what the details show', async () => {
  const ran: string[] = [];
  const agent = errands(ran);
  const { client, temporal } = await rig({ agents: [agent] });
  const input = (['gated', 'gated', 'lost', 'refused'] as const).map((tool) => ({ tool, input: 'tea' }));
  const task = await client.start(agent, { id: uniqueId(), input, budget: { steps: 0 } });

  /** Sends the first signal of this name that is shown under the heading, with the JSON that is shown with it. */
  async function paste(heading: string, signal: string) {
    // The details are the workflow's, which hears of a hold after the store has it.
    await task.settled();
    const { currentDetails } = await metadataOf(temporal, task.id);
    const section = currentDetails.split('\n### ').find((text) => text.startsWith(heading));
    const [, json] = new RegExp(`\\*\\*${signal}\\*\\* with:\\s+\`(.*)\``).exec(section ?? '') ?? [];
    if (!json) throw new Error(`There is no ${signal} under ${heading} in:\n${currentDetails}`);
    const id = uniqueId();
    await temporal.workflow
      .getHandle(task.id)
      .signal(signal, { ...(JSON.parse(json.replace('your name', 'reviewer')) as object), id });
    const { verdicts } = await until(task, ({ verdicts }) => verdicts?.at(-1)?.id === id);
    expect(verdicts?.at(-1)).toMatchObject({ outcome: 'accepted' });
  }

  await paste('Over budget', 'budget');
  await task.budget({ steps: null });
  await paste('Failed: step `step-3`', 'reject');
  await paste('In doubt: step `step-2`', 'resolve');
  await paste('Needs approval: step `step-1`', 'reject');
  await temporal.workflow.getHandle(task.id).terminate();
  await client.restore(task.id);
  await paste('Paused', 'resume');
  await paste('Needs approval: step `step-0`', 'approve');

  expect(await task.result()).toEqual(['done', 'rejected', 'done', 'failed']);
  expect(ran.sort()).toEqual(['gated', 'lost', 'refused']);
  const { currentDetails, definition } = await metadataOf(temporal, task.id);
  expect(currentDetails).toMatch(/^## Agent `errands` is completed/);
  const handlers = [...definition.signalDefinitions, ...definition.queryDefinitions];
  expect(handlers.filter(({ description }) => !description)).toEqual([]);
});

test('the details fit their limit, show an input whole or not at all, and keep a pause in sight', async () => {
  const agent = errands();
  const { client, temporal } = await rig({ agents: [agent] });
  const input = Array.from({ length: 8 }, (_, n) => ({ tool: 'gated' as const, input: '茶'.repeat(1200 + n) }));
  const huge = [{ tool: 'gated' as const, input: '茶'.repeat(5000) }];
  const [many, large] = await Promise.all([input, huge].map((input) => client.start(agent, { id: uniqueId(), input })));
  await Promise.all([many!.settled(), large!.settled()]);
  await many!.pause({ by: 'operator', reason: '茶'.repeat(4000) });

  const { currentDetails } = await metadataOf(temporal, many!.id);
  expect(Buffer.byteLength(currentDetails)).toBeLessThanOrEqual(20_000);
  expect(currentDetails).toMatch(/Paused by `operator`[^]*Needs approval[^]*\*\*\d more\*\*/);
  expect((await metadataOf(temporal, large!.id)).currentDetails).toMatch(/^[^茶]*Its input is not shown here[^茶]*$/);
  await Promise.all([many!.cancel(), large!.cancel()]);
});

test('no text leaves its code span, and JSON keeps its value', () => {
  const piece = fc.oneof(
    fc.constantFrom('`', '```', '\n', '\r', '\u2028', '\u202e', '\ud83d', '{runId}', ' '),
    fc.string(),
  );
  fc.assert(
    fc.property(fc.array(piece), fc.integer({ min: 1, max: 40 }), (pieces, most) => {
      const text = pieces.join('');
      expect(codeSpan(text, most)).toMatch(/^`[^`\p{C}\p{Zl}]+`$/u);
      const [, json] = /^```\n([^`\u202e\u2028\r]*)\n```$/.exec(jsonBlock({ [text]: [text] }))!;
      expect(JSON.parse(json!.replaceAll('\n↪ ', ''))).toEqual({ [text]: [text] });
      expect(JSON.parse(/^`([^`\n]*)`$/.exec(jsonSpan([text]).replace(/ +/g, ' '))![1]!)).toEqual([text]);
      expect(codeSpan(text) + json).not.toContain('{runId}');
    }),
    { seed: 1 },
  );
});

test('where the search attributes are registered, tasks are found by status, hold and agent', async () => {
  const server = await startDevServer({ searchAttributes: Object.values(SEARCH_ATTRIBUTES) });
  onEnd(server.stop);
  const agent = errands();
  const { client, temporal } = await rig({ address: server.address, agents: [agent] });
  const start = (id: string, tool: 'gated' | 'lost') => client.start(agent, { id, input: [{ tool, input: 'tea' }] });
  const [gated, lost] = await Promise.all([start('gated', 'gated'), start('lost', 'lost')]);

  /** Temporal's index follows a workflow a moment later. */
  async function finds(query: string, ...ids: string[]) {
    await eventually(async () => {
      const { executions } = await temporal.workflowService.listWorkflowExecutions({ namespace: 'default', query });
      expect(executions.map(({ execution }) => execution?.workflowId).sort()).toEqual(ids);
      return true;
    });
  }

  const { request } = await heldFor(gated, 'approval');
  await heldFor(lost, 'in-doubt');
  await gated.pause();
  await finds("HoldpointAgent = 'errands' AND HoldpointStatus = 'paused'", 'gated', 'lost');
  await finds("HoldpointHolds = 'in-doubt'", 'lost');
  await finds("HoldpointHolds = 'approval' AND HoldpointHolds = 'operator'", 'gated');
  await gated.approve(request, { by: 'reviewer' });
  await gated.resume();
  await gated.result();
  await finds("HoldpointStatus = 'completed' AND HoldpointHolds IS NULL", 'gated');
  await lost.cancel();
});

test('where they are not, a task is held and goes on all the same', async () => {
  const agent = errands();
  const { client, temporal } = await rig({ agents: [agent] });
  const task = await client.start(agent, { id: uniqueId(), input: [{ tool: 'gated', input: 'tea' }] });
  await task.approve((await heldFor(task, 'approval')).request, { by: 'reviewer' });
  expect(await task.result()).toEqual(['done']);
  const { typedSearchAttributes } = await temporal.workflow.getHandle(task.id).describe();
  expect(typedSearchAttributes.get(SEARCH_ATTRIBUTES.status)).toBeUndefined();
});
