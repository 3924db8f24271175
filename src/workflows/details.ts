import { isOmitted } from '../protocol/calls';
import type { Hold, HoldOf, PendingStep } from '../protocol/checkpoint';
import { codeSpan, jsonBlock, jsonSpan } from '../protocol/markdown';
import { blocksTask, hasEnded } from '../protocol/status';
import type { State } from './machine';
import type { Mirror } from './mirror';
import { bytesOf } from './payloads';

// The Markdown of a task's Current Details. Every value that an agent or a person chose goes through protocol/markdown.

/** Temporal allows 20,000 bytes. The rest is for the line that says what was left out. */
const ROOM = { all: 19_500, input: 6000 };
const PROSE = 600;
const YOU = 'your name';

type Head = Mirror['head'];
type Paragraphs = (string | false | undefined)[];

const join = (paragraphs: Paragraphs) => paragraphs.filter(Boolean).join('\n\n');
const time = (iso: string) => `${iso.slice(0, 19).replace('T', ' ')} UTC`;
const people = (names: string[]) => codeSpan(names.join(', '), PROSE);
const send = (purpose: string, signal: string, payload: object) =>
  `${purpose}, send the signal **${signal}** with:\n\n${jsonSpan(payload)}`;

function inputOf(hold: Hold, step: PendingStep | undefined): string {
  if (hold.task) return 'Its input is shown in that task.';
  const block = step && !isOmitted(step.input) && jsonBlock(step.input);
  // Part of an input would be worse than none: a reviewer could take it for the whole.
  if (block && bytesOf(block) <= ROOM.input) return block;
  return 'Its input is not shown here. Read it in the **checkpoint** query, or with `holdpoint checkpoint`.';
}

function termsOf({ expiresAt }: HoldOf<'approval'>, { approval }: Partial<PendingStep> = {}): string {
  const { approvers, escalate, count = 1, notStarter } = approval?.policy ?? {};
  const escalated = approval?.escalated && escalate ? escalate.to : [];
  const given = approval?.given.map(({ by }) => by) ?? [];
  const then = !approval ? 'expires' : escalate && !approval.escalated ? 'is escalated' : 'is rejected';
  const terms = [
    approvers && `Who may decide: ${people([...approvers, ...escalated])}`,
    escalated.length > 0 && `It was escalated to ${people(escalated)}`,
    count > 1 && `It needs ${count} different people, and has ${given.length > 0 ? people(given) : 'nobody yet'}`,
    notStarter && 'Whoever started the task may not approve',
    expiresAt && `Unless it is decided by ${time(expiresAt)}, it ${then}`,
  ];
  return terms.flatMap((term) => (term ? [`- ${term}.`] : [])).join('\n');
}

const SIGNED_IN = 'Only someone who is signed in may answer, so a signal would be refused. Use the review page.';

function approval(hold: HoldOf<'approval'>, step: PendingStep | undefined): Paragraphs {
  const { request } = hold;
  const about = [inputOf(hold, step), termsOf(hold, step)];
  if (step?.approval?.policy.authenticated) return [...about, SIGNED_IN];
  return [
    ...about,
    send('To let it run', 'approve', { request, by: YOU }),
    step?.approval?.editable && 'To let it run with another input, add that as `"input"`.',
    send('To turn it down', 'reject', { request, by: YOU, reason: 'why' }),
  ];
}

function doubt(hold: HoldOf<'in-doubt'>, step: PendingStep | undefined): Paragraphs {
  const { request, key, claimedAt, settlesAt } = hold;
  const about = [inputOf(hold, step), `Look at the provider for key ${codeSpan(key)}, sent at ${time(claimedAt)}.`];
  if (step?.approval?.policy.authenticated) return [...about, SIGNED_IN];
  return [
    ...about,
    send('If it happened', 'resolve', { request, by: YOU, applied: true, result: null }),
    'In place of `null`, put the result that the agent should see.',
    send(`If after ${time(settlesAt)} it has not happened`, 'resolve', { request, by: YOU, applied: false }),
  ];
}

function failure(hold: HoldOf<'failure'>, step: PendingStep | undefined): Paragraphs {
  const giveUp = hold.step === undefined ? 'To end the task as failed' : 'To hand the failure to the agent';
  return [
    hold.step !== undefined && inputOf(hold, step),
    `To try again, send ${hold.task ? 'that task ' : ''}the signal **resume**. It needs no input.`,
    !step?.doubt && send(giveUp, 'reject', { request: hold.request, by: YOU, reason: 'why' }),
  ];
}

function budget({ scope, name, limit, max, used, need, until }: HoldOf<'budget'>, task: string): Paragraphs {
  const unit = limit === 'micros' ? 'cents' : limit;
  if (scope === 'fleet') {
    const wait = until ? `, or wait until ${time(until)}` : '';
    const command = `holdpoint budget --shared ${name} --${unit} N`;
    return [`To go on, raise the shared budget with ${codeSpan(command, PROSE)}${wait}.`];
  }
  const raised = Math.max(2 * max, used + need + 1);
  const limits = { [unit]: unit === 'cents' ? Math.ceil(raised / 10_000) : raised };
  const purpose = `To raise the limit${name === task ? '' : `, go to task ${codeSpan(name)} and`}`;
  return [send(purpose, 'budget', { ...limits, by: YOU }), 'The number is the new total, and only a suggestion.'];
}

function operator(hold: HoldOf<'operator'>, { seal }: Head): Paragraphs {
  const other = hold.task ?? hold.from;
  if (other) return [`To go on, lift the holds of task ${codeSpan(other)}.`];
  if (!hold.restored) return ['To go on, send the signal **resume**. It needs no input.'];
  return [seal ? send('To go on', 'resume', { checkpoint: seal, by: YOU }) : 'It can be resumed once it is sealed.'];
}

function titleOf(hold: Hold): string {
  const step =
    'step' in hold && hold.step !== undefined && `step ${codeSpan(hold.step)}, tool ${codeSpan(hold.tool ?? '')}`;
  switch (hold.kind) {
    case 'operator':
      return hold.from ? 'Held with its parent' : `Paused${hold.by ? ` by ${codeSpan(hold.by)}` : ''}`;
    case 'fleet':
      return `Fleet hold ${codeSpan(hold.name)}${hold.by ? `, by ${codeSpan(hold.by)}` : ''}`;
    case 'budget':
      return 'Over budget';
    case 'approval':
      return `Needs approval: ${step}`;
    case 'in-doubt':
      return `In doubt: ${step}`;
    case 'failure':
      return `Failed: ${step || 'the agent'}`;
  }
}

function remedyOf(hold: Hold, head: Head, step: PendingStep | undefined): Paragraphs {
  switch (hold.kind) {
    case 'operator':
      return operator(hold, head);
    case 'fleet':
      return [`To go on, release the whole fleet: ${codeSpan(`holdpoint fleet resume ${hold.name}`, PROSE)}.`];
    case 'budget':
      return budget(hold, head.task);
    case 'approval':
      return approval(hold, step);
    case 'in-doubt':
      return doubt(hold, step);
    case 'failure':
      return failure(hold, step);
  }
}

function sectionOf(hold: Hold, head: Head, pending: PendingStep[]): string {
  const step = 'step' in hold && !hold.task ? pending.find(({ name }) => name === hold.step) : undefined;
  const where = hold.task ? `, in child task ${codeSpan(hold.task, PROSE)}` : '';
  return join([
    `### ${titleOf(hold)}`,
    `Since ${time(hold.since)}${where}.${hold.reason ? ` ${codeSpan(hold.reason, PROSE)}` : ''}`,
    // A task that has ended takes no signal. Its doubts are shown as a record of what is not known.
    ...(hold.kind === 'in-doubt' && hasEnded(head.status) ? doubt(hold, step).slice(0, 2) : remedyOf(hold, head, step)),
  ]);
}

function statusOf({ status, sequence, wait, error }: Head): string {
  const until = wait && [wait.message && 'for a **message** signal', wait.until && `until ${time(wait.until)}`];
  switch (status) {
    case 'running':
      return join([
        until && `It is waiting ${until.filter(Boolean).join(' or ')}.`,
        'To stop it safely, send the signal **pause**. It needs no input.',
      ]);
    case 'draining':
      return 'It starts nothing new, and seals a checkpoint when its running steps have ended.';
    case 'paused':
      return `Nothing is running, and checkpoint ${sequence} is sealed.`;
    case 'completed':
    case 'failed':
    case 'cancelled':
      return `It has ended, and checkpoint ${sequence} is its last.${error ? ` ${codeSpan(error, PROSE)}` : ''}`;
  }
}

/** Differs whenever the details would, unless `problem` or `verdicts` does. A step of a task with no hold leaves it the same. */
export function gistOf({ mirror }: State): string {
  const { status, agent, sequence, wait, holds } = mirror?.head ?? {};
  return JSON.stringify([status, agent, sequence, wait, holds]);
}

export function detailsOf({ mirror, head: carried, problem, verdicts }: State): string {
  const head = mirror?.head ?? carried;
  const [last, refusal] = [verdicts.at(-1), verdicts.findLast(({ outcome }) => outcome === 'refused')];
  const parts = [
    head ? `## Agent ${codeSpan(head.agent.name)} is ${head.status}` : '## The task is starting',
    head && statusOf(head),
    problem && `**Problem:** ${codeSpan(problem, PROSE)}`,
    last && last !== refusal && `**Last command**, at ${time(last.at)}: ${codeSpan(last.message, PROSE)}`,
    refusal && `**Last refusal**, at ${time(refusal.at)}: ${codeSpan(refusal.message, PROSE)}`,
  ];
  const closing =
    'Signals are under **More Actions**, **Send a Signal**. The **checkpoint** query has all that the task holds.';
  if (!head) return join(parts);

  // What stops the whole task comes first, so that no number of requests can push it out.
  const holds = [...head.holds.filter(blocksTask), ...head.holds.filter((hold) => !blocksTask(hold))];
  let room = ROOM.all - bytesOf(join([...parts, closing]));
  let shown = 0;
  for (const hold of holds) {
    const section = sectionOf(hold, head, mirror?.pending ?? []);
    if ((room -= bytesOf(section) + 2) < 0) break;
    parts.push(section);
    shown++;
  }
  const more = holds.length - shown;
  const left =
    more > 0 &&
    `**${mirror?.moreHolds ? 'Over ' : ''}${more} more** did not fit here. \`holdpoint status\` lists every hold.`;
  return join([...parts, left, closing]);
}
