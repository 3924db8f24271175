import { HoldpointError, messageOf } from '../protocol/errors';
import { UnconfirmedCommit, type Driver, type Locks, type Sql } from './driver';

/** By the error's code, which its message follows. */
const REMEDIES: [RegExp, string][] = [
  [/^25006/, 'Wait for the failover to end, or point HOLDPOINT_STORE at the primary'],
  [/^(53100|SQLITE_FULL)/, 'Free some space on its disk'],
  [/^(42501|SQLITE_READONLY)/, 'Give this user the right to read and write it'],
  [/^SQLITE_BUSY/, 'Find the process that keeps it locked'],
  [
    /^(DEPTH_ZERO_SELF_SIGNED|SELF_SIGNED_CERT|UNABLE_TO_(VERIFY_LEAF|GET_ISSUER))/,
    "Here `sslmode=require` checks the certificate, unlike in psql. Add `sslrootcert=FILE` to the URL, with the server's authority, or use `sslmode=no-verify` to encrypt with no check",
  ],
  [
    /^ERR_TLS_CERT_ALTNAME/,
    'Use a host name that the certificate has, or add `uselibpqcompat=true` with `sslmode=verify-ca`',
  ],
  [/^CERT_(HAS_EXPIRED|NOT_YET_VALID)/, "Renew the server's certificate, and check this machine's clock"],
  [/does not support SSL/, 'Turn on TLS at the server, or set `sslmode=disable` in the URL'],
  [/^28000.*(no encryption|SSL off)/, 'Add `sslmode=verify-full` to the URL'],
  [/^28/, 'Check the user and the password in the URL'],
  [/^3D000/, 'Create that database, or correct its name in the URL'],
  [
    /^(MODULE_NOT_FOUND|ERR_DLOPEN_FAILED)|bindings file|module root/,
    'Its driver cannot be loaded. Install it for this version of Node, and keep `better-sqlite3` out of a bundle. A serverless function needs a PostgreSQL URL as its store',
  ],
];

/** A driver's error, in holdpoint's words. */
export function unavailable(problem: string, error: unknown): HoldpointError {
  const unconfirmed = error instanceof UnconfirmedCommit;
  const cause = unconfirmed ? error.cause : error;
  const code = `${String((Object(cause) as { code?: unknown }).code)} ${messageOf(cause)}`;
  const remedy = REMEDIES.find(([codes]) => codes.test(code))?.[1] ?? 'Check that it is up, and HOLDPOINT_STORE';
  const doubt = unconfirmed ? ' The change may have been saved, so look before you repeat it.' : '';
  return new HoldpointError('store-unavailable', `${problem}: ${messageOf(cause)}.${doubt} ${remedy}.`, { cause });
}

/** Runs a transaction. What the database throws becomes `store-unavailable`, and what `work` throws stays as it is. */
export async function guarded<T>(
  driver: Driver,
  location: string,
  locks: Locks | undefined,
  work: (sql: Sql) => Promise<T>,
): Promise<T> {
  const fromDriver = new Set<unknown>();
  const fromWork = new Set<unknown>();
  const noted = (error: unknown): never => {
    fromDriver.add(error);
    throw error;
  };

  async function attempt(sql: Sql): Promise<T> {
    let ended = false;
    function send<Result>(statement: () => Result): Result {
      // When one branch of the work throws, another may go on. By then the connection is another transaction's.
      if (ended) throw new Error('The transaction has ended.');
      try {
        return statement();
      } catch (error) {
        return noted(error);
      }
    }
    const now = sql.now.catch(noted);
    now.catch(() => undefined);
    try {
      return await work({
        now,
        all: async (text, params) => send(() => sql.all<never>(text, params).catch(noted)),
        run: (text, params) => send(() => sql.run(text, params)),
        together: (statements) => sql.together(statements),
        lock: async (name) => send(() => sql.lock(name).catch(noted)),
      });
    } catch (error) {
      if (!fromDriver.has(error)) fromWork.add(error);
      throw error;
    } finally {
      ended = true;
    }
  }

  try {
    return await driver.transaction(locks, attempt);
  } catch (error) {
    throw fromWork.has(error) ? error : unavailable(`The store at ${location} failed`, error);
  }
}
