import type { Hold, HoldOf, PendingStep, Seal } from '../../protocol/checkpoint';
import { diff } from '../../protocol/diff';
import { messageOf } from '../../protocol/errors';
import type { Command } from '../commands';
import { button, field, fill, form, h, type Child } from './dom';
import { amount, LIMIT_NAMES, when } from './format';
import { visibleJson } from './invisible';
import { differencesOf } from './value';

/** What a hold's controls are given by its card. */
export interface Desk {
  task: string;
  step?: PendingStep;
  /** Of the checkpoint that is on the screen. */
  seal: () => Seal | undefined;
  send: (command: Command) => void;
  /** Puts a form in the place of the buttons, or with none brings them back. */
  show: (form?: HTMLElement) => void;
}

const actions = (...children: Child[]) => h('div', 'actions', children);
const hint = (...children: Child[]) => h('p', 'muted', children);

function footer({ show }: Desk, submit: HTMLElement): HTMLElement {
  return actions(
    submit,
    button('Back', () => show()),
  );
}

/** A field that a form can be sent with only while it holds JSON. `changed` gets `undefined` while it does not. */
function jsonField(text: string, changed: (value: unknown, problem?: string) => void): HTMLTextAreaElement {
  const rows = String(Math.min(Math.max(text.split('\n').length + 1, 3), 18));
  const input = h('textarea', { class: 'json', rows, spellcheck: 'false', autocapitalize: 'off' });
  input.value = text;
  input.addEventListener('input', () => {
    let value: unknown, problem: string | undefined;
    try {
      // Through text once more, so that this is what will be sent: 1e999 goes as null.
      if (input.value.trim()) value = JSON.parse(JSON.stringify(JSON.parse(input.value)));
    } catch (error) {
      problem = `This is not valid JSON. ${messageOf(error)}`;
    }
    input.setCustomValidity(problem ?? '');
    changed(value, problem);
  });
  return input;
}

function reasonForm(desk: Desk, label: string, advice: Child, command: (reason: string) => Command): HTMLElement {
  const reason = h('textarea', { rows: '2', required: true, maxlength: '4000' });
  const submit = () => desk.send(command(reason.value));
  return form(submit, field('Reason', reason), hint(advice), footer(desk, h('button', 'danger', label)));
}

function editForm(desk: Desk, request: string, { input: asked, approval }: PendingStep): HTMLElement {
  let input: unknown;
  const unchanged = () => hint('Nothing differs from what the agent asked for.');
  const changes = h('div', { 'aria-live': 'polite' }, unchanged());
  const submit = h('button', { class: 'primary', disabled: true }, 'Approve with these changes');
  const editor = jsonField(visibleJson(asked), (value, problem) => {
    input = value;
    const differences = value === undefined ? [] : diff(asked, value, 'input');
    submit.disabled = differences.length === 0;
    if (value === undefined) fill(changes, h('p', 'invalid', problem ?? 'The input cannot be empty.'));
    else fill(changes, submit.disabled ? unchanged() : differencesOf(differences));
  });
  return form(
    () => desk.send({ command: 'approve', task: desk.task, request, input }),
    h('div', 'editor', field('Input', editor), h('div', 'field', h('span', {}, 'Changes'), changes)),
    approval && approval.policy.count > 1 && hint('An edit voids the approvals given so far.'),
    footer(desk, submit),
  );
}

function approvalControls(desk: Desk, { request }: HoldOf<'approval'>): Child {
  const { task, step, send, show } = desk;
  const reject = (reason: string): Command => ({ command: 'reject', task, request, reason });
  return actions(
    button('Approve', () => send({ command: 'approve', task, request }), 'primary'),
    step?.approval?.editable && button('Edit…', () => show(editForm(desk, request, step))),
    button('Reject…', () =>
      show(reasonForm(desk, 'Reject', 'The call will not run, and the agent is told why.', reject)),
    ),
  );
}

function doubtControls(desk: Desk, { request, settlesAt }: HoldOf<'in-doubt'>): Child {
  const { task, send, show } = desk;
  function appliedForm() {
    let result: unknown;
    const reason = h('input', { maxlength: '4000' });
    return form(
      () => send({ command: 'resolve', task, request, applied: true, result, reason: reason.value || undefined }),
      field(
        'Result, as JSON',
        jsonField('', (value) => (result = value)),
      ),
      hint('The agent gets this as what the call returned, or null if you leave it empty.'),
      field('How you know (optional)', reason),
      footer(desk, h('button', 'primary', 'Record as applied')),
    );
  }
  function notAppliedForm() {
    const early = Date.parse(settlesAt) > Date.now() && [
      ' Look only once the attempt has settled (',
      when(settlesAt),
      ').',
    ];
    const advice = ['The call will run again. If it did happen, it will have happened twice.', early];
    return reasonForm(desk, 'Run it again', advice, (reason) => {
      return { command: 'resolve', task, request, applied: false, reason };
    });
  }
  return actions(
    button('It happened…', () => show(appliedForm())),
    button('It did not happen…', () => show(notAppliedForm())),
  );
}

function failureControls(desk: Desk, { request, step: name }: HoldOf<'failure'>): Child {
  const { task, step, seal, send, show } = desk;
  const advice = name === undefined ? 'The task will end as failed.' : 'The agent is told that the step failed.';
  const reject = (reason: string): Command => ({ command: 'reject', task, request, reason });
  return [
    actions(
      button('Resume and retry', () => send({ command: 'resume', task, seal: seal() }), 'primary'),
      !step?.doubt && button('Give up…', () => show(reasonForm(desk, 'Give up', advice, reject))),
    ),
    hint('A resume retries every failed step of this task, and lifts its pause if it has one.'),
  ];
}

function budgetControls({ send }: Desk, { scope, name, limit, max, used, need }: HoldOf<'budget'>): Child {
  const unit = { micros: 1e6, time: 1000, tokens: 1, steps: 1, repeats: 1 }[limit];
  const least = Math.max(used + need, max) + (need > 0 ? 0 : 1);
  const input = h('input', {
    type: 'number',
    required: true,
    min: String(least / unit),
    step: unit === 1 ? '1' : 'any',
  });
  const label = `New limit on ${LIMIT_NAMES[limit].toLowerCase()}${limit === 'time' ? ', in seconds' : ''}`;
  return form(
    () => send({ command: 'budget', scope, name, limit, from: max, to: Math.round(input.valueAsNumber * unit) }),
    actions(field(label, input), h('button', 'primary', 'Raise the limit')),
    hint('It is a total, not an increase.', need > 0 && ` The next call fits from ${amount(limit, least)}.`),
  );
}

export function controlsFor(hold: Hold, desk: Desk): Child {
  switch (hold.kind) {
    case 'approval':
      return approvalControls(desk, hold);
    case 'in-doubt':
      return doubtControls(desk, hold);
    case 'failure':
      return failureControls(desk, hold);
    case 'budget':
      return budgetControls(desk, hold);
    default:
      return undefined;
  }
}
