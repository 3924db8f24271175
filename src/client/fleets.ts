import type { Link } from './link';

export type FleetClient = object;

export function fleetClient(_link: Link): FleetClient {
  return {};
}
