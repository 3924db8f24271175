import { describeRaise, limitName, readAmount } from '../../present/amounts';
import type { Json } from '../../protocol/json';
import type { Phrase } from '../../present/phrase';
import type { Remedy, RemedyOf } from '../../present/remedy';
import type { PendingStep, Seal } from '../../protocol/checkpoint';
import { diff } from '../../protocol/diff';
import type { Command } from '../commands';
import { button, field, fill, form, h, labelled, type Child } from './dom';
import { inputForm, type InputForm } from './form';
import { amount, money, words } from './format';
import { jsonField } from './json-field';
import type { Reply } from './send';
import { visibleJson } from '../../present/invisible';
import { decider } from './presses';
import { differencesOf } from './value';

/** What a hold's controls are given by its card. */
export interface Desk {
  step?: PendingStep;
  /** Of the checkpoint that is on the screen. */
  seal: () => Seal | undefined;
  /** The JSON Schema of the step's input. */
  form?: Json;
  send: (command: Command) => Promise<Reply>;
  /** Says what follows from an answer, and is kept true as the queue changes. */
  outlook: (consequence: Phrase) => HTMLElement;
  /** Puts a form in the place of the buttons, or with none brings them back. */
  show: (form?: HTMLElement, opener?: Element) => void;
}

const actions = (...children: Child[]) => h('div', 'actions', children);
const hint = (...children: Child[]) => h('p', 'muted', children);

function footer({ show }: Desk, submit: HTMLButtonElement): HTMLElement {
  return actions(
    decider(submit),
    button('Back', () => show()),
  );
}

function opener({ show }: Desk, label: string, make: () => HTMLElement): HTMLElement {
  const element: HTMLElement = button(`${label}…`, () => show(make(), element));
  return element;
}

function reasonForm(desk: Desk, label: string, { consequence = [] }: Remedy, command: Command): HTMLElement {
  const reason = h('textarea', { rows: '2', required: true, maxlength: '4000' });
  reason.addEventListener('input', () => reason.setCustomValidity(reason.value.trim() ? '' : 'Give a reason.'));
  const submit = () => void desk.send({ ...command, reason: reason.value.trim() });
  return form(submit, field('Reason', reason), desk.outlook(consequence), footer(desk, h('button', 'danger', label)));
}

function editForm(
  desk: Desk,
  { target: task, request }: RemedyOf<'approve'>,
  { input: asked, effective, approval }: PendingStep,
): HTMLElement {
  let input: Json | undefined = asked;
  let fields: InputForm | undefined;
  const unchanged = () => hint('Nothing differs from what the agent asked for.');
  const changes = h('div', { 'aria-live': 'polite' }, unchanged());
  const submit = h('button', { class: 'primary', disabled: true }, 'Approve with these changes');
  function changed(value: Json | undefined, problem?: string) {
    input = value;
    const differences = value === undefined ? [] : diff(asked, value, 'input');
    submit.disabled = differences.length === 0;
    if (value === undefined) fill(changes, h('p', 'invalid', problem ?? 'The input cannot be empty.'));
    else fill(changes, submit.disabled ? unchanged() : differencesOf(differences));
  }

  const editor = h('div', 'parts');
  const swap = button(
    '',
    () => (show(!fields), editor.querySelector<HTMLElement>('input, textarea, select')?.focus()),
    'link',
  );
  /** The other editor starts from the last input that could be read. */
  function show(asForm: boolean) {
    const from = input === undefined ? asked : input;
    fields = asForm ? inputForm(desk.form ?? {}, from, changed) : undefined;
    swap.textContent = asForm ? 'Edit as JSON' : 'Edit in the form';
    fill(
      editor,
      fields?.element ?? field('Input', jsonField(visibleJson(from), changed as (value: unknown) => void)),
      swap,
    );
    changed(from);
  }
  show(true);
  const send = () =>
    void desk.send({ command: 'approve', task, request, input }).then(({ message }) => fields?.refuse(message));
  const element = form(
    send,
    h('div', 'editor', editor, labelled('Changes', changes)),
    effective !== undefined && hint("This is the input before the tool's schema, which is applied to your edit too."),
    approval && approval.policy.count > 1 && hint('An edit voids the approvals given so far.'),
    footer(desk, submit),
  );
  // Enter in a field must not approve.
  element.addEventListener(
    'keydown',
    (event) => event.key === 'Enter' && event.target instanceof HTMLInputElement && event.preventDefault(),
  );
  return element;
}

function appliedForm(desk: Desk, remedy: RemedyOf<'resolve'> & { applied: true }): HTMLElement {
  const { target: task, request, needsResult } = remedy;
  let result: unknown = remedy.result;
  const problems = h('p', { class: 'invalid', 'aria-live': 'polite' });
  const editor = jsonField(result === undefined ? '' : visibleJson(result), (value, problem) => {
    result = value;
    fill(problems, problem);
  });
  editor.required = Boolean(needsResult);
  if (needsResult)
    editor.addEventListener('input', () => editor.value.trim() || editor.setCustomValidity('Give a result.'));
  const reason = h('input', { maxlength: '4000' });
  return form(
    () =>
      void desk.send({ command: 'resolve', task, request, applied: true, result, reason: reason.value || undefined }),
    field('Result, as JSON', editor),
    problems,
    hint(`The agent gets this as what the call returned${needsResult ? '' : ', or null if you leave it empty'}.`),
    field('How you know (optional)', reason),
    footer(desk, h('button', 'primary', needsResult ? 'Record the result' : 'Record as applied')),
  );
}

/** A text field, since a browser's number field drops what it does not expect, and so reads 150,50 as 15050. */
function raiseForm({ send }: Desk, { scope, target: name, limit, max, least, suggested }: RemedyOf<'budget'>): Child {
  let to = 0;
  const input = h('input', { required: true, autocomplete: 'off', autocapitalize: 'off', spellcheck: 'false' });
  const reading = h('p', { 'aria-live': 'polite' });
  const lowest = `It must be at least ${amount(limit, least)}.`;
  input.addEventListener('input', () => {
    const read = readAmount(limit, input.value, money.currency);
    to = 'amount' in read ? read.amount : 0;
    const problem = 'problem' in read ? read.problem : to < least && `${amount(limit, to)} is too low. ${lowest}`;
    input.setCustomValidity(problem || '');
    reading.className = problem ? 'invalid' : '';
    fill(
      reading,
      input.value && (problem || h('b', {}, `This raises the limit ${describeRaise(limit, max, to, money.currency)}.`)),
    );
  });
  return form(
    () => void send({ command: 'budget', scope, name, limit, from: max, to }),
    actions(field(`New limit on ${limitName(limit)}`, input), decider(h('button', 'primary', 'Raise the limit'))),
    reading,
    hint(`It is a total, not an increase: for example, ${amount(limit, suggested)}. ${lowest}`),
  );
}

function controlFor(remedy: Remedy, desk: Desk): Child {
  const { label, target: task } = remedy;
  const { step, send, seal } = desk;
  switch (remedy.command) {
    case 'approve':
      return [
        decider(button(label, () => void send({ command: 'approve', task, request: remedy.request }), 'primary')),
        step && remedy.editable && opener(desk, 'Edit', () => editForm(desk, remedy, step)),
      ];
    case 'reject':
      return opener(desk, label, () =>
        reasonForm(desk, label, remedy, { command: 'reject', task, request: remedy.request }),
      );
    case 'resolve': {
      if (remedy.applied)
        return opener(desk, remedy.step ? `${label} of ${remedy.step}` : label, () => appliedForm(desk, remedy));
      const { request, retry } = remedy;
      const command = { command: 'resolve', task, request, applied: false, retry } as const;
      return opener(desk, label, () =>
        reasonForm(desk, retry === false ? 'Give up the step' : 'Run it again', remedy, command),
      );
    }
    case 'resume':
      return decider(button(label, () => void send({ command: 'resume', task, seal: seal() }), 'primary'));
    case 'budget':
      return raiseForm(desk, remedy);
    case 'cancel':
    case 'fleet resume':
    case 'status':
      return undefined;
  }
}

export function controlsFor(remedies: Remedy[], desk: Desk): Child {
  // Resume has no form, which is where the other remedies show their consequences.
  const resume = remedies.find(({ command }) => command === 'resume');
  return [
    actions(remedies.map((remedy) => controlFor(remedy, desk))),
    resume?.consequence && hint(`${resume.label}: `, words(resume.consequence)),
  ];
}
