import type { InboxItem } from '../../access/inbox';
import { holdId } from '../../protocol/status';
import { button, field, fill, h } from './dom';
import { amount, badge, emptyState, facts, plural, taskLink, titleOf } from './format';
import { place } from './place';
import { decider } from './presses';
import { progressOf } from './row';
import type { Screen } from './screen';
import { replyNote, send } from './send';
import { callOf } from './value';

function cardOf(item: InboxItem, leaveOut: () => void) {
  const { task, scope, hold, call } = item;
  const outcome = h('div', { class: 'outcome', role: 'status' });
  const leave = button('Leave out', leaveOut, 'link');
  const element = h(
    'article',
    'card request approval',
    h('header', {}, h('h2', {}, call?.summary ?? titleOf(hold)), leave),
    facts(
      [scope && [badge('plain', scope), ' '], taskLink(task)],
      call?.summary && titleOf(hold),
      call?.micros !== undefined && h('b', {}, amount('micros', call.micros)),
      progressOf(item),
    ),
    hold.reason && h('p', 'note waiting', hold.reason),
    callOf({ ...call, input: call?.input ?? null }),
    outcome,
  );
  return { item, element, outcome, leave };
}

/** Several calls, each in full. The list never changes by itself, and each verdict names its own request. */
export function togetherScreen(): Screen {
  const open = new Set(
    [...place.chosen.values()].map((item) => {
      const card: ReturnType<typeof cardOf> = cardOf(
        item,
        () => (
          close(card),
          fill(card.outcome, replyNote({ tone: 'plain', message: 'Left out. It is still waiting.' }))
        ),
      );
      return card;
    }),
  );
  const [buttons, summary] = [h('fieldset'), h('p', { role: 'status', tabindex: '-1' })];
  const reason = h('textarea', { rows: '2', maxlength: '4000' });

  function close(card: ReturnType<typeof cardOf>) {
    open.delete(card);
    place.chosen.delete(holdId(card.item.hold));
    card.element.classList.add('closed');
    card.leave.remove();
    showButtons();
  }

  async function decide(command: 'approve' | 'reject') {
    const why = reason.value.trim() || undefined;
    reason.setCustomValidity(command === 'reject' && !why ? 'Give a reason to reject.' : '');
    if (!reason.reportValidity()) return;
    const cards = [...open];
    summary.focus({ preventScroll: true });
    buttons.disabled = true;
    for (const { leave } of cards) leave.disabled = true;
    let taken = 0;
    for (const card of cards) {
      fill(summary, `Sending ${cards.indexOf(card) + 1} of ${cards.length}…`);
      const reply = await send({ command, task: card.item.task, request: holdId(card.item.hold), reason: why });
      fill(card.outcome, replyNote(reply));
      if (reply.tone === 'good' || reply.tone === 'plain') taken++;
      close(card);
    }
    const rest = taken < cards.length && ' The others say above why they were not.';
    fill(
      summary,
      h('b', {}, `${taken} of ${plural(cards.length, command === 'approve' ? 'approval' : 'rejection')} recorded.`),
      rest,
    );
  }

  function showButtons() {
    const costs = [...open].map(({ item }) => item.call?.micros);
    const total = costs.every((micros) => micros !== undefined)
      ? `, ${amount(
          'micros',
          costs.reduce((sum, micros) => sum + micros, 0),
        )} in all`
      : '';
    const verdicts = [
      decider(button(`Approve ${open.size}${total}`, () => void decide('approve'), 'primary')),
      decider(button(`Reject ${open.size}`, () => void decide('reject'))),
    ];
    fill(buttons, open.size > 0 && [field('Reason (needed to reject)', reason), h('div', 'actions', verdicts)]);
  }
  showButtons();

  const back = h('a', { href: '#/' }, 'Back to the inbox');
  const heading = h(
    'div',
    'heading',
    h('div', {}, h('h1', {}, 'Decide together'), facts('Each call gets a verdict of its own')),
  );
  const list = h(
    'div',
    'stack',
    [...open].map(({ element }) => element),
    h('div', 'card verdicts', buttons, summary, back),
  );
  return {
    title: 'Decide together',
    element: h(
      'div',
      'narrow',
      heading,
      open.size > 0 ? list : emptyState('Nothing is chosen', ['Tick some approvals first. ', back]),
    ),
    load: () => Promise.resolve(),
  };
}
