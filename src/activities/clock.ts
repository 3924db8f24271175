import type { Clock } from '../engine/clock';
import { LONGEST_TIMER } from '../protocol/time';

export const systemClock: Clock = {
  now: () => Date.now(),
  after(millis, callback) {
    const timer = setTimeout(callback, Math.min(millis, LONGEST_TIMER));
    return () => clearTimeout(timer);
  },
  // The larger of two clocks: one stops when a machine sleeps, and one can be set back.
  stopwatch() {
    const [wall, steady] = [Date.now(), performance.now()];
    return () => Math.max(Date.now() - wall, performance.now() - steady);
  },
};
