// Prints the bytes of heap that one cached workflow takes. It needs --expose-gc, and a process to itself.
import { startHoldpoint, startPlain } from './contestants';

const [kind, address = '', store = ''] = process.argv.slice(2);
const COUNT = 300;
// Workflows otherwise run in a thread whose heap this one cannot see.
const options = { debugMode: true, maxCachedWorkflows: 2 * COUNT };

async function contestant() {
  if (kind === 'plain') {
    const { start, stop } = await startPlain(address, options);
    return { stop, park: async () => (await start('idle')).executeUpdate('ping') };
  }
  const { start, stop } = await startHoldpoint(address, store, options);
  return { stop, park: async () => (await start({ tool: 'gated', steps: 1 })).settled() };
}

async function main() {
  const { park, stop } = await contestant();
  async function heapAfter(count: number) {
    for (let parked = 0; parked < count; parked += 10) await Promise.all(Array.from({ length: 10 }, park));
    globalThis.gc?.();
    return process.memoryUsage().heapUsed;
  }
  const warm = await heapAfter(100);
  console.log(((await heapAfter(COUNT)) - warm) / COUNT);
  await stop();
}
void main();
