import type { Link } from './link';

export type RecordsClient = object;

export function recordsClient(_link: Link): RecordsClient {
  return {};
}
