// Where the servers that a whole jest run shares are. A test that stops or reconfigures a server starts its own.

export const sharedTemporalAddress = () => setting('HOLDPOINT_TEST_TEMPORAL');
export const sharedUiUrl = () => setting('HOLDPOINT_TEST_UI');
export const sharedPostgresUrl = () => setting('HOLDPOINT_TEST_POSTGRES');

function setting(name: string): string {
  const value = process.env[name];
  if (!value)
    throw new Error(`${name} is not set. Jest's global setup sets it, unless HOLDPOINT_TEST_SERVERS omits it.`);
  return value;
}
