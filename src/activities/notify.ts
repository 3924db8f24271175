import type { Runtime } from './runtime';

export function noticeActivities(_runtime: Runtime): object {
  return {};
}
