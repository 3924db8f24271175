import type { FleetSummary } from '../protocol/fleet';
import { termsOf } from '../protocol/selector';
import { codeSpan } from '../present/markdown';

const HEADLINES: Record<FleetSummary['state'], string> = {
  draining: '**Draining.** The gate is closed and no step can start. Running steps are finishing.',
  paused: '**Paused.** Every matching task is sealed, and nothing is in flight.',
  releasing: '**Releasing.** Tasks are validating their checkpoints and going on.',
  released: '**Released.**',
};

/** What the Temporal UI shows of a fleet hold, as Markdown. It renders lists well and tables badly. */
export function fleetDetails(summary: FleetSummary | undefined, remarks: (string | undefined)[]): string {
  const notes = remarks.flatMap((remark) => (remark ? `**Note:** ${codeSpan(remark, 1500)}` : []));
  if (!summary) return ['**Starting.**', ...notes].join('\n\n');
  const { name, state, agent, scope, tags = [], by, reason, held, sealed, waiting = 0, refused = 0, movedTo } = summary;
  if (movedTo) return `Workflow ${codeSpan(movedTo)} now looks after fleet hold ${codeSpan(name)}.`;
  const closed = state === 'draining' || state === 'paused';
  const selector = termsOf({ agent, scope, tags: tags.slice(0, 5) }, (name) => codeSpan(name));
  const counted =
    held === 0 ? 'no task matches yet; those that start later are held' : `${sealed} of ${held} tasks sealed`;
  const facts = [
    `Fleet hold ${codeSpan(name)} covers ${selector.join(', ') || 'all tasks'}`,
    by && `Paused by ${codeSpan(by)}`,
    reason && `Reason: ${codeSpan(reason)}`,
    closed && held !== undefined && `When last counted: ${counted}`,
    !closed && waiting + refused > 0 && `When last counted: ${waiting} yet to answer, ${refused} refused`,
    ...(summary.stragglers ?? []).map(
      ({ task, steps }) => `Waiting for ${[task, ...steps].map((part) => codeSpan(part)).join(', ')}`,
    ),
    ...(summary.refusals ?? []).map(
      ({ task, code }) => `Refused and still paused: ${codeSpan(task)} (${codeSpan(code)})`,
    ),
    ...(summary.damaged ?? []).map((task) => `Cannot be read from the store, and runs nothing: ${codeSpan(task)}`),
  ];
  const advice = closed
    ? 'To go on, send the signal `resume`, with no input or `{"by": "you", "rate": 10}`. ' +
      'Cancelling or terminating this workflow leaves the tasks held.'
    : [];
  return [HEADLINES[state], notes, facts.flatMap((fact) => (fact ? `- ${fact}` : [])).join('\n'), advice]
    .flat()
    .join('\n\n');
}
