import { DefaultLogger, Runtime } from '@temporalio/worker';

export type OnEnd = (cleanUp: () => unknown) => void;

/** Runs an example, and then what it has asked `onEnd` for, last first, however it ended. */
export function runStory(story: (onEnd: OnEnd) => Promise<void>): void {
  Runtime.install({
    logger: new DefaultLogger('ERROR'),
    telemetryOptions: { logging: { filter: { core: 'ERROR', other: 'ERROR' } } },
  });
  const cleanUps: (() => unknown)[] = [];
  void story((cleanUp) => cleanUps.unshift(cleanUp)).finally(async () => {
    for (const cleanUp of cleanUps) await cleanUp();
  });
}

/** Waits for something that only an outside service can show. */
export async function waitUntil(check: () => boolean | Promise<boolean>): Promise<void> {
  while (!(await check())) await new Promise((resolve) => setTimeout(resolve, 50));
}
