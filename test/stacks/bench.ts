import type { Tools } from 'holdpoint';
import type { ToolLoopOptions } from 'holdpoint/ai';
import { memoryEnvironment } from 'holdpoint/testing';
import { buyer, modelOn } from '../ai/fixtures/buyer';
import { startProvider, type Lines } from '../ai/fixtures/provider';

type Options = Partial<ToolLoopOptions<string, any>>;

const cleanUps: (() => unknown)[] = [];
export const afterTest = (cleanUp: () => unknown) => void cleanUps.push(cleanUp);
afterEach(async () => {
  for (const cleanUp of cleanUps.splice(0).reverse()) await cleanUp();
});

export const DONE = { text: 'Done.' };
export const call = (tool: string, input?: unknown, raw?: string) => ({ calls: [{ tool, input, raw }] });

/** A tool loop in memory, on a provider's real client and the loopback server. */
export async function loop(
  wire: string | ((url: string) => Options['model']),
  lines: Lines,
  tools: Tools = {},
  options: Options = {},
) {
  const provider = await startProvider(lines);
  afterTest(provider.stop);
  const model = typeof wire === 'string' ? modelOn(wire, provider.url) : wire(provider.url)!;
  const env = await memoryEnvironment({ agents: [buyer(tools, { model, ...options })] });
  afterTest(env.close);
  const task = await env.client.start('buyer', { id: 'task', input: 'Go.' });
  return {
    ...provider,
    task,
    held: (kind) => env.heldFor(task, kind) as Promise<any>,
    deploy: (changed: Options) => env.deploy([buyer(tools, { model, ...options, ...changed })]),
    /** Fails at a hold, where `result` would wait. */
    async finished() {
      const { status, holds, error } = await task.settled();
      expect({ status, holds, error }).toEqual({ status: 'completed', holds: [] });
      return task.result();
    },
    told: (request = -1) => provider.requests.at(request)!.results.map(({ text }) => text),
    sent: (request = -1) => JSON.stringify(provider.requests.at(request)!.body),
  };
}
