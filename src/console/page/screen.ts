import type { Session } from '../session';

/** What a route shows. */
export interface Screen {
  title: string;
  element: HTMLElement;
  /** Reads the screen's view, and shows what has changed. */
  load(): Promise<void>;
  /** The task, or with no id the inbox, at whose changes it is loaded again. Without this it is polled. */
  watches?: { id?: string };
  /** Called when it is first on the page. */
  shown?(): void;
  /** Stops whatever else it reads. */
  close?(): void;
}

export interface Context {
  session: Session;
  /** Loads the screen again now. */
  refresh: () => void;
}

/** Runs `work` again and again, one at a time, while the tab is visible. Slow work is repeated less often. */
export function poll(work: () => Promise<void>, pace: number | (() => number)): { now: () => void; stop: () => void } {
  let timer: number | undefined;
  let [running, again, stopped] = [false, false, false];

  async function run() {
    clearTimeout(timer);
    again = running;
    if (running || stopped) return;
    running = true;
    const started = performance.now();
    await work();
    running = false;
    const every = typeof pace === 'number' ? pace : pace();
    const rest = Math.min(Math.max(every, 5 * (performance.now() - started)), 5 * every);
    timer = window.setTimeout(again ? now : ifVisible, again ? 0 : rest);
  }
  const now = () => void run();
  const ifVisible = () => document.hidden || now();

  document.addEventListener('visibilitychange', ifVisible);
  now();
  return {
    now,
    stop() {
      stopped = true;
      document.removeEventListener('visibilitychange', ifVisible);
    },
  };
}
