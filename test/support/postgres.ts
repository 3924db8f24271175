import { randomUUID } from 'node:crypto';
import { Client } from 'pg';
import { sharedPostgresUrl } from './shared-servers';

export { startPostgres, type Postgres } from '../../examples/services/postgres';

/** The URL of a new, empty database, by default on the server that the whole test run shares. */
export async function freshDatabase(serverUrl = sharedPostgresUrl()): Promise<string> {
  const name = `test_${randomUUID().replaceAll('-', '')}`;
  const client = new Client(serverUrl);
  await client.connect();
  try {
    await client.query(`CREATE DATABASE ${name} TEMPLATE template0`);
  } finally {
    await client.end();
  }
  return new URL(`/${name}`, serverUrl).href;
}
