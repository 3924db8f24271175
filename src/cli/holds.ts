import { presentCall } from '../present/call';
import { presentHold, type Situation } from '../present/hold';
import { plain } from '../present/phrase';
import { flagsOf, type Remedy } from '../present/remedy';
import type { Hold, PendingStep } from '../protocol/checkpoint';
import { requestOf } from '../protocol/status';
import { facts, indent, line, safe, visible } from '../present/text';
import type { Session } from './session';

/** An input is never shortened: it is what is judged. */
export function describeInput(step: PendingStep): string {
  const { input, changes } = presentCall(step);
  return [
    ...(step.summary ? [line(`Call: ${step.summary}`)] : []),
    `Input: ${visible(JSON.stringify(input, null, 2))}`,
    ...changes.map((change) => line(plain(change))),
  ].join('\n');
}

/** Each line is marked, so that none can pass for one of ours. */
export function describeThrown(heading: string, text: string): string {
  return `${line(heading)}:\n${indent(visible(text).replace(/^/gm, '| '))}`;
}

function optionsOf(remedy: Remedy): string | false {
  if (remedy.command === 'approve')
    return remedy.editable && 'To approve it with changes, add --input and the whole new input.';
  if (remedy.command !== 'resolve' || !remedy.applied) return false;
  if (!remedy.needsResult) return 'If you find it, add --result and the JSON that the tool would have returned.';
  return remedy.result === undefined && 'In place of RESULT_JSON, put the JSON that the tool would have returned.';
}

/** What a hold is, what to look at, and the commands that lift it. */
export function describeHold(session: Session, hold: Hold, situation: Situation): string {
  const { headline, step, thrown, advice, remedies, ...shown } = presentHold(hold, situation);
  const commandOf = (remedy: Remedy) => session.commandFor(remedy.command, remedy.target, ...flagsOf(remedy));
  const parts = [
    facts([
      ['Child task', hold.task],
      ['Request', requestOf(hold)],
      ['Since', hold.since],
      ['Reason', hold.reason],
      ...shown.facts.map(([label, value]): [string, string] => [label, plain(value)]),
    ]),
    step && describeInput(step),
    thrown && describeThrown('Last thrown', thrown),
    ...advice.map((phrase) => line(plain(phrase))),
    ...new Set(remedies.map(optionsOf)),
    facts(
      remedies.map((remedy) => [
        'step' in remedy ? `${remedy.label} of ${remedy.step}` : remedy.label,
        commandOf(remedy),
      ]),
    ),
  ];
  return safe`Hold (${hold.kind}): ${plain(headline)}` + `\n${indent(parts.filter(Boolean).join('\n'))}`;
}
