import type { PayloadCodec } from '@temporalio/common';
import { HoldpointError } from '../protocol/errors';
import { STATUSES } from '../protocol/status';
import type { Param } from './driver';
import { decode, encode, ignoreDamage } from './encoding';
import type { Db, Tables } from './store';
import type { Row } from './table';
import { TRIPWIRE } from './workers';

// Whether a process has the codec that the store's rows were written with. One row that it cannot read proves nothing,
// since that row may be damaged. One encoded row that it can read proves that it has.

const PROBE = { probe: 'holdpoint' };
const SAMPLE = 10;
const REMEDY = "Give every worker and client the same codecs, as the configuration module's `codecs` does.";

interface Seen {
  encoded: boolean;
  readable: boolean;
}

function look(db: Db, table: keyof Tables, rows: Row<unknown, Record<string, Param>>[]): Promise<Seen[]> {
  return Promise.all(
    rows.map(async ({ key, damage }) => ({ encoded: await db.isEncoded(table, key), readable: !damage })),
  );
}

async function newestTasks(db: Db): Promise<Seen[]> {
  const order = { by: 'created', descending: true, limit: SAMPLE } as const;
  return look(db, 'tasks', (await Promise.all(STATUSES.map((status) => db.tasks.scan({ status }, order)))).flat());
}

async function refuseUnlessProven(db: Db, suspects: Seen[]): Promise<void> {
  const proves = (rows: Seen[]) => rows.some(({ encoded, readable }) => encoded && readable);
  if (!suspects.some(({ encoded }) => encoded) || proves(suspects)) return;
  if (proves(await look(db, 'workers', await db.workers.scan()))) return;
  if (proves(await newestTasks(db))) return;
  if (proves(await look(db, 'audit', await db.audit.scan({}, { limit: SAMPLE })))) return;
  throw new HoldpointError(
    'store-damaged',
    `The store's records cannot be read: they went through a codec, or a key, that this process lacks. ${REMEDY}`,
  );
}

/** With the wrong codec a worker would get in the others' way, and with none it would write in the clear. */
export async function checkWorkerCodec(db: Db): Promise<void> {
  await refuseUnlessProven(db, await newestTasks(db));
}

/** Refuses a client that lacks the workers' codec, and so would send and store in the clear. */
export async function checkClientReads(db: Db): Promise<void> {
  const workers = (await db.workers.scan()).filter(({ key }) => key.id !== TRIPWIRE);
  if (workers.some(({ doc }) => doc && doc.until > db.now)) return;
  await refuseUnlessProven(db, workers.length > 0 ? await look(db, 'workers', workers) : await newestTasks(db));
}

/** For a client that has a codec. One budget or fleet hold that the workers cannot read would stop all their tasks. */
export async function checkWorkersDecode(db: Db): Promise<void> {
  const live = (await db.workers.scan()).filter(({ doc }) => doc && doc.until > db.now);
  if (live.length === 0 || (await look(db, 'workers', live)).some(({ encoded }) => encoded)) return;
  throw new HoldpointError(
    'invalid-definition',
    `This client has a codec and the store's workers have none, so they could not read what it writes. ${REMEDY}`,
  );
}

/** Refuses `codecs` that Temporal's own options overrule. Two instances of one codec are told by trying them. */
export async function checkSameCodecs(
  used: readonly PayloadCodec[],
  given: readonly PayloadCodec[] = [],
  owner: string,
) {
  if (given.every((codec) => used.includes(codec))) return;
  const sample = await encode(PROBE, given);
  const read = used.length > 0 && (await decode(sample, used).catch(ignoreDamage));
  if (JSON.stringify(read) === JSON.stringify(PROBE)) return;
  throw new HoldpointError(
    'invalid-definition',
    `The Temporal ${owner} does not have the codecs given as \`codecs\`, and the store must use the same as Temporal. ` +
      'Put them in its `dataConverter`, and check that no plugin replaces them.',
  );
}
