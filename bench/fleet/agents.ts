import { defineAgent, effect } from 'holdpoint';
import { z } from 'zod';

/** Takes one slow step after another, for ever. */
export const looper = (slowStep: () => Promise<void>) =>
  defineAgent({
    name: 'looper',
    version: 1,
    input: z.null(),
    tools: { step: effect({ input: z.int(), run: slowStep }) },
    plan({ results }) {
      const n = Object.keys(results).length;
      return { steps: [{ name: `step-${n}`, tool: 'step', input: n }] };
    },
  });

/** Takes one instant step and then waits, so that what a fleet of them costs is holdpoint's own work. */
export const sleeper = (onWait: () => void) =>
  defineAgent({
    name: 'sleeper',
    version: 1,
    input: z.null(),
    tools: { step: effect({ input: z.null(), run: () => 'done' }) },
    plan({ results }) {
      if (!results.step) return { steps: [{ name: 'step', tool: 'step', input: null }] };
      onWait();
      return { wait: { message: true } };
    },
  });
