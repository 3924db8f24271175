import type { Selector } from '../../protocol/selector';
import type { Duration } from '../../protocol/time';
import type { DamagedTask } from '../../store/tasks';
import type { FleetReport } from './report';
import type { FleetHold, FleetStatus } from './status';

interface FleetOptions {
  by?: string;
  reason?: string;
  /** With `false`, returns as soon as the command is safely stored. */
  wait?: boolean;
  /** How long to wait. The command stands after it. */
  timeout?: Duration;
  /** Called with each status that is read while waiting. */
  onProgress?: (status: FleetStatus) => void;
}

/** A task must have the agent, the scope and all of the tags. With none, every task is held. */
export interface FleetPauseOptions extends Selector, FleetOptions {
  /** Steps still running after this long are aborted. */
  deadline?: Duration;
}

export interface FleetResumeOptions extends FleetOptions {
  /** Tasks a second, oldest first. All at once, unless set. */
  rate?: number;
}

/** A gate that has just closed. It has no counts, which take longer the more tasks there are. */
export interface FleetGate extends FleetHold {
  /** Whether any task matches yet, or may. */
  matches: boolean;
}

export interface FleetMatch {
  task: string;
  agent: string;
  status: 'running' | 'draining' | 'paused';
  /** The steps in flight. */
  running: string[];
}

export interface FleetClient {
  /**
   * Closes the gate to every matching task, those started later included, and returns when all are sealed and nothing
   * is in flight. If its error has `tookEffect: 'yes'`, the gate is closed all the same. Safe to repeat.
   */
  pause(name: string, options?: FleetPauseOptions & { wait?: true }): Promise<FleetStatus>;
  pause(name: string, options: FleetPauseOptions & { wait: false }): Promise<FleetGate>;
  pause(name: string, options: FleetPauseOptions): Promise<FleetStatus | FleetGate>;
  /** The tasks that such a pause would hold now, oldest first. Changes nothing. `onDamaged` is as in `list`. */
  preview(name: string, selector?: Selector & { onDamaged?: (task: DamagedTask) => void }): Promise<FleetMatch[]>;
  /**
   * Lifts the hold, and returns when every task has answered. Those that could not go on are in `refused` and
   * `stragglers`, and a repeat tries them again. A workflow does the work, so the caller may die.
   */
  resume(name: string, options?: FleetResumeOptions): Promise<FleetStatus>;
  /** Of the latest hold with this name. */
  status(name: string): Promise<FleetStatus>;
  /** The holds that still hold anything, and the latest `released` of the others. Newest first. */
  list(options?: { released?: number }): Promise<FleetStatus[]>;
  /** On the latest hold with this name, computed from the records as they now stand. */
  report(name: string): Promise<FleetReport>;
  /** A report as a Markdown page. */
  markdown(report: FleetReport): string;
}
