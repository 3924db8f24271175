import { readFileSync } from 'node:fs';
import { OpenTelemetryPlugin } from '@temporalio/interceptors-opentelemetry';
import { defineAgent, effect } from 'holdpoint';
import { toolLoop } from 'holdpoint/ai';
import { scriptedModel, testEnvironment } from 'holdpoint/testing';
import { z } from 'zod';
import { startShop } from '../../examples/services/shop';
import { Order } from '../../examples/services/shop-client';
import { buyerAtShop, TEA } from '../core/buyer';
import { commandLine } from '../support/cli';
import { eventually, heldFor, onEnd, rig, uniqueId } from '../support/rig';
import { recordSpans } from '../support/tracing';
import { build, company } from './fixtures/company';

const spans = recordSpans();

test("with a converter, a plugin's codec, tracing and pinned builds, a task goes through a pause, a deploy and an approval", async () => {
  const shop = await startShop();
  onEnd(shop.stop);
  const boughtBy: string[] = [];
  function shopper(buildId: string) {
    const purchase = effect({
      input: Order,
      approval: ({ cents }) => cents > 50_00,
      run: (order, { idempotencyKey }) => (boughtBy.push(buildId), shop.client.buy(order, idempotencyKey)),
    });
    const buy = (sku: string, cents: number) => ({ calls: [{ tool: 'purchase', input: { sku, cents } }] });
    const model = scriptedModel([buy('oolong', 5_00), buy('samovar', 120_00), 'Both are bought.']);
    return defineAgent({
      name: 'shopper',
      version: 1,
      input: z.string(),
      tools: { purchase },
      plan: toolLoop({ model }),
    });
  }
  const { client, temporal, config, env, startWorker } = await rig({
    ...company,
    plugins: [...company.plugins!, new OpenTelemetryPlugin(spans.forPlugin)],
  });
  const deploymentName = uniqueId('shop');
  async function deploy(buildId: string) {
    const worker = await startWorker([shopper(buildId)], { workerDeploymentOptions: build(buildId, deploymentName) });
    const current = { namespace: 'default', deploymentName, buildId, identity: 'operator' };
    await eventually(() => temporal.workflowService.setWorkerDeploymentCurrentVersion(current));
    return worker;
  }
  const cli = commandLine(env, {
    'holdpoint.config.ts': `export { company as default } from ${JSON.stringify(require.resolve('./fixtures/company'))};`,
  });

  const first = await deploy('one');
  const charging = shop.hooks.hold('after', { kind: 'charge' });
  const task = await client.start(shopper('none'), { id: uniqueId(), input: 'Buy oolong.' });
  await charging.reached;
  await task.pause({ wait: false });
  charging.release();
  expect((await task.settled()).status).toBe('paused');

  await deploy('two');
  await first.shutdown();
  await cli.text(['resume', task.id]);
  const { request } = await heldFor(task, 'approval');
  const page = cli.spawn(['console', '--port', '0', '--json']);
  onEnd(() => page.stop());
  const { url, token } = JSON.parse(await page.waitForLine('token'));
  const headers = { 'x-holdpoint-token': token, 'content-type': 'application/json' };
  const body = JSON.stringify({ command: 'approve', task: task.id, request, by: 'reviewer' });
  expect(await (await fetch(url, { method: 'POST', headers, body })).json()).toMatchObject({ outcome: 'accepted' });

  expect(await task.result()).toBe('Both are bought.');
  expect([boughtBy, shop.charges().map(({ sku }) => sku)]).toEqual([
    ['one', 'two'],
    ['oolong', 'samovar'],
  ]);

  const { events } = await temporal.workflow.getHandle(task.id).fetchHistory();
  const kept = JSON.stringify(events, (_, value) =>
    typeof value === 'string' ? value + Buffer.from(value, 'base64').toString() : value,
  );
  const stored = ['', '-wal'].map((suffix) => readFileSync(config.store + suffix, 'latin1')).join();
  expect(kept + stored + spans.text()).not.toMatch(/oolong|samovar/);

  // Temporal's own spans, of the workflow's interceptors among them, are in the task's trace too.
  await eventually(() => spans.named('RunWorkflow:agentTask').length);
  const { traceId } = spans.named('invoke_agent shopper')[0]!.spanContext();
  const ofTheTask =
    /^(chat|execute_tool|hold|invoke_agent|RunWorkflow:agentTask|(Start|Run)Activity:holdpoint(Step|Plan|Command))/;
  expect(
    spans
      .all()
      .filter((span) => ofTheTask.test(span.name) && span.spanContext().traceId !== traceId)
      .map(({ name }) => name),
  ).toEqual([]);
  expect([spans.named('execute_tool purchase').length, spans.named('StartActivity:holdpointStep').length > 0]).toEqual([
    2,
    true,
  ]);
});

test('testEnvironment takes the same configuration, and needs no build to be current', async () => {
  const { buyer } = await buyerAtShop();
  const config = { ...company, workerDeploymentOptions: build('one', 'shop') };
  const { client, close } = await testEnvironment({ ...config, agents: [buyer] });
  onEnd(close);
  expect(await (await client.start(buyer, { id: 'task', input: TEA.input })).result()).toEqual(TEA.result);
});
