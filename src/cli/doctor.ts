import type { Payload, PayloadCodec } from '@temporalio/common';
import { GRPC, grpcStatus, type Link } from '../client/link';
import { sampleStores } from '../client/sample';
import { findConfig } from '../load/config';
import { temporalSettings } from '../client/settings';
import { HoldpointError, messageOf } from '../protocol/errors';
import { count, nameSome, shellWord, table } from '../present/text';
import { iso } from '../protocol/time';
import { checkWorkersDecode } from '../store/codec-check';
import type { Store } from '../store/store';
import { liveWorkers } from '../store/workers';
import { findDamage, findLedgerDamage } from './doctor-records';
import { EXIT } from './exit';
import { cloudCommand, missingAttributes } from './search-attributes';
import type { Session } from './session';

interface Finding {
  state: 'ok' | 'warning' | 'failed' | 'skipped';
  detail: string;
  fix?: string;
}

type Checks = Record<string, Finding>;

const TASKS_SAMPLED = 20;
const NAMED = 20;
const RESTORE =
  'If the codec had another key when they were written, let it decode with that too. Otherwise restore those rows from a backup.';
const NEEDS_SERVER: Finding = { state: 'skipped', detail: 'This needs the server.' };

/** holdpoint's own errors end with their remedy. */
function failure(error: unknown): Finding {
  const [, detail, fix] = (error instanceof HoldpointError && /^(.*\.) ([A-Z].*)$/s.exec(error.message)) || [];
  return { state: 'failed', detail: detail ?? messageOf(error), fix };
}

async function checkServer(link: Link): Promise<Finding> {
  const { namespace } = link;
  const { address = 'localhost:7233' } = temporalSettings().connectionOptions;
  const { serverVersion } = await link.ask(({ workflowService }) => workflowService.getSystemInfo({}));
  try {
    await link.ask(({ workflowService }) => workflowService.describeNamespace({ namespace }));
  } catch (error) {
    const create = `temporal operator namespace create --namespace ${shellWord(namespace)}`;
    const fix =
      grpcStatus(error) === GRPC.notFound
        ? `Set TEMPORAL_NAMESPACE, or run \`${create}\`.`
        : 'Check TEMPORAL_NAMESPACE, and that TEMPORAL_API_KEY or the TLS certificate has access to it.';
    return {
      state: 'failed',
      detail: `${address} answers, but namespace ${namespace} cannot be used: ${messageOf(error)}`,
      fix,
    };
  }
  return { state: 'ok', detail: `Temporal ${serverVersion} at ${address}, namespace ${namespace}.` };
}

/** One of the queue's latest running tasks that belongs to another store or codec, if there is one. */
async function strayTask(link: Link, { id }: Store): Promise<string | undefined> {
  const sample = await sampleStores(link, TASKS_SAMPLED, link.taskQueue);
  return sample.find(({ store }) => store !== id)?.task;
}

async function checkStore(link: Link, hasCodec: boolean, serverUp: boolean): Promise<Finding> {
  const store = await link.store();
  if (hasCodec) await store.read(checkWorkersDecode);
  const stray = serverUp ? await strayTask(link, store) : undefined;
  if (stray === undefined) return { state: 'ok', detail: store.location };
  return {
    state: 'failed',
    detail: `Task ${stray} uses another store than ${store.location}.`,
    fix: 'Give every worker and command the same store, by HOLDPOINT_STORE or the configuration module.',
  };
}

async function checkWorkers(session: Session, link: Link): Promise<Finding> {
  const queue = `task queue ${link.taskQueue}`;
  const start = `\`${session.commandLine('worker', 'MODULE')}\``;
  if (!(await link.hasPollers())) {
    return {
      state: 'failed',
      detail: `No worker polls ${queue}.`,
      fix: `Run ${start}, or check HOLDPOINT_TASK_QUEUE.`,
    };
  }
  const workers = await link
    .store()
    .then((store) => store.read((db) => liveWorkers(db, link.taskQueue)))
    .catch(() => undefined);
  if (!workers) {
    return {
      state: 'warning',
      detail: `A worker has polled ${queue} lately. Only the store can say if it still runs.`,
      fix: 'Mend the store first.',
    };
  }
  if (workers.length === 0) {
    const detail = `The workers of ${queue} have stopped in the last few minutes, use another store, or cannot write to this one.`;
    return {
      state: 'failed',
      detail,
      fix: `Run ${start}, set HOLDPOINT_STORE to the store that they use, or read their logs.`,
    };
  }
  const served = new Set(
    workers.flatMap(({ agents }) => agents.map(({ name, version }) => `${name} (version ${version})`)),
  );
  return { state: 'ok', detail: `${count(workers.length, 'worker')} on ${queue}, serving ${[...served].join(', ')}.` };
}

async function checkAttributes(session: Session, link: Link): Promise<Finding> {
  const missing = await missingAttributes(link);
  if (missing.length === 0) return { state: 'ok', detail: 'All are registered.' };
  const names = missing.map(({ name }) => name).join(', ');
  return {
    state: 'warning',
    detail: `Missing: ${names}. Tasks run, but Temporal's UI cannot filter by them.`,
    fix: `Run \`${session.commandLine('setup')}\`, or on Temporal Cloud \`${cloudCommand(link.namespace, missing)}\`.`,
  };
}

async function checkCodec(codecs: PayloadCodec[]): Promise<Finding | undefined> {
  const data = Buffer.from('"holdpoint"');
  try {
    let payloads: Payload[] = [{ metadata: { encoding: Buffer.from('json/plain') }, data }];
    for (const codec of codecs) payloads = await codec.encode(payloads);
    for (const codec of codecs.toReversed()) payloads = await codec.decode(payloads);
    if (data.equals(payloads[0]?.data ?? Buffer.alloc(0))) return undefined;
    return { state: 'failed', detail: 'The codec does not decode what it encodes.', fix: 'Mend the codec.' };
  } catch (error) {
    const fix = 'Check the service or the key that it needs. Tasks go on by themselves once it works.';
    return { state: 'failed', detail: `The codec is down: ${messageOf(error)}`, fix };
  }
}

/** Passing faults, which the workers report for as long as they last. */
async function checkTroubles(session: Session, store: Store): Promise<Finding | undefined> {
  const workers = await store.read((db) => liveWorkers(db));
  const troubles = workers.flatMap((worker) => worker.troubles ?? []).sort((a, b) => a.since - b.since);
  if (!troubles[0]) return undefined;
  const byProblem = new Map<string, { since: number; tasks: Set<string> }>();
  for (const { task, since, problem } of troubles) {
    const same = byProblem.get(problem) ?? { since, tasks: new Set() };
    same.tasks.add(task);
    byProblem.set(problem, same);
  }
  const lines = [...byProblem].map(
    ([problem, { since, tasks }]) => `${nameSome([...tasks], NAMED)}, since ${iso(since)}: ${problem}`,
  );
  return {
    state: 'failed',
    detail: `Workers keep trying for ${lines.slice(0, NAMED).join(' Also for ')}`,
    fix: `Remove the cause, and they go on by themselves. \`${session.commandFor('status', troubles[0].task)}\` says more.`,
  };
}

async function checkConnections(store: Store, taskQueue: string): Promise<Finding | undefined> {
  const all = (await store.read((db) => liveWorkers(db, taskQueue))).flatMap(({ connections = [] }) => connections);
  const down = all.flatMap(({ name, problem }) => (problem ? `${name}: ${problem}` : []));
  if (all.length === 0) return undefined;
  if (down.length === 0)
    return { state: 'ok', detail: `Connected to ${nameSome([...new Set(all.map(({ name }) => name))], NAMED)}.` };
  const fix = "Mend the server, or read the worker's standard error. The worker connects again by itself.";
  return { state: 'failed', detail: nameSome([...new Set(down)], NAMED), fix };
}

/** Lasting damage, which waits for a person. */
async function checkRecords(session: Session, store: Store): Promise<Checks> {
  const { unreadable, refused } = await findDamage(store);
  const [first] = refused.keys();
  const checks: Checks = {};
  if (unreadable.length > 0) {
    checks.records = {
      state: 'failed',
      detail: `${count(unreadable.length, 'record')} cannot be read: ${nameSome(unreadable, NAMED)}.`,
      fix: RESTORE,
    };
  }
  const { damaged, keys } = await findLedgerDamage(store, NAMED);
  if (damaged > 0) {
    const more = damaged > keys.length ? ` and ${damaged - keys.length} more` : '';
    checks.ledger = {
      state: 'failed',
      detail: `${count(damaged, 'row')} of table effects cannot be read: ${keys.join(', ')}${more}.`,
      fix: `${RESTORE} Do not delete them: an effect with no row can run again.`,
    };
  }
  if (first !== undefined) {
    const tasks = [...refused].map(([task, code]) => `${task} (${code})`);
    checks.checkpoints = {
      state: 'failed',
      detail: `${count(tasks.length, 'task')} failed validation and cannot resume: ${nameSome(tasks, NAMED)}.`,
      fix: `\`${session.commandFor('status', first)}\` gives the cause and the remedy.`,
    };
  }
  return checks;
}

/** These checks are listed only when they find something. */
async function findFaults(session: Session, link: Link, codecs: PayloadCodec[]): Promise<Checks> {
  const codec = await checkCodec(codecs);
  // With the codec down, nothing can be told about a record.
  if (codec) return { codec };
  const store = await link.store().catch(() => undefined);
  if (!store) return {};
  const retries = await checkTroubles(session, store).catch(failure);
  const records = await checkRecords(session, store).catch((error: unknown) => ({ records: failure(error) }));
  const servers = await checkConnections(store, link.taskQueue).catch(failure);
  return { ...(retries && { retries }), ...(servers && { 'MCP servers': servers }), ...records };
}

export async function doctor(session: Session): Promise<void> {
  const link = await session.link();
  const server = await checkServer(link).catch(failure);
  const { codecs } = link;
  const up = server.state === 'ok';
  const findings = {
    configuration: { state: 'ok', detail: findConfig(session.options.config) ?? 'No module: the defaults apply.' },
    server,
    store: await checkStore(link, codecs.length > 0, up).catch(failure),
    workers: up ? await checkWorkers(session, link).catch(failure) : NEEDS_SERVER,
    'search attributes': up ? await checkAttributes(session, link).catch(failure) : NEEDS_SERVER,
    ...(await findFaults(session, link, codecs)),
  } satisfies Checks;

  const checks = Object.entries<Finding>(findings).map(([name, finding]) => ({ name, ...finding }));
  const ok = checks.every(({ state }) => state !== 'failed');
  const rows = checks.flatMap(({ name, state, detail, fix }) => [
    [state, name, detail],
    ...(fix ? [['', '', `Fix: ${fix}`]] : []),
  ]);
  session.print({ ok, checks }, table(rows));
  if (!ok) process.exitCode = EXIT.failed;
}
