import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

const SRC = join(__dirname, '..', 'src');

export interface Mutation {
  name: string;
  breaks: string;
  /** Text that occurs once in all of src, and what takes its place. */
  edit: [from: string, to: string];
}

/**
 * One way to break each of the ten rules of docs/reference/effects.md, the gate, an approval's fingerprint and the validation,
 * and the main rules of functions, barriers and undo.
 */
export const MUTATIONS: Mutation[] = [
  {
    name: 'rule-1',
    breaks: "the claim's deadline is not checked before the run",
    edit: ['code.timeout - elapsed()', 'code.timeout'],
  },
  {
    name: 'rule-2',
    breaks: 'a "no" counts before the settling time',
    edit: ['asked < settlesAt(entry)', 'false'],
  },
  {
    name: 'rule-3',
    breaks: 'an attempt that applied nothing clears earlier doubts too',
    edit: ['(open) => open.n !== n)', '(open) => open.n > n)'],
  },
  {
    name: 'rule-4',
    breaks: "an attempt that applied nothing releases a later attempt's claim too",
    edit: ['(open) => open.n !== n)', '(open) => open.n < n)'],
  },
  {
    name: 'rule-5',
    breaks: "the provider's window runs from the latest claim",
    edit: ['entry.open.every(({ at, window', 'entry.open.some(({ at, window'],
  },
  {
    name: 'rule-6',
    breaks: 'a retry need only start inside the window',
    edit: ['now + effect.timeout + effect.settle', 'now'],
  },
  {
    // To drop the comparison changes nothing, since rule 2 then turns away the same answers.
    name: 'rule-7',
    breaks: 'a lookup\'s "no" clears a claim that was made after it asked',
    edit: [
      "entry.claims !== seen) return 'outdated';",
      "false) return 'outdated'; if (entry.claims !== seen) asked = Infinity;",
    ],
  },
  {
    name: 'rule-8',
    breaks: "a doubt's request does not name its claim",
    edit: ["'in-doubt', step.name, claim)", "'in-doubt', step.name)"],
  },
  {
    name: 'rule-9',
    breaks: 'a late result overwrites the recorded one',
    edit: [
      'if (!entry.applied) entry.applied = {',
      'entry.applied = { ...entry.applied, ...applied }; if (!entry.applied.task) entry.applied = {',
    ],
  },
  {
    name: 'rule-10',
    breaks: 'a dispatch that the workflow gave up on is admitted',
    edit: ['if (!isCurrent(tx) || !mayWork', 'if (task.run !== tx.execution.run || !mayWork'],
  },
  {
    name: 'gate',
    breaks: 'a step is admitted under a hold that its own transaction has just found',
    edit: ['if (isStopped(task) || (isChained', 'if (task.ending || (isChained'],
  },
  {
    name: 'fingerprint',
    breaks: 'an approval covers any input',
    edit: ['digest(effective === undefined ? [tool, input] : [tool, input, effective])', 'digest([tool])'],
  },
  {
    name: 'validation',
    breaks: 'a stored checkpoint is not checked against its seal',
    edit: ['checkCheckpoint(checkpoint, latest, task.head.agent.name, STORED);', ''],
  },
  {
    name: 'replay',
    breaks: 'a replay that asks for another input is given the old outcome',
    edit: ['if (!withdrawn) checkSame(step, this.request);', ''],
  },
  {
    name: 'race-order',
    breaks: 'a step that ends after a sleep is heard of first',
    edit: ['if (step) endWaits(tx, tx.now);', ''],
  },
  {
    name: 'race-lost',
    breaks: 'a step that has lost its race is still wanted',
    edit: ['!replay.isLost(call) && ', ''],
  },
  {
    name: 'race-unsettled',
    breaks: 'an effect starts beside a loser whose outcome is unknown',
    edit: ['(unsettled && (step.key ?? agent))', 'false'],
  },
  {
    name: 'race-doubt',
    breaks: 'a loser is withdrawn though it may have been applied',
    edit: ['flying.has(step.name) || step.doubt || step.child', 'flying.has(step.name) || step.child'],
  },
  {
    name: 'barrier',
    breaks: "a task's own request stops none of its other steps",
    edit: ['if (isBarred(task)) return steps.filter(({ doubt }) => doubt);', ''],
  },
  {
    name: 'barrier-family',
    breaks: 'a request stops no other task of the family',
    edit: ['const isBehind = !unwinding &&', 'const isBehind = false &&'],
  },
  {
    name: 'barrier-weigh',
    breaks: "an effect starts before its neighbours' approval rules are weighed",
    edit: ["prepared?.code.kind === 'effect' && !made", 'false'],
  },
  {
    name: 'undo-twice',
    breaks: 'an undo whose outcome is unknown is sent again, with no word that this is safe',
    edit: ['timeout, settle, retry, ...own }', "timeout, settle, retry, ...own, recover: { retryWithin: '1d' } }"],
  },
  {
    name: 'undo-order',
    breaks: 'the earliest effect is undone first',
    edit: ['orderOf(one) - orderOf(other)', 'orderOf(other) - orderOf(one)'],
  },
  {
    name: 'undo-doubt',
    breaks: 'a cancel does not wait to learn whether an effect with an undo was applied',
    edit: ['step.child ?? (step.doubt && notesOf(step).order)', 'step.child'],
  },
  {
    name: 'undo-children',
    breaks: "children's effects are not undone",
    edit: ['isDone(one.step) && !one.kept &&', 'isDone(one.step) && one.path.length === 1 &&'],
  },
  {
    name: 'undo-keep',
    breaks: 'a cancel with no undo undoes all the same',
    edit: ['undo === false || !(task.unwinding', '!(task.unwinding'],
  },
  {
    name: 'undo-borrowed',
    breaks: 'a task undoes a result that it only reused',
    edit: ["isDone(step) ? !step.reusedFrom : 'doubt' in step", "isDone(step) ? true : 'doubt' in step"],
  },
  {
    name: 'undo-reused',
    breaks: 'nobody is asked before the undo of what another task has reused',
    edit: ['const other = original?.reusedBy;', 'const other = undefined;'],
  },
  {
    name: 'undo-key',
    breaks: 'a business key that was undone still gives its result',
    edit: ['Object.assign(original, { undoClaimed: true, undone: true })', 'original'],
  },
  {
    name: 'undo-summary',
    breaks: 'an outcome says that all was undone',
    edit: ['undone: names(({ step }) => keys.has(step.key))', 'undone: names(() => true)'],
  },
];

/** The file that has the mutation's text, and its contents once mutated. Nothing is written. */
export function mutate({ name, edit: [from, to] }: Mutation): { path: string; contents: string } {
  const sites = readdirSync(SRC, { recursive: true, encoding: 'utf8' })
    .filter((file) => file.endsWith('.ts'))
    .flatMap((file) => {
      const path = join(SRC, file);
      const parts = readFileSync(path, 'utf8').split(from);
      return parts.slice(1).map(() => ({ path, contents: parts.join(to) }));
    });
  if (sites[0] && sites.length === 1) return sites[0];
  throw new Error(
    `Mutation ${name} needs the text \`${from}\` once in src, and it is there ${sites.length} times. ` +
      'Bring simulator/mutations.ts up to date with the code.',
  );
}
