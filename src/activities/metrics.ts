import type { MetricMeter } from '@temporalio/common';
import type { RuntimeOptions } from './runtime';

export function metricsObserver(_meter: MetricMeter): RuntimeOptions['observe'] {
  return undefined;
}
