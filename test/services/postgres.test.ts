import { Client } from 'pg';
import { freshDatabase, startPostgres } from '../support/postgres';

async function query(url: string, sql: string) {
  const client = new Client(url);
  await client.connect();
  try {
    return (await client.query(sql)).rows;
  } finally {
    await client.end();
  }
}

test('fresh databases share nothing', async () => {
  const [one, other] = await Promise.all([freshDatabase(), freshDatabase()]);
  await query(one, 'CREATE TABLE kept (n int)');
  await expect(query(other, 'TABLE kept')).rejects.toThrow('does not exist');
});

test('a commit outlives a crash, and the server comes back at the same URL', async () => {
  const server = await startPostgres();
  try {
    await query(server.url, 'CREATE TABLE kept AS SELECT 7 AS n');
    await server.interrupt({ crash: true });
    await expect(query(server.url, 'TABLE kept')).rejects.toMatchObject({ code: 'ECONNREFUSED' });
    await server.restart();
    expect(await query(server.url, 'TABLE kept')).toEqual([{ n: 7 }]);
  } finally {
    await server.stop();
  }
});
