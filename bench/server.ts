import { startDevServer, type DevServerOptions } from '../src/dev-server';
import { freePort, LOOPBACK } from '../src/dev-server/ports';

/** A dev server with Temporal's own settings. */
export const startStockServer = (options?: DevServerOptions) => startDevServer({ pollRate: 20, ...options });

/** The same, with a way to read what it has counted. */
export async function startMeteredServer(options?: DevServerOptions) {
  const metricsPort = await freePort();
  const server = await startStockServer({ ...options, metricsPort });
  /** The front end's counter of this name, by the value of one label. */
  async function counts(metric: string, label: string): Promise<Map<string, number>> {
    const text = await (await fetch(`http://${LOOPBACK}:${metricsPort}/metrics`)).text();
    const found = new Map<string, number>();
    for (const line of text.split('\n')) {
      if (!line.startsWith(`${metric}{`) || !line.includes('service_name="frontend"')) continue;
      const name = new RegExp(`\\b${label}="([^"]*)"`).exec(line)?.[1] ?? '';
      found.set(name, (found.get(name) ?? 0) + Number(line.split(' ').at(-1)));
    }
    return found;
  }
  return { ...server, counts };
}
