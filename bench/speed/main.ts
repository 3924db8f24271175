// holdpoint beside plain Temporal and DBOS, in alternating rounds.
// Usage: npm run bench -- [--only throughput,latency,burst,stopping,heap,cost,growth,function] [--rounds 5] [--steps 50]
//   [--rest MS] [--length 10000] [--loop effect|cheap]
import { execFile } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { cpus, loadavg } from 'node:os';
import { join } from 'node:path';
import { parseArgs, promisify } from 'node:util';
import { z } from 'zod';
import { startPostgres } from '../../test/support/postgres';
import { startStockServer } from '../server';
import { startDbos, startHoldpoint, startPlain } from './contestants';
import { cost } from './cost';
import { longFunction } from './function';
import { growth } from './growth';
import { burst, latency } from './latency';
import { report } from './measure';
import { stopping } from './stopping';
import { throughput } from './throughput';

const ON_ONE_SERVER = ['throughput', 'latency', 'burst', 'stopping', 'heap'] as const;
const PARTS = [...ON_ONE_SERVER, 'cost', 'growth', 'function'] as const;
const text = { type: 'string' } as const;
const { rounds, steps, only, rest, length, loop } = z
  .object({
    rounds: z.coerce.number().int().positive().default(5),
    steps: z.coerce.number().int().positive().default(50),
    only: z
      .string()
      .transform((list) => list.split(','))
      .pipe(z.array(z.enum(PARTS)))
      .default([...PARTS]),
    length: z.coerce.number().int().min(100).default(10_000),
    loop: z.enum(['effect', 'cheap']).default('effect'),
    rest: z.coerce.number().nonnegative().default(0),
  })
  .parse(
    parseArgs({ options: { rounds: text, steps: text, only: text, rest: text, length: text, loop: text } }).values,
  );
const wanted = (part: (typeof PARTS)[number]) => only.includes(part);

async function heap(address: string, store: string) {
  const of = async (kind: string) => {
    const args = ['--expose-gc', '--require', 'tsx/cjs', require.resolve('./heap'), kind, address, store];
    return [Number((await promisify(execFile)(process.execPath, args)).stdout) / 1024];
  };
  report('Heap for a cached task, against an empty workflow', 'kB', await of('holdpoint'), await of('plain'), {
    most: 2,
  });
}

async function besidePlain(folder: string) {
  const server = await startStockServer();
  const plain = await startPlain(server.address);
  const sqlite = await startHoldpoint(server.address, join(folder, 'store.db'));
  if (wanted('throughput')) {
    const database = await startPostgres();
    const [postgres, dbos] = [await startHoldpoint(server.address, database.url), await startDbos(database.url)];
    await throughput({ plain, sqlite, postgres, dbos }, rounds, steps);
    for (const part of [postgres, dbos, database]) await part.stop();
  }
  if (wanted('latency')) await latency(plain, sqlite, rest);
  if (wanted('burst')) await burst(sqlite, rounds);
  if (wanted('stopping')) await stopping(plain, sqlite);
  if (wanted('heap')) await heap(server.address, join(folder, 'heap.db'));
  for (const part of [plain, sqlite, server]) await part.stop();
}

async function main() {
  // On the checkout's disk: a temporary folder may be in memory, where a durable commit costs nothing.
  mkdirSync('.cache', { recursive: true });
  const folder = mkdtempSync(join('.cache', 'bench-'));
  console.log(
    `${cpus().length} cores (${cpus()[0]?.model}), Node ${process.version}. Medians, with the 10th to 90th percentile.\n`,
  );
  if (ON_ONE_SERVER.some(wanted)) await besidePlain(folder);
  if (wanted('cost')) await cost(join(folder, 'cost.db'));
  if (wanted('growth')) await growth(folder);
  if (wanted('function')) await longFunction(join(folder, 'function.db'), { rounds, length, loop });
  console.log(
    `\nIt took ${Math.round(process.uptime())} s. The load over the last five minutes was ${loadavg()[1]?.toFixed(1)}.`,
  );
  rmSync(folder, { recursive: true });
}
void main();
