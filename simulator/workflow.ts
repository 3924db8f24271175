import { TaskWorkflow } from '../src/testing/memory/task-workflow';
import { type Happening, type State } from '../src/workflows/machine';

/** A task's workflow, with as much of a history as a reset needs. */
export class RewindableWorkflow extends TaskWorkflow {
  /** Each event of this run, with the state that it left. */
  readonly history: { happening: Happening; state: State }[] = [];

  override happen(happening: Happening): void {
    const entry = { happening, state: this.state };
    this.history.push(entry);
    super.happen(happening);
    entry.state = this.state;
  }

  /**
   * Rewinds to just after event `n`, as `temporal workflow reset` does: a new run, in which the activities that were
   * under way have failed, and the signals since then are delivered again. The store and the world do not rewind.
   */
  reset(n: number): void {
    const later = this.history.splice(n + 1);
    const point = this.history.at(-1);
    if (!point) throw new RangeError(`There is no event ${n} to go back to.`);
    this.endRun();
    this.closure = undefined;
    this.state = point.state;
    this.run = this.server.newId('run');
    const { awaited, timers } = point.state;
    for (const timer of ['control', 'work', 'post', 'wake'] as const)
      this.perform({ type: 'timer', timer, in: timers[timer]?.in });
    for (const { dispatch } of awaited) this.happen({ type: 'reply', dispatch });
    for (const { happening } of later)
      if (happening.type === 'signal' || happening.type === 'wake') this.happen(happening);
  }

  protected override continueAsNew(): void {
    this.history.length = 0;
    super.continueAsNew();
  }
}
