import { existsSync, mkdtempSync, readFileSync, realpathSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { createMCPClient } from '@ai-sdk/mcp';
import { Experimental_StdioMCPTransport } from '@ai-sdk/mcp/mcp-stdio';
import { Client as Client2 } from '@modelcontextprotocol/client';
import { StdioClientTransport as Stdio2 } from '@modelcontextprotocol/client/stdio';
import { Client as Client1 } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport as Stdio1 } from '@modelcontextprotocol/sdk/client/stdio.js';
import { NotApplied } from 'holdpoint';
import { aiTools } from 'holdpoint/ai';
import { mcpConnection, mcpTools } from 'holdpoint/mcp';
import { startJsonServer } from '../../examples/services/json-server';
import { sourceLoader, spawnEntry } from '../support/processes';
import { afterTest, call, DONE, loop } from './bench';

const command = process.execPath;
const LEDGER = 'test/stacks/fixtures/ledger-server.ts';
const FILESYSTEM = require.resolve('@modelcontextprotocol/server-filesystem/dist/index.js');
const EVERYTHING = require.resolve('@modelcontextprotocol/server-everything/dist/index.js');

function folder() {
  const path = realpathSync(mkdtempSync(join(tmpdir(), 'holdpoint-test-')));
  afterTest(() => rmSync(path, { recursive: true }));
  return path;
}

function ledger() {
  const file = join(folder(), 'paid');
  const paid = () => (existsSync(file) ? readFileSync(file, 'utf8').trim().split('\n') : []);
  return { file, paid, args: ['--require', sourceLoader, LEDGER, file] };
}

function closing<Client extends { close(): unknown }>(client: Client) {
  afterTest(() => client.close());
  return client;
}

async function connected(Client, Stdio, args: string[]) {
  const client = closing(new Client({ name: 'test', version: '1.0.0' }));
  await client.connect(new Stdio({ command, args, stderr: 'ignore' }));
  return client;
}

const CLIENTS = {
  'SDK 1': (args: string[]) => connected(Client1, Stdio1, args),
  'SDK 2': (args: string[]) => connected(Client2, Stdio2, args),
  'an owned connection': async (args: string[]) => closing(mcpConnection({ name: 'server', command, args })),
};

let warnings: string[];
beforeEach(() => {
  warnings = [];
  jest.spyOn(process, 'emitWarning').mockImplementation((text) => void warnings.push(String(text)));
});
afterEach(() => jest.restoreAllMocks());

describe.each(Object.entries(CLIENTS))('through %s', (_, connect) => {
  test("the filesystem server's refusal goes to the model, by one rule for the whole server", async () => {
    const root = folder();
    const tools = await mcpTools(await connect([FILESYSTEM, root]), {
      defaults: { notApplied: ({ message }) => message.includes('ENOENT'), approval: true },
      overrides: { move_file: { approval: false } },
    });
    const path = join(root, 'note.txt');
    const lines = [
      call('move_file', { source: path, destination: `${path}.old` }),
      call('write_file', { path, content: 'Tea.' }),
      call('read_text_file', { path }),
      DONE,
    ];
    const on = await loop('gemini', lines, tools);
    const { request } = await on.held('approval');
    expect([on.told(), existsSync(path)]).toEqual([[expect.stringMatching(/failed: ENOENT/)], false]);
    await on.task.approve(request, { by: 'reviewer' });
    await on.finished();
    expect([on.told(), warnings]).toEqual([['Tea.'], []]);
  });

  test("the everything server's tools can all be offered, and its results all be read", async () => {
    const tools = await mcpTools(await connect([EVERYTHING, 'stdio']));
    expect(warnings).toEqual([expect.stringMatching(/simulate-research-query needs task-based execution/)]);
    expect(tools['simulate-research-query']).toBeUndefined();
    const calls = [
      { tool: 'get-structured-content', input: { location: 'Chicago' } },
      { tool: 'get-resource-reference', input: { resourceType: 'Blob', resourceId: 2 } },
      { tool: 'get-resource-links', input: { count: 1 } },
      { tool: 'get-tiny-image' },
    ];
    const on = await loop('anthropic', [{ calls }, DONE], tools);
    await on.finished();
    expect(on.told()).toEqual([
      expect.stringMatching(/^\{"temperature[^\n]*\}$/),
      expect.stringMatching(/Resource 2: This is a base64 blob/),
      expect.stringMatching(/resource_link/),
      expect.stringMatching(/"type":"image"/),
    ]);
  });

  test("a step's timeout cancels the call at the server", async () => {
    const { args, paid } = ledger();
    const tools = await mcpTools(await connect(args), { overrides: { pay: { timeout: 500 } } });
    const on = await loop('openai', [call('pay', { to: 'never' }), call('pid', {}), DONE], tools);
    await on.task.resolve((await on.held('in-doubt')).request, { by: 'operator', applied: true });
    await on.finished();
    expect(paid()).toEqual(['never', 'cancelled']);
  });

  test('a server that dies leaves one call in doubt, and no later one', async () => {
    const { args, paid } = ledger();
    const client = await connect(args);
    const tools = await mcpTools(client, { defaults: { retry: { backoff: 1 } } });
    const on = await loop('openai', [call('pay', { to: 'die' }), call('pay', { to: 'shop' }), DONE], tools);
    await on.task.resolve((await on.held('in-doubt')).request, { by: 'operator', applied: true });
    await on.finished();
    expect([paid(), on.told()]).toEqual(
      'health' in client ? [['die', 'shop'], ['Paid shop.']] : [['die'], [expect.stringMatching(/nothing was sent/)]],
    );
  });
});

describe('an owned connection', () => {
  test('reaches a server that speaks only the newest protocol, and ends it when it is closed', async () => {
    const server = closing(mcpConnection({ name: 'ledger', command, args: [...ledger().args, 'modern'] }));
    const on = await loop('openai', [call('pid', {}), DONE], await mcpTools(server));
    await on.finished();
    expect(process.kill(Number(on.told()[0]), 0)).toBe(true);
    await server.close();
    expect(() => process.kill(Number(on.told()[0]), 0)).toThrow('ESRCH');
  });

  test('over HTTP, takes a refused key, a server that is down and an ended session for nothing sent', async () => {
    const { file, paid } = ledger();
    async function serve(port: string) {
      const server = spawnEntry(LEDGER, [file, port]);
      afterTest(() => server.stop());
      return { server, port: (await server.waitForLine('port ')).split(' ')[1]! };
    }
    let { server, port } = await serve('0');
    let key = 'good';
    const connection = closing(
      mcpConnection({
        name: 'ledger',
        url: `http://127.0.0.1:${port}`,
        headers: () => ({ authorization: `Bearer ${key}` }),
      }),
    );
    const before = [
      async () => (await server.stop(), ({ server, port } = await serve(port))),
      () => (key = 'bad'),
      () => server.stop(),
    ];
    const lines = async ({ turn }) => (turn < 3 ? (await before[turn]!(), call('pay', { to: `shop ${turn}` })) : DONE);
    const on = await loop('openai', lines, await mcpTools(connection, { defaults: { retry: { attempts: 1 } } }));
    await on.finished();
    expect([paid(), on.told(1), on.told(2), on.told(3)]).toEqual([
      ['shop 0'],
      ['Paid shop 0.'],
      [expect.stringMatching(/answered 401/)],
      [expect.stringMatching(/ECONNREFUSED/)],
    ]);
    expect(await connection.health()).toEqual({ ok: false, problem: expect.stringMatching(/ledger.*ECONNREFUSED/) });
    key = 'good';
    await serve(port);
    expect(await connection.health()).toEqual({ ok: true });
  });

  const pay = (connection, input = {}) =>
    connection.callTool({ name: 'pay', arguments: input }).catch((error) => error);

  test('does not send again a call that a dying server read, when it was queued with others', async () => {
    const { file, paid } = ledger();
    const connection = closing(
      mcpConnection({ name: 'ledger', command, args: [join(__dirname, 'fixtures/blocking-server.js'), file] }),
    );
    await connection.listTools();
    const note = 'x'.repeat(400_000);
    const [, second] = await Promise.all(
      [{ to: 'first', note }, { to: 'die' }, { to: 'last', note }].map((input) => pay(connection, input)),
    );
    expect(paid().filter((to) => to === 'die')).toEqual(['die']);
    expect(second).toMatchObject({ message: expect.stringMatching(/closed/i) });
    expect(second).not.toBeInstanceOf(NotApplied);
  });

  /** A server whose `pay` is `answer`. It has a session, unless it speaks the newest protocol. */
  async function serving(answer, newest = false) {
    const server = await startJsonServer(async ({ url }, text) => {
      if (url !== '/') return { status: 404, body: `Cannot POST ${url}`, headers: { 'content-type': 'text/html' } };
      const { id, method, params } = JSON.parse(text || '{}');
      const ok = (result) => ({
        status: 200,
        body: { jsonrpc: '2.0', id, result },
        headers: newest ? {} : { 'mcp-session-id': 'one' },
      });
      const about = { capabilities: { tools: {} }, serverInfo: { name: 'ledger', version: '1' } };
      const whole = { resultType: 'complete', ttlMs: 0, cacheScope: 'private' };
      if (method === 'tools/call') return answer(params, ok);
      if (method === 'server/discover') return ok({ ...whole, ...about, supportedVersions: ['2026-07-28'] });
      if (method !== 'initialize')
        return id === undefined ? { status: 202, body: undefined } : ok({ ...whole, tools: [] });
      const error = { code: -32601, message: 'Method not found' };
      return newest
        ? { status: 400, body: { jsonrpc: '2.0', id, error } }
        : ok({ ...about, protocolVersion: params.protocolVersion });
    });
    afterTest(server.stop);
    return server.url;
  }

  test.each([
    ['a 400 on a session that is alive', false, () => ({ status: 400, body: { error: 'Paid, with no receipt.' } })],
    ['a refusal of its second round', true, (ok) => ok({ resultType: 'input_required', requestState: 'paid' })],
  ])('leaves a call in doubt after %s', async (_, newest, reply) => {
    let payments = 0;
    const url = await serving(
      ({ requestState }, ok) => (requestState ? { status: 429 } : (payments++, reply(ok))),
      newest,
    );
    const error = await pay(closing(mcpConnection({ name: 'ledger', url })));
    expect([payments, error instanceof NotApplied, typeof error.stack]).toEqual([1, false, 'string']);
  });

  test('keeps the secrets of its URL, headers and arguments out of its errors', async () => {
    const url = await serving(() => undefined);
    expect(() => mcpConnection({ name: 'a', url: url.replace('//', '//me:SECRET@') })).toThrow(
      /^(?!.*SECRET).*authorization header/,
    );
    for (const [options, cause] of [
      [{ url: `${url}/SECRET?key=SECRET` }, '404'],
      [{ url, headers: { authorization: 'SECRET\nline' } }, 'header authorization'],
      [{ command: join(folder(), 'absent'), args: ['SECRET'] }, 'ENOENT'],
    ] as any) {
      const shown = inspect(await pay(closing(mcpConnection({ name: 'a', ...options }))), { depth: 9 });
      expect([shown.includes(cause), shown.includes('SECRET')]).toEqual([true, false]);
    }
  });

  test('says what is wrong with its options, or with its program', async () => {
    expect(() => mcpConnection({ name: 'a', command, url: 'http://127.0.0.1' })).toThrow(/command/);
    const missing = closing(mcpConnection({ name: 'ledger', command: join(folder(), 'absent') }));
    await expect(mcpTools(missing)).rejects.toThrow(/Could not connect to MCP server ledger.*ENOENT/);
  });
});

test("the AI SDK's own client has an error leave an effect in doubt, and has a blob decoded", async () => {
  const toolsOf = async (args: string[]) =>
    closing(
      await createMCPClient({ transport: new Experimental_StdioMCPTransport({ command, args, stderr: 'ignore' }) }),
    ).tools();
  const [files, everything] = await Promise.all([toolsOf([FILESYSTEM, folder()]), toolsOf([EVERYTHING, 'stdio'])]);
  const tools = aiTools({ move: files.move_file!, get: everything['get-resource-reference']! } as any);
  const lines = [
    call('move', { source: 'a', destination: 'b' }),
    call('get', { resourceType: 'Blob', resourceId: 2 }),
    DONE,
  ];
  const on = await loop('anthropic', lines, tools);
  await on.task.resolve((await on.held('in-doubt')).request, { by: 'operator', applied: true });
  await on.finished();
  expect(on.told()[0]).toMatch(/This is a base64 blob/);
});

/** A server with one tool, which publishes and returns just what it is given. */
function publishing(listed: object, ...results: object[]) {
  const callTool = jest.fn(async () => {
    const result = (results.length > 1 ? results.shift() : results[0]) ?? { content: [{ type: 'text', text: 'Ran.' }] };
    if (result instanceof Error) throw result;
    return result;
  });
  return { callTool, listTools: async () => ({ tools: [{ name: 'it', inputSchema: { type: 'object' }, ...listed }] }) };
}

const field = (v: object, more = {}) => ({ type: 'object', properties: { v }, ...more });

test.each([
  ['a needless escape', field({ pattern: '^[A-Z]{2}\\-\\d+$' }), 'AB-1', 'AB1'],
  ['a dash beside a class', field({ pattern: '^[\\w-.]+\\@[a\\-c]$' }), 'a.b-c@-', 'a@b'],
  [
    "draft 4's bounds",
    field({ minimum: 0, exclusiveMinimum: true }, { $schema: 'http://json-schema.org/draft-04/schema#' }),
    0.5,
    0,
  ],
  ['an unused flag', field({ maximum: 1, exclusiveMaximum: false, required: true }), 1, 2],
  ["OpenAPI's null", field({ type: 'string', nullable: true }), null, 1],
  ['a reference', field({ $ref: '#/$defs/n' }, { $defs: { n: { type: 'integer' } } }), 1, 'x'],
  ['alternatives', { type: 'object', oneOf: [field({ const: 1 }), field({ const: 2 })] }, 2, 3],
  ['patterned names', field({ patternProperties: { '^x\\-': { type: 'integer' } } }), { 'x-a': 1 }, { 'x-a': 'no' }],
])('a schema with %s lets a valid call run, and no other', async (_, inputSchema, valid, invalid) => {
  const tools = await mcpTools(publishing({ inputSchema }));
  const on = await loop(
    'openai',
    [{ calls: [valid, invalid].map((v) => ({ tool: 'it', input: { v } })) }, DONE],
    tools,
  );
  await on.finished();
  expect([on.told(), warnings]).toEqual([['Ran.', expect.stringMatching(/invalid/)], []]);
});

test.each([
  ['a pattern', { pattern: '(?P<name>x)' }],
  ['a reference', { $ref: 'other.json#/a' }],
  ['a pattern', { not: { pattern: '(?P<name>y)' } }],
  ['a reference', { oneOf: [{ $ref: 'other.json#/a' }, { type: 'string' }] }],
])('%s that cannot be checked is reported to the developer, and left to the server', async (what, v) => {
  const tools = await mcpTools(publishing({ inputSchema: field(v, { required: ['v'] }) }));
  expect(warnings).toEqual([expect.stringContaining(`Tool it: ${what} cannot be checked`)]);
  const on = await loop('openai', [{ calls: [{ tool: 'it', input: { v: 'x' } }, { tool: 'it' }] }, DONE], tools);
  await on.finished();
  expect(on.told()).toEqual(['Ran.', expect.stringMatching(/required property/)]);
});

const PDF = Buffer.alloc(750_000, '%PDF-').toString('base64');
const resource = (mimeType: string, blob: string) => ({
  content: [{ type: 'resource', resource: { uri: 'file:///a', mimeType, blob } }],
});

test.each([
  ['a PDF is a file', 'anthropic', resource('application/pdf', PDF), /^\[\{"type":"document"/],
  [
    'a PDF is named, where results are only text',
    'openai',
    resource('application/pdf', PDF),
    /^\[application\/pdf, 750 kB, not shown\]$/,
  ],
  [
    'a text blob is decoded',
    'openai',
    resource('text/csv; charset=utf-8', Buffer.from('é,1').toString('base64')),
    /^file:\/\/\/a\né,1$/,
  ],
  [
    'an archive is named',
    'anthropic',
    resource('application/zip', PDF),
    /^\[file:\/\/\/a application\/zip, 750 kB, not shown\]$/,
  ],
  [
    'an image of a type that is refused is named',
    'anthropic',
    { content: [{ type: 'image', mimeType: 'image/bmp', data: 'Qk0=' }] },
    /^\[image\/bmp/,
  ],
  [
    'sound is named',
    'anthropic',
    { content: [{ type: 'audio', mimeType: 'audio/wav', data: 'Qk0=' }] },
    /^\[audio\/wav/,
  ],
  [
    'data beside a line is shown',
    'openai',
    { content: [{ type: 'text', text: 'One row.' }], structuredContent: { n: 7 } },
    /^One row\.\n\{"n":7\}$/,
  ],
  [
    'a rounded id in data is pointed out',
    'openai',
    { structuredContent: JSON.parse('[1234567890123456789]') },
    /data\[0\].* may be wrong/,
  ],
])('in a result, %s', async (_, wire, result, told) => {
  const on = await loop(wire, [call('it', {}), DONE], await mcpTools(publishing({}, result)));
  await on.finished();
  expect(on.told()[0]!.slice(0, 200)).toMatch(told);
});

test('idempotentHint has a call of unknown outcome sent again, only where it is trusted', async () => {
  const lost = () =>
    publishing({ annotations: { idempotentHint: true } }, new Error('ENOENT: reply lost'), { content: [] });
  const defaults = { retry: { backoff: 1 }, notApplied: () => true };
  const [trusted, doubted] = [lost(), lost()];
  await (
    await loop('openai', [call('it', {}), DONE], await mcpTools(trusted, { defaults, trustIdempotentHint: true }))
  ).finished();
  await (await loop('openai', [call('it', {}), DONE], await mcpTools(doubted, { defaults }))).held('in-doubt');
  expect([trusted.callTool.mock.calls.length, doubted.callTool.mock.calls.length]).toEqual([2, 1]);
});
