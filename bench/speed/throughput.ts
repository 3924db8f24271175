import { STYLES, type Style } from './agents';
import type { Holdpoint, Plain } from './contestants';
import { inTurns, report, timed } from './measure';

const TASKS = 20;

interface Field {
  plain: Plain;
  sqlite: Holdpoint;
  postgres: Holdpoint;
  dbos: { run(steps: number): Promise<unknown> };
}

/** Every contestant runs in each round, so that all the ratios come from the same minutes. */
export async function throughput({ plain, sqlite, postgres, dbos }: Field, rounds: number, steps: number) {
  const rate = (task: () => Promise<unknown>) => async () =>
    (TASKS * steps * 1000) / (await timed(() => Promise.all(Array.from({ length: TASKS }, task))));
  const ours = ({ start }: Holdpoint, style: Style) =>
    rate(async () => {
      if ((await (await start({ steps }, style)).result()) !== steps) throw new Error('A task left steps out.');
    });
  const samples = await inTurns(rounds, {
    plain: rate(async () => (await plain.start('plainSteps', steps)).result()),
    dbos: rate(() => dbos.run(steps)),
    'sqlite plan': ours(sqlite, 'plan'),
    'sqlite run': ours(sqlite, 'run'),
    'postgres plan': ours(postgres, 'plan'),
    'postgres run': ours(postgres, 'run'),
  });
  for (const style of STYLES) {
    const [onSqlite, onPostgres] = [samples[`sqlite ${style}`], samples[`postgres ${style}`]];
    report(`Quick effects on SQLite (${style})`, 'a second', onSqlite, samples.plain, { least: 4 });
    report(`Quick effects on PostgreSQL (${style})`, 'a second', onPostgres, samples.plain, { least: 2.5 });
    report(`The same against DBOS (${style})`, 'a second', onPostgres, samples.dbos, { least: 0.3 }, [
      'holdpoint',
      'DBOS',
    ]);
  }
}
