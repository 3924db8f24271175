import { literal } from '../../protocol/markdown';
import { describeSelector } from '../../store/fleets';
import type { FleetCheck, FleetReport } from './report';

const LISTED = 20;

const seconds = (millis: number | undefined, otherwise = '') =>
  millis === undefined ? otherwise : millis < 1000 ? `${millis} ms` : `${(millis / 1000).toFixed(1)} s`;

function command(at: string, { by, reason }: { by?: string; reason?: string }): string {
  return `${at}${by ? ` by ${literal(by)}` : ''}${reason ? `: ${literal(reason)}` : ''}`;
}

function checklist(title: string, { ok, failures }: FleetCheck): string[] {
  const listed = failures.slice(0, LISTED).map(({ task, step, problem }) => {
    return `  - ${literal(task)}${step === undefined ? '' : `, step ${literal(step)}`}: ${literal(problem)}`;
  });
  const more = failures.length > LISTED ? [`  - and ${failures.length - LISTED} more, in the JSON report`] : [];
  return [`- [${ok ? 'x' : ' '}] ${title}`, ...listed, ...more];
}

export function markdownOf(report: FleetReport): string {
  const { release, tasks, times, slowest, checks, state } = report;
  const { checkpointsValidated: checkpoints, effectsRepeated: effects, stepsSkipped: steps } = checks;
  const verdict = report.ok
    ? 'Every check passed.'
    : state === 'released'
      ? '**It needs attention.**'
      : 'It is not over.';
  return [
    `# Fleet hold ${literal(report.name)}`,
    '',
    `The hold is ${state}. ${verdict}`,
    '',
    `- Covers: ${literal(describeSelector(report.selector))}`,
    `- Paused: ${command(report.closedAt, report)}`,
    ...(release ? [`- Resumed: ${command(release.at, release)}`] : []),
    ...(release?.rate ? [`- Rate: ${release.rate} a second`] : []),
    `- Tasks: ${tasks.held} held, ${tasks.resumed} resumed, ${tasks.refused} refused, ` +
      `${tasks.ended} ended meanwhile, ${tasks.waiting} still waiting`,
    `- Time to freeze: ${seconds(times.freeze)}`,
    `- Time to drain: ${seconds(times.drain, 'not every task was sealed')}`,
    `- Time in all: ${seconds(times.total, 'not over')}`,
    '',
    '## Checks',
    '',
    ...checklist(
      `Checkpoints validated: ${checkpoints.checked - checkpoints.failures.length} of ${checkpoints.checked}`,
      checkpoints,
    ),
    ...checklist(`Steps admitted after the gate closed: ${checks.stepsAdmitted.failures.length}`, checks.stepsAdmitted),
    ...checklist(`Effects repeated: ${effects.failures.length} of ${effects.checked}`, effects),
    ...checklist(`Steps skipped: ${steps.failures.length} of ${steps.checked}`, steps),
    ...checklist(`Doubts open: ${checks.doubtsOpen.failures.length}`, checks.doubtsOpen),
    '',
    '## Slowest steps',
    '',
    ...slowest.map(({ task, step, tool, took, drain }, index) => {
      const call = step === undefined ? 'a planning call' : `${literal(step)}${tool ? ` (${literal(tool)})` : ''}`;
      return `${index + 1}. ${literal(task)}, ${call}: ${seconds(took)}, ending ${seconds(drain)} after the gate closed`;
    }),
    ...(slowest.length === 0 ? ['No step ended during the drain.'] : []),
    '',
  ].join('\n');
}
