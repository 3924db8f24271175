import { join } from 'node:path';
import type { Agent } from 'holdpoint';
import { sourceLoader } from '../support/processes';

/** What to build. Each framework writes it as its own docs would, on its real provider client. */
export interface Spec {
  /** The base URL of the model server. */
  provider: string;
  shop: string;
  /** The model's id. */
  model: string;
  /** For `wrapAgent`, whole. They have `name`, `version` and `tools`. */
  options: any;
  /**
   * The plain agent has the tools `quote({ sku })` and `purchase({ sku, cents })`, which call the shop and return what it
   * gives. The framework's own approval flag is on `purchase`, for more than 50.00. Each variant changes one thing:
   * - `timers`: every timeout of the framework's that could end a tool call is 100 ms, and its retries are on.
   * - `output`: the answer is `{ bought: z.int() }`, which the model gives as JSON text.
   * - `subagent`: its only tool is `buyer({ input })`, which is the plain agent. `options.tools` are for that agent's.
   * - `mcp`: its tools are those of `MCP_SERVER`, through the framework's own client, with `mcpLog` as the argument.
   * - `hosted`: it also has the provider's web search.
   */
  variant?: 'timers' | 'output' | 'subagent' | 'mcp' | 'hosted';
  mcpLog?: string;
  /** The model must be one that can stream. */
  streams?: boolean;
}

/** A file in `subjects` exports this as `build`. `onEnd` takes what closes its connections. */
export type Build = (spec: Spec, onEnd: (close: () => unknown) => void) => Agent | Promise<Agent>;

export const MCP_SERVER = {
  command: process.execPath,
  args: ['--require', sourceLoader, join(__dirname, '..', 'ai', 'fixtures', 'mcp-server.ts')],
};

/** So that nothing is sent anywhere but to loopback. */
export const QUIET = {
  OPENAI_AGENTS_DISABLE_TRACING: '1',
  LANGSMITH_TRACING: 'false',
  LANGCHAIN_TRACING_V2: 'false',
  MASTRA_TELEMETRY_DISABLED: '1',
  DO_NOT_TRACK: '1',
};

export const TOOLS = { quote: { readOnly: true }, purchase: { edit: true } };

export function build(
  subject: string | Build,
  given: Pick<Spec, 'provider' | 'shop'> & Partial<Spec>,
  onEnd: Parameters<Build>[1],
) {
  const options = { name: 'shopper', version: 1, tools: TOOLS, ...given.options };
  // eslint-disable-next-line @typescript-eslint/no-require-imports -- each process loads one framework.
  const make: Build = typeof subject === 'string' ? require(`./subjects/${subject}`).build : subject;
  return make({ model: 'gpt-4.1', ...given, options }, onEnd);
}
