import { BUILT_IN } from '../protocol/names';
import { RECORDER, recorderOf } from './function/program';
import { agentsByName } from './lookup';
import type { Agent, Tools } from './plan';
import type { Effect, Tool } from './tool';

/**
 * The agents and their children by name, each with its code passed through `change`. The originals are left alone.
 * An effect's undo is named `undo:` and the effect's name, and a function's recorded closures are one tool, `$record`.
 */
export function mapTools(
  agents: Iterable<Agent>,
  change: (code: Tool | Effect, name: string, agent: Agent) => Tool | Effect,
): Map<string, Agent> {
  const copies = new Map<string, Agent>();
  function copyOf(agent: Agent): Agent {
    const mapped = (code: Tools[string], name: string) => {
      if (code.kind === 'agent') return copies.get(code.name) ?? copyOf(code);
      const changed = change(code, name, agent);
      return code.kind === 'effect' && code.undo
        ? { ...changed, undo: change(code.undo, `undo:${name}`, agent) }
        : changed;
    };
    const tools = Object.fromEntries(
      Object.entries(agent.tools).map(([name, code]) => [name, mapped(code, name)]),
    ) as Tools;
    const recorder = recorderOf(agent);
    const copy = { ...agent, tools, ...(recorder && { [RECORDER]: change(recorder, BUILT_IN.record, agent) }) };
    copies.set(agent.name, copy);
    return copy;
  }
  return new Map([...agentsByName(agents)].map(([name, agent]) => [name, copies.get(name) ?? copyOf(agent)]));
}
