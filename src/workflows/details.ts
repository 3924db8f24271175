import { presentCall } from '../present/call';
import { presentHold } from '../present/hold';
import { say, type Part, type Phrase } from '../present/phrase';
import { undoOf, waitOf } from '../present/progress';
import { flagsOf, suggestionOf, type Remedy, type RemedyOf } from '../present/remedy';
import { isOmitted } from '../protocol/calls';
import type { Hold, PendingStep } from '../protocol/checkpoint';
import { codeSpan, jsonBlock, jsonSpan } from '../present/markdown';
import { isUndoing } from '../protocol/notes';
import { blocksTask } from '../protocol/status';
import type { State } from './machine';
import type { Snapshot } from './snapshot';
import { bytesOf } from './payloads';

// The Markdown of a task's Current Details. Every value that an agent or a person chose goes through present/markdown.

/** Temporal allows 20,000 bytes. The rest is for the line that says what was left out. */
const ROOM = { all: 19_500, input: 6000, result: 3000 };
const PROSE = 600;
const YOU = 'your name';

type Head = Snapshot['head'];
type Paragraphs = (string | false | undefined)[];

const join = (paragraphs: Paragraphs) => paragraphs.filter(Boolean).join('\n\n');
const time = (iso: string) => `${iso.slice(0, 19).replace('T', ' ')} UTC`;

function partOf(part: Part): string {
  if (typeof part === 'string') return part;
  return 'time' in part ? time(part.time) : codeSpan('task' in part ? part.task : part.quoted, PROSE);
}
const words = (phrase: Phrase) => phrase.map(partOf).join('');

function inputOf(step: PendingStep): string {
  const { input, changes } = presentCall(step);
  const block = !isOmitted(input) && jsonBlock(input);
  // Part of an input would be worse than none: a reviewer could take it for the whole.
  if (block && bytesOf(block) <= ROOM.input)
    return join([block, changes.map((change) => `- ${words(change)}`).join('\n')]);
  return 'Its input is not shown here. Read it with `holdpoint status`.';
}

/** The input of the remedy's signal, and what to change in it. */
function signalOf(
  remedy: RemedyOf<'approve' | 'reject' | 'resolve' | 'resume' | 'budget' | 'cancel'>,
): [object?, string?] {
  switch (remedy.command) {
    case 'approve':
      return [
        { request: remedy.request, by: YOU },
        remedy.editable ? 'To let it run with another input, add that as `"input"`.' : '',
      ];
    case 'reject':
      return [{ request: remedy.request, by: YOU, reason: 'why' }];
    case 'resolve': {
      const answer = { request: remedy.request, by: YOU, applied: remedy.applied };
      if (!remedy.applied) return [{ ...answer, retry: remedy.retry }];
      const { result } = remedy;
      if (result !== undefined && bytesOf(jsonSpan(result)) <= ROOM.result) return [{ ...answer, result }];
      return [{ ...answer, result: null }, 'In place of `null`, put the result that the agent should see.'];
    }
    case 'resume':
      return [remedy.seal && { checkpoint: remedy.seal, by: YOU }];
    case 'cancel':
      return [{ undo: false, by: YOU }];
    case 'budget':
      return [{ ...Object.fromEntries([suggestionOf(remedy)]), by: YOU }, 'The number is the new total.'];
  }
}

function remedyOf(remedy: Remedy, task: string, fleet?: string): string {
  const { label, target, consequence = [] } = remedy;
  if (remedy.command === 'status') return `**${label}:** open the workflow ${codeSpan(target, PROSE)}.`;
  if (remedy.command === 'fleet resume' || (remedy.command === 'budget' && remedy.scope === 'fleet')) {
    const command = ['holdpoint', remedy.command, target, ...flagsOf(remedy)].join(' ');
    const or = fleet && `, or send the workflow ${codeSpan(fleet, PROSE)} the signal **resume**`;
    return `**${label}:** run ${codeSpan(command, PROSE)}${or ?? ''}.`;
  }
  const [input, changes] = signalOf(remedy);
  const send = `**${label}:** send ${target === task ? '' : `task ${codeSpan(target, PROSE)} `}the signal **${remedy.command}**`;
  return join([
    input ? `${send} with:\n\n${jsonSpan(input)}` : `${send}. It needs no input.`,
    [words(consequence), changes].filter(Boolean).join(' '),
  ]);
}

function sectionOf(hold: Hold, head: Head, { pending = [], fleets = {} }: Partial<Snapshot> = {}): string {
  const { state, title, facts, step, advice, remedies } = presentHold(hold, { ...head, pending });
  const call = 'step' in hold && hold.step !== undefined && say`step ${hold.step}, tool ${hold.tool}`;
  const where = hold.task ? `, in child task ${codeSpan(hold.task, PROSE)}` : '';
  const steps = remedies.map((remedy) =>
    remedyOf(remedy, head.task, hold.kind === 'fleet' ? fleets[hold.id] : undefined),
  );
  return join([
    `### ${call ? `${state}: ${step?.summary ? `${codeSpan(step.summary, PROSE)}, ` : ''}${words(call)}` : words(title)}`,
    `Since ${time(hold.since)}${where}.${hold.reason ? ` ${codeSpan(hold.reason, PROSE)}` : ''}`,
    step && inputOf(step),
    facts.map(([label, value]) => `- ${label}: ${words(value)}`).join('\n'),
    advice.map(words).join(' '),
    steps.some((text) => text.includes(YOU)) && `Put your own name in place of \`${YOU}\`, or the signal is refused.`,
    ...steps,
  ]);
}

function statusOf(head: Head, pending: PendingStep[]): string {
  const { status, sequence, error } = head;
  const wait = waitOf({ ...head, pending });
  const until = wait && [wait.message && 'for a **message** signal', wait.until && `until ${time(wait.until)}`];
  switch (status) {
    case 'running':
      return join([
        until && `It is waiting ${until.filter(Boolean).join(' or ')}.`,
        'To stop it safely, send the signal **pause**. It needs no input.',
      ]);
    case 'draining':
      if (isUndoing(head)) return 'It starts nothing but its undos. To stop those, send the signal **pause**.';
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
export function gistOf({ snapshot }: State): string {
  if (!snapshot) return '';
  const { head, pending } = snapshot;
  return JSON.stringify([
    head.status,
    head.agent,
    head.sequence,
    head.holds,
    waitOf({ ...head, pending }),
    undoOf(head),
  ]);
}

export function detailsOf({ snapshot, head: carried, problem, verdicts }: State): string {
  const head = snapshot?.head ?? carried;
  const [last, refusal] = [verdicts.at(-1), verdicts.findLast(({ outcome }) => outcome === 'refused')];
  const undo = head && undoOf(head);
  const parts = [
    head ? `## Agent ${codeSpan(head.agent.name)} is ${head.status}` : '## The task is starting',
    head && statusOf(head, snapshot?.pending ?? []),
    undo && `**Undo:** ${codeSpan(undo, PROSE)}`,
    problem && `**Problem:** ${codeSpan(problem, PROSE)}`,
    last && last !== refusal && `**Last command**, at ${time(last.at)}: ${codeSpan(last.message, PROSE)}`,
    refusal && `**Last refusal**, at ${time(refusal.at)}: ${codeSpan(refusal.message, PROSE)}`,
  ];
  const closing =
    'Signals are under **More Actions**, **Send a Signal**. Go to the **Timeline** tab first, since this one takes the R key for itself. ' +
    'The **checkpoint** query has all that the task holds, and `holdpoint status` all that was thrown.';
  if (!head) return join(parts);

  // What stops the whole task comes first, so that no number of requests can push it out.
  const holds = [...head.holds.filter(blocksTask), ...head.holds.filter((hold) => !blocksTask(hold))];
  let room = ROOM.all - bytesOf(join([...parts, closing]));
  let shown = 0;
  for (const hold of holds) {
    const section = sectionOf(hold, head, snapshot);
    if ((room -= bytesOf(section) + 2) < 0) break;
    parts.push(section);
    shown++;
  }
  const more = holds.length - shown;
  const left =
    more > 0 &&
    `**${snapshot?.moreHolds ? 'Over ' : ''}${more} more** did not fit here. \`holdpoint status\` lists every hold.`;
  return join([...parts, left, closing]);
}
