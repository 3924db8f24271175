import { startDevServer } from '../src/dev-server';

/** A dev server with Temporal's own settings, unless `pollRate` is given. */
export const startStockServer = (pollRate = 20) => startDevServer({ pollRate });
