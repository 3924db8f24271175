import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { jsonSchema, tool, zodSchema } from 'ai';
import type { Tools } from 'holdpoint';
import { aiTools, mcpTools } from 'holdpoint/ai';
import { memoryEnvironment } from 'holdpoint/testing';
import { z } from 'zod';
import { heldFor } from '../../src/testing/held-for';
import { buyer, modelOn } from './fixtures/buyer';
import { startProvider, type Said } from './fixtures/provider';

const cleanUps: (() => unknown)[] = [];
afterEach(() => Promise.all(cleanUps.splice(0).map((cleanUp) => cleanUp())));

async function begin(tools: Tools, calls: Said['calls']) {
  const provider = await startProvider([{ calls }, { text: 'Done.' }]);
  const { client, close } = await memoryEnvironment({
    agents: [buyer(tools, { model: modelOn('anthropic', provider.url) })],
  });
  cleanUps.push(close, provider.stop);
  const task = await client.start('buyer', { id: 'task', input: 'Go.' });
  async function told() {
    expect(await task.result()).toBe('Done.');
    return provider.requests[1]!.results.map(({ text }) => text);
  }
  return { task, told, provider };
}

const kinds = (tools: Tools) => Object.fromEntries(Object.entries(tools).map(([name, { kind }]) => [name, kind]));

describe('MCP tools', () => {
  async function connect() {
    const folder = mkdtempSync(join(tmpdir(), 'holdpoint-test-'));
    const file = join(folder, 'published');
    const client = new Client({ name: 'test', version: '1.0.0' });
    const args = ['--require', require.resolve('tsx/cjs'), join(__dirname, 'fixtures/mcp-server.ts'), file];
    await client.connect(new StdioClientTransport({ command: process.execPath, args }));
    cleanUps.push(() => client.close().then(() => rmSync(folder, { recursive: true })));
    const lines = () => readFileSync(file, 'utf8').trim().split('\n');
    return { client, published: () => lines().map((line) => JSON.parse(line)) };
  }

  test('are effects unless known to be read-only, and run as steps', async () => {
    const { client, published } = await connect();
    expect(kinds(await mcpTools(client))).toEqual({
      notes_read: 'tool',
      picture: 'tool',
      report: 'tool',
      publish: 'effect',
    });
    const overrides = {
      'notes.read': { approval: true },
      picture: false,
      report: false,
      publish: { readOnly: true },
    } as const;
    expect(kinds(await mcpTools(client, { prefix: 'n_', overrides }))).toEqual({
      n_notes_read: 'effect',
      n_publish: 'tool',
    });
    await expect(mcpTools(client, { overrides: { pubish: { approval: true } } })).rejects.toThrow(
      /override for pubish/,
    );
    await expect(mcpTools(client, { publish: { approval: true } } as any)).rejects.toThrow(/under `overrides`/);

    const notApplied = (error) => /filter/.test(error.message);
    const tools = await mcpTools(client, {
      overrides: { publish: { approval: ({ text }) => text === 'Hello', notApplied } },
    });
    const { task, told, provider } = await begin(tools, [
      { tool: 'notes_read', input: { id: 1 } },
      { tool: 'notes_read', input: { id: 2 } },
      { tool: 'picture' },
      { tool: 'publish', input: { text: 5 } },
      { tool: 'publish', input: { text: 'rude' } },
      { tool: 'publish', input: { text: 'Hello' } },
    ]);
    const { request } = await heldFor(task, 'approval');
    const { key } = (await task.checkpoint()).pending[0]!;
    await task.approve(request, { by: 'reviewer' });
    expect(await told()).toEqual([
      'Buy tea.',
      expect.stringMatching(/failed: No note 2/),
      expect.stringMatching(/"type":"image".*iVBORw0KGgo=/),
      expect.stringMatching(/invalid.*input\.text/),
      expect.stringMatching(/failed: Refused by the filter/),
      'Published.',
    ]);
    expect(published()).toEqual([{ text: 'Hello', key }]);
    expect(provider.requests[0]!.body.tools[0]).toMatchObject({
      description: 'Reads.',
      input_schema: { required: ['id'] },
    });
  });

  test.each(['throw', 'die'])(
    'are in doubt, and not run again, if the server does the work and then: %s',
    async (text) => {
      const { client, published } = await connect();
      const { task, told } = await begin(await mcpTools(client), [{ tool: 'publish', input: { text } }]);
      await task.resolve((await heldFor(task, 'in-doubt')).request, {
        by: 'operator',
        applied: true,
        result: { id: 7 },
      });
      expect(await told()).toEqual(['{"id":7}']);
      expect(published()).toHaveLength(1);
    },
  );

  test('are read from every page of the list', async () => {
    const listTools = async ({ cursor = 'a' } = {}) => ({
      tools: [{ name: cursor, inputSchema: { type: 'object' } }],
      nextCursor: cursor === 'a' ? 'b' : undefined,
    });
    expect(Object.keys(await mcpTools({ listTools, callTool: jest.fn() }))).toEqual(['a', 'b']);
  });
});

describe('AI SDK tools', () => {
  const inputSchema = z.object({ n: z.int() });

  test('keep their schemas, streams, context and toModelOutput', async () => {
    const tools = aiTools(
      {
        plain: tool({
          inputSchema: jsonSchema({ type: 'object', required: ['n'] }),
          execute: (_, { experimental_context }) => ({ at: new Date(0), experimental_context }),
        }),
        wrapped: tool({
          inputSchema: zodSchema(z.object({ n: z.int().refine(async (n) => n > 0, 'too few'), m: z.int().default(7) })),
          execute: ({ m }) => m,
        }),
        streams: tool({
          inputSchema,
          async *execute({ n }) {
            yield 0;
            yield n;
          },
          toModelOutput: ({ output }) => ({ type: 'text', value: `Got ${output}.` }),
        }),
        unshown: tool({
          inputSchema,
          execute: ({ n }) => n,
          toModelOutput: () => Promise.reject(new Error('no such field')),
        }),
      },
      { plain: { context: 'tenant' }, streams: { readOnly: true } },
    );
    expect(kinds(tools)).toEqual({ plain: 'effect', wrapped: 'effect', streams: 'tool', unshown: 'effect' });
    const calls = [['plain', 1], ['plain'], ['wrapped', 1], ['wrapped', 0], ['streams', 3], ['unshown', 4]] as const;
    const { told } = await begin(
      tools,
      calls.map(([tool, n]) => ({ tool, input: { n } })),
    );
    expect(await told()).toEqual([
      '{"at":"1970-01-01T00:00:00.000Z","experimental_context":"tenant"}',
      expect.stringMatching(/invalid.*required property "n"/),
      '7',
      expect.stringMatching(/invalid.*too few/s),
      'Got 3.',
      '4',
    ]);
  });

  test('skip approval only when needsApproval says false at once', async () => {
    const execute = () => 'ran';
    const tools = aiTools(
      {
        always: tool({ inputSchema, execute, needsApproval: true }),
        large: tool({ inputSchema, execute, needsApproval: ({ n }) => n > 1 }),
        later: tool({ inputSchema, execute, needsApproval: () => Promise.reject(new Error('down')) }),
        defaulted: tool({
          inputSchema: zodSchema(z.object({ n: z.int(), m: z.int().default(7) })),
          execute,
          needsApproval: ({ m }) => m > 1,
        }),
      },
      { always: { approval: undefined } },
    );
    const calls = ['always', 'large', 'large', 'later', 'defaulted'].map((tool, n) => ({ tool, input: { n } }));
    const { task, told } = await begin(tools, calls);
    await heldFor(task, 'approval');
    expect((await task.checkpoint()).completed).toMatchObject([{ name: 'large-1.2' }]);
    for (const step of ['always-1.1', 'large-1.3', 'later-1.4', 'defaulted-1.5'])
      await task.approve((await heldFor(task, 'approval', { step })).request, { by: 'reviewer' });
    expect(await told()).toEqual(['ran', 'ran', 'ran', 'ran', 'ran']);
  });

  test('are refused where an override would lose a gate, or nothing could run them', () => {
    const gated = tool({ inputSchema, execute: () => 1, needsApproval: true });
    const open = tool({ inputSchema, execute: () => 1 });
    expect(() => aiTools({ gated }, { gated: { readOnly: true } })).toThrow(/Tool gated: It needs approval/);
    expect(() => aiTools({ open }, { open: { readOnly: true, approval: true } as any })).toThrow(/Tool open.*approval/);
    expect(() => aiTools({ open }, { open: { readOnly: 'no' } as any })).toThrow(/readOnly/);
    expect(() => aiTools({ open }, { opne: {} } as any)).toThrow(/override for opne/);
    expect(() => aiTools({ bare: tool({ inputSchema }) })).toThrow(/no execute function/);
  });
});
