import type { FleetSummary } from '../protocol/fleet';
import { literal } from '../protocol/markdown';

const HEADLINES: Record<FleetSummary['state'], string> = {
  draining: '**Draining.** The gate is closed and no step can start. Running steps are finishing.',
  paused: '**Paused.** Every matching task is sealed, and nothing is in flight.',
  releasing: '**Releasing.** Tasks are validating their checkpoints and going on.',
  released: '**Released.**',
};

const text = (value: string) => literal(value, 200);

/** What the Temporal UI shows of a fleet hold, as Markdown. It renders lists well and tables badly. */
export function fleetDetails(summary: FleetSummary | undefined, remarks: (string | undefined)[]): string {
  const notes = remarks.flatMap((remark) => (remark ? `**Note:** ${literal(remark, 1500)}` : []));
  if (!summary) return ['**Starting.**', ...notes].join('\n\n');
  const { name, state, agent, tags = [], by, reason, held, sealed, waiting = 0, refused = 0, movedTo } = summary;
  if (movedTo) return `Workflow ${text(movedTo)} now looks after fleet hold ${text(name)}.`;
  const closed = state === 'draining' || state === 'paused';
  const selector = [...(agent ? [`agent ${text(agent)}`] : []), ...tags.slice(0, 5).map((tag) => `tag ${text(tag)}`)];
  const counted =
    held === 0 ? 'no task matches yet; those that start later are held' : `${sealed} of ${held} tasks sealed`;
  const facts = [
    `Fleet hold ${text(name)} covers ${selector.join(', ') || 'all tasks'}`,
    by && `Paused by ${text(by)}`,
    reason && `Reason: ${text(reason)}`,
    closed && held !== undefined && `When last counted: ${counted}`,
    !closed && waiting + refused > 0 && `When last counted: ${waiting} yet to answer, ${refused} refused`,
    ...(summary.stragglers ?? []).map(({ task, steps }) => `Waiting for ${[task, ...steps].map(text).join(', ')}`),
    ...(summary.refusals ?? []).map(({ task, code }) => `Refused and still paused: ${text(task)} (${text(code)})`),
  ];
  const advice = closed
    ? 'To go on, send the signal `resume`, with no input or `{"by": "you", "rate": 10}`. ' +
      'Cancelling or terminating this workflow leaves the tasks held.'
    : [];
  return [HEADLINES[state], notes, facts.flatMap((fact) => (fact ? `- ${fact}` : [])).join('\n'), advice]
    .flat()
    .join('\n\n');
}
