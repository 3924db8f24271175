import { agentsByName, isAgent, type Agent } from '../agent/agent';
import { HoldpointError } from '../protocol/errors';
import { isObject } from '../protocol/json';
import { loadModule } from './module';

/**
 * Every agent that a module exports, and those that they use as tools. An export may be an agent, an array of them,
 * or a promise of either, and the default export may be an object of agents.
 */
export async function loadAgents(path: string): Promise<Map<string, Agent>> {
  const exported = await loadModule(path, 'agents module');
  const gathered = isObject(exported.default) ? Object.values(exported.default) : [];
  const agents = agentsByName([...Object.values(exported), ...gathered].flat().filter(isAgent));
  if (agents.size > 0) return agents;
  throw new HoldpointError('invalid-definition', `${path} exports no agent. Export what defineAgent() returns.`);
}
