import type { Runtime } from './runtime';

export function fleetActivities(_runtime: Runtime): object {
  return {};
}
