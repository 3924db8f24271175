// Whether a step costs as much at the end of a long task as near its start, in time and in Temporal history.
// Usage: npx tsx bench/length.ts [--steps 10000] [--batch 20] [--turns 500] [--turn-kb 20] [--result-mb 5] [--store URL]
import { randomUUID } from 'node:crypto';
import { mkdtemp, rm } from 'node:fs/promises';
import { cpus, tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import type { Client } from '@temporalio/client';
import { DefaultLogger, Runtime } from '@temporalio/worker';
import { defineAgent, tool } from 'holdpoint';
import { createClient, type HoldpointClient, type TaskHandle } from 'holdpoint/client';
import { createWorker } from 'holdpoint/worker';
import { z } from 'zod';
import { startStockServer } from './server';
import { runsOf } from './runs';

const ALLOWED_RATIO = 1.5;
const text = { type: 'string' } as const;
const count = z.coerce.number<string>().int().positive();
const flagsSchema = z
  .object({
    steps: count.default(10_000),
    batch: count.default(20),
    turns: count.min(20).default(500),
    'turn-kb': count.default(20),
    'result-mb': count.default(5),
    store: z.string().optional(),
  })
  .refine(({ steps, batch }) => steps >= 20 * batch, '--steps must be at least 20 times --batch');

const Shape = z.object({ rounds: z.int(), batch: z.int(), turnBytes: z.int(), resultBytes: z.int() });
type Shape = z.infer<typeof Shape>;

/** Called as each round is planned, and after the last. */
let onRound: (round: number) => Promise<void>;
let stepsRun = 0;

const agent = defineAgent({
  name: 'long',
  version: 1,
  input: Shape,
  state: { schema: z.int(), initial: 0 },
  tools: {
    work: tool({
      input: z.object({ n: z.int(), bytes: z.int() }),
      run: ({ bytes }) => (stepsRun++, 'x'.repeat(bytes)),
    }),
  },
  async plan({ input: { rounds, batch, turnBytes, resultBytes }, state: round, conversation, messages }) {
    if (messages.length > 0) return { done: round };
    await onRound(round);
    if (round === rounds) return { wait: { message: true } };
    const numbers = Array.from({ length: batch }, (_, index) => round * batch + index);
    return {
      state: round + 1,
      conversation: turnBytes ? [...conversation, `${round}`.padEnd(turnBytes, '.')] : undefined,
      steps: numbers.map((n) => ({ name: `step-${n}`, tool: 'work' as const, input: { n, bytes: resultBytes } })),
    };
  },
});

async function timed(action: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await action();
  return Math.round(performance.now() - start);
}

/** Runs a task, notes the time and the history at each of `marks`, and pauses and resumes it when it is longest. */
async function run(client: HoldpointClient, temporal: Client, shape: Shape, marks: number[]) {
  const id = `length-${randomUUID()}`;
  const samples: { reached: number; left: number; bytes: number }[] = [];
  stepsRun = 0;
  const full = new Promise<void>((resolve) => {
    onRound = async (round) => {
      if (marks.includes(round)) {
        const reached = performance.now();
        const bytes = (await runsOf(temporal, id)).reduce((sum, run) => sum + run.bytes, 0);
        samples[marks.indexOf(round)] = { reached, bytes, left: performance.now() };
      }
      if (round === shape.rounds) resolve();
    };
  });
  const start = performance.now();
  const task: TaskHandle = await client.start(agent, { id, input: shape });
  await full;
  const pause = await timed(() => task.pause());
  const checkpoint = await task.checkpoint();
  const resume = await timed(() => task.resume({ checkpoint }));
  await task.message('end');
  await task.result();

  const steps = shape.rounds * shape.batch;
  const whole = checkpoint.completed.filter(
    (step) => 'result' in step && step.result === 'x'.repeat(shape.resultBytes),
  );
  if (stepsRun !== steps || whole.length !== steps)
    throw new Error(`Of ${steps} steps, ${stepsRun} ran and ${whole.length} are whole in the checkpoint.`);
  const seconds = ((performance.now() - start) / 1000).toFixed(1);
  const megabytes = (JSON.stringify(checkpoint).length / 1e6).toFixed(1);
  const runs = (await runsOf(temporal, id)).length;
  console.log(`  ${seconds} s, ${runs} runs; checkpoint ${megabytes} MB; pause ${pause} ms, resume ${resume} ms`);
  return samples;
}

/** Compares the last tenth of a task with the tenth that follows a twentieth for warming up. */
async function compare(client: HoldpointClient, temporal: Client, shape: Shape): Promise<boolean> {
  const [warm, tenth] = [Math.round(shape.rounds / 20), Math.round(shape.rounds / 10)];
  const [a, b, c, d] = await run(client, temporal, shape, [warm, warm + tenth, shape.rounds - tenth, shape.rounds]);
  if (!a || !b || !c || !d) throw new Error('A round was not sampled.');
  const measures = {
    ms: [b.reached - a.left, d.reached - c.left],
    'history bytes': [b.bytes - a.bytes, d.bytes - c.bytes],
  };
  const ratios = Object.entries(measures).map(([unit, totals]) => {
    const [early = 0, late = 0] = totals.map((total) => total / (tenth * shape.batch));
    console.log(
      `  ${unit} a step: ${early.toFixed(1)} early, ${late.toFixed(1)} late, ratio ${(late / early).toFixed(2)}`,
    );
    return late / early;
  });
  return ratios.every((ratio) => ratio <= ALLOWED_RATIO);
}

async function main(): Promise<boolean> {
  const options = Object.fromEntries(Object.keys(flagsSchema.shape).map((name) => [name, text]));
  const parsed = flagsSchema.safeParse(parseArgs({ options }).values);
  if (!parsed.success) throw new Error(z.prettifyError(parsed.error));
  const { steps, batch, turns, 'turn-kb': turnKb, 'result-mb': resultMb, store } = parsed.data;

  Runtime.install({ logger: new DefaultLogger('ERROR') });
  const folder = await mkdtemp(join(tmpdir(), 'holdpoint-bench-'));
  const { environment, stop } = await startStockServer();
  try {
    const config = { store: store ?? join(folder, 'store.db') };
    const temporal = { connection: environment.nativeConnection, namespace: 'default' };
    // Chained steps would leave no history to compare.
    const worker = await createWorker({ ...config, agents: [agent], temporal, timeline: 'every-step' });
    const client = createClient({ ...config, client: environment.client });
    void worker.run();
    try {
      console.log(`${cpus().length} × ${cpus()[0]?.model}, Node ${process.version}, store ${worker.store}`);
      const small = { rounds: 1, batch: 1, turnBytes: 0, resultBytes: 100 };
      const rounds = Math.ceil(steps / batch);
      console.log(`${rounds * batch} steps, ${batch} side by side`);
      const many = await compare(client, environment.client, { ...small, rounds, batch });
      console.log(`A conversation of ${turns} turns of ${turnKb} kB, with a step after each`);
      const long = await compare(client, environment.client, { ...small, rounds: turns, turnBytes: turnKb * 1000 });
      console.log(`A result of ${resultMb} MB`);
      await run(client, environment.client, { ...small, resultBytes: resultMb * 1e6 }, []);
      console.log(many && long ? `Every ratio is within ${ALLOWED_RATIO}.` : `A ratio is over ${ALLOWED_RATIO}.`);
      return many && long;
    } finally {
      await Promise.all([worker.shutdown(), client.close()]);
    }
  } finally {
    await stop();
    await rm(folder, { recursive: true, force: true });
  }
}

main().then(
  (within) => process.exit(within ? 0 : 1),
  (error: unknown) => {
    console.error(error instanceof Error ? error.message : error);
    process.exit(1);
  },
);
