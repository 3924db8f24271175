import { type Agent } from '../../agent/agent';
import { mapTools } from '../../agent/map-tools';
import { tenantOf } from '../../protocol/tenant';
import { stepKey } from '../../agent/prepare';
import type { Effect, EffectContext, Tool, ToolContext } from '../../agent/tool';
import { HoldpointError } from '../../protocol/errors';
import type { StandIn, StandInContext } from '../../rehearsal/options';

/** Puts stand-ins in the place of tools and effects. It remembers what each returned, for lookups, across deploys. */
export class StandIns {
  private readonly results = new Map<string, unknown>();

  constructor(private readonly standIns: Record<string, StandIn>) {}

  /** Refuses a name that fits nothing, since the real tool would then run. */
  check(agents: Agent[]): void {
    const known = new Set<string>();
    mapTools(agents, (code, name, agent) => {
      for (const alias of aliasesOf(agents, agent, name)) known.add(alias);
      return code;
    });
    const unknown = Object.keys(this.standIns).find((name) => !known.has(name));
    if (unknown === undefined) return;
    const problem = `There is a stand-in for ${unknown}, but no agent has such a tool`;
    throw new HoldpointError('invalid-definition', `${problem}. Name one of: ${[...known].join(', ') || 'none'}.`);
  }

  into(agents: Agent[]): Map<string, Agent> {
    return mapTools(agents, (code, name, agent) => {
      const find = (tool: string) =>
        aliasesOf(agents, agent, tool).find((alias) => Object.hasOwn(this.standIns, alias));
      const alias = find(name);
      if (alias !== undefined) return this.replace(code, this.standIns[alias]);
      // The real undo would take back what the real provider never did.
      const isUndo = !Object.hasOwn(agent.tools, name) && name.startsWith('undo:');
      return isUndo && find(name.slice('undo:'.length)) !== undefined ? this.replace(code, null) : code;
    });
  }

  private replace(code: Tool | Effect, standIn: StandIn | undefined): Tool | Effect {
    const run = async (input: unknown, { task, step, ...context }: ToolContext & Partial<EffectContext>) => {
      const { idempotencyKey = stepKey({ namespace: 'default', task }, step) } = context;
      const result =
        typeof standIn === 'function'
          ? await standIn(input, { task, step, idempotencyKey, ...tenantOf(context) })
          : standIn;
      this.results.set(idempotencyKey, result);
      return result;
    };
    if (code.kind === 'tool' || !code.recover?.lookup) return { ...code, run };
    // The real lookup would ask the real provider, which never had the call.
    const lookup = (_: unknown, context: unknown) => {
      const { idempotencyKey: key } = context as StandInContext;
      return this.results.has(key) ? { applied: true, result: this.results.get(key) } : { applied: 'unknown' };
    };
    return { ...code, run, recover: { ...code.recover, lookup } };
  }
}

/** Any agent's tool is `agent.tool`. That of an agent which was listed, and is not only a child, is also plain `tool`. */
function aliasesOf(listed: Agent[], agent: Agent, tool: string): string[] {
  return [`${agent.name}.${tool}`, ...(listed.includes(agent) ? [tool] : [])];
}
