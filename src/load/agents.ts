import { agentsByName, isAgent, type Agent } from '../agent/agent';
import { HoldpointError } from '../protocol/errors';
import { isObject } from '../protocol/json';
import { loadModule } from './module';

/** Every agent that a module exports, alone or in an array or a default object, and those that they use as tools. */
export async function loadAgents(path: string): Promise<Map<string, Agent>> {
  const exported = await loadModule(path, 'agents module');
  const gathered = isObject(exported.default) ? Object.values(exported.default) : [];
  const agents = agentsByName([...Object.values(exported), ...gathered].flat().filter(isAgent));
  if (agents.size > 0) return agents;
  throw new HoldpointError('invalid-definition', `${path} exports no agent. Export what defineAgent() returns.`);
}
