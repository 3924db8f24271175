import { startDevServer } from '../src/dev-server';

/** A dev server with Temporal's own settings. */
export const startStockServer = () => startDevServer({ pollRate: 20 });
