import { termsOf } from '../protocol/selector';
import type { DamagedTask, FleetGate, FleetHold, FleetMatch, FleetStatus, Straggler } from '../client';
import { count, indent, line, nameSome, safe, table } from '../present/text';

const NO_MATCH = 'No task matches yet. Those that start later';

const NEEDS: Record<Exclude<Straggler['needs'], 'steps'>, (straggler: Straggler) => string> = {
  turn: () => 'waiting for its turn on a worker',
  worker: ({ taskQueue }) => `no worker serves task queue ${taskQueue}`,
  restore: () => 'its workflow was closed from outside: restore it',
};

const coverage = ({ selector }: FleetHold) => termsOf(selector).join(', ') || 'all tasks';

function stragglerLines(stragglers: Straggler[], most: number): string[] {
  const since = ({ running }: Straggler) => (running[0] ? Date.parse(running[0].since) : Number.MAX_SAFE_INTEGER);
  const rows = stragglers
    .toSorted((a, b) => since(a) - since(b))
    .slice(0, most)
    .map((straggler) => {
      const calls = straggler.running.map(({ step, tool, since }) => {
        const age = Math.max(Math.round((Date.now() - Date.parse(since)) / 1000), 0);
        return `${step === undefined ? 'planning' : `running ${step} (${tool})`} for ${age} s`;
      });
      const need = straggler.needs === 'steps' ? [] : NEEDS[straggler.needs](straggler);
      return [straggler.task, calls.concat(need).join('; ')];
    });
  const more = stragglers.length > most ? [`  and ${stragglers.length - most} more`] : [];
  return rows.length > 0 ? [indent(table(rows)), ...more] : [];
}

function tallyOf({ release, tasks, sealed, resumed, refused, inFlight }: FleetStatus): string {
  return release
    ? `${resumed} of ${count(tasks, 'task')} resumed, ${refused.length} refused`
    : `${sealed} of ${count(tasks, 'task')} sealed, ${count(inFlight, 'step')} in flight`;
}

export function progressOf(status: FleetStatus): string {
  // In a release, a task that only awaits its turn is no news.
  const named = status.stragglers.filter(({ needs }) => !status.release || needs !== 'turn');
  return [
    `${status.release ? 'Releasing' : 'The gate is closed'}: ${tallyOf(status)}.`,
    ...stragglerLines(named, 5),
  ].join('\n');
}

export function damageLines(damaged: Pick<DamagedTask, 'problem'>[] = [], most = 20): string[] {
  const more = damaged.length > most ? [`Warning: ${damaged.length - most} more cannot be read.`] : [];
  return [...damaged.slice(0, most).map(({ problem }) => safe`Warning: ${problem}`), ...more];
}

export function warningsOf(hold: FleetStatus | FleetGate): string[] {
  const damaged = 'damaged' in hold ? damageLines(hold.damaged) : [];
  if (damaged.length > 0 && !hold.release)
    damaged.push('A damaged task starts nothing, but a step of it may still be running.');
  return [...damaged, ...pauseWarnings(hold)];
}

function pauseWarnings(hold: FleetStatus | FleetGate): string[] {
  if (hold.release) return [];
  if ('matches' in hold ? !hold.matches : hold.tasks === 0 && !hold.damaged) return [`${NO_MATCH} will be held.`];
  const inDoubt = 'inDoubt' in hold ? hold.inDoubt : [];
  if (inDoubt.length === 0) return [];
  return [
    safe`Warning: ${count(inDoubt.length, 'task')} with an effect in doubt, whose request may yet land: ${nameSome(inDoubt)}.`,
  ];
}

export function describeGate(gate: FleetGate): string {
  const closed = safe`The gate of fleet hold ${gate.name} is closed to ${coverage(gate)}. Steps in flight may still be running.`;
  return [closed, ...warningsOf(gate)].join('\n');
}

export function describeFleet(status: FleetStatus): string {
  const { name, state, by, reason, closedAt, release, abortAt } = status;
  const command = (at: string, who?: string, why?: string) =>
    line(`${at}${who ? ` by ${who}` : ''}${why ? `: ${why}` : ''}`);
  return [
    safe`Fleet hold ${name} is ${state}: ${tallyOf(status)}.`,
    ...stragglerLines(status.stragglers, 50),
    ...status.refused.map(({ task, message }) => safe`  ${task}  ${message}`),
    safe`It covers ${coverage(status)}.`,
    `The gate closed at ${command(closedAt, by, reason)}`,
    ...(abortAt && state === 'draining' ? [`Steps still running at ${abortAt} are aborted.`] : []),
    ...(release ? [`It was resumed at ${command(release.at, release.by, release.reason)}`] : []),
    ...warningsOf(status),
  ].join('\n');
}

export function listFleets(holds: FleetStatus[]): string {
  if (holds.length === 0) return 'No fleet hold is in force.';
  const rows = holds.map((hold) => [hold.name, hold.state, coverage(hold), tallyOf(hold), hold.closedAt, hold.by]);
  const warnings = new Set(holds.flatMap(({ damaged }) => damageLines(damaged)));
  return [table([['NAME', 'STATE', 'COVERS', 'TASKS', 'SINCE', 'BY'], ...rows]), ...warnings].join('\n');
}

export function listMatches(matches: FleetMatch[]): string {
  if (matches.length === 0) return `${NO_MATCH} would be held. Nothing was changed.`;
  const rows = matches.map(({ task, agent, status, running }) => [task, agent, status, running.join(', ')]);
  const total = `${count(matches.length, 'task')} would be held. Nothing was changed.`;
  return `${table([['TASK', 'AGENT', 'STATUS', 'RUNNING'], ...rows])}\n${total}`;
}
