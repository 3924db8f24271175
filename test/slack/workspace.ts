// Slack's Web API and its interactions, with the limits that its reference states for the methods and blocks that are used.
import { createHmac, randomUUID } from 'node:crypto';
import { startJsonServer } from '../../examples/services/json-server';

export const [TOKEN, SECRET] = ['xoxb-test', 'signing-secret'];

function faultIn(blocks: any[], most: number): string | undefined {
  const fits = (text: string | undefined, longest: number) =>
    text !== undefined && text.length > 0 && text.length <= longest;
  const isButton = ({ text, value, url, action_id }) =>
    text.type === 'plain_text' &&
    fits(text.text, 75) &&
    fits(action_id, 255) &&
    fits(value ?? 'none', 2000) &&
    fits(url ?? 'none', 3000);
  const rules = {
    section: ({ text }) => fits(text.text, 3000),
    actions: ({ elements }) =>
      elements.length > 0 &&
      elements.length <= 25 &&
      elements.every(isButton) &&
      new Set(elements.map(({ action_id }) => action_id)).size === elements.length,
    rich_text: ({ elements }) => elements.every((part) => part.elements.every(({ text }) => text)),
    input: ({ label, element }) => fits(label.text, 2000) && element.max_length <= 3000,
  };
  return blocks.length <= most && blocks.every((block) => rules[block.type]?.(block)) ? undefined : 'invalid_blocks';
}

export async function startWorkspace() {
  const messages: any[] = [];
  const [whispers, dialogs, faults] = [[] as any[], [] as any[], [] as string[]];
  const lastPost = new Map<string, number>();
  const triggers = new Map<string, number>();
  const state = { limited: 0 };

  function answer(method: string, given: any): any {
    const fault = given.blocks && faultIn(given.blocks, 50);
    if (fault) return fault;
    if (given.text?.length > 4000) return 'msg_too_long';
    if (given.channel !== undefined && !/^C\w+$/.test(given.channel)) return 'channel_not_found';
    if (method === 'chat.postMessage') {
      if (Date.now() - (lastPost.get(given.channel) ?? 0) < 1000) return 'ratelimited';
      lastPost.set(given.channel, Date.now());
      const ts = `${Math.floor(Date.now() / 1000)}.${String(messages.length).padStart(6, '0')}`;
      messages.push({ ...given, ts });
      return { channel: given.channel, ts };
    }
    if (method === 'chat.update') {
      const message = messages.find(({ channel, ts }) => channel === given.channel && ts === given.ts);
      return message ? (Object.assign(message, given), {}) : 'message_not_found';
    }
    if (method === 'chat.postEphemeral') return given.user && given.text ? (whispers.push(given), {}) : 'no_text';
    if (method !== 'views.open') return 'unknown_method';
    const { title, blocks, submit, private_metadata } = given.view;
    if (!(Date.now() - triggers.get(given.trigger_id)! < 3000) || !triggers.delete(given.trigger_id))
      return 'expired_trigger_id';
    if (title.text.length > 24 || !submit || private_metadata.length > 3000 || faultIn(blocks, 100))
      return 'invalid_arguments';
    return (dialogs.push(given.view), {});
  }

  const server = await startJsonServer(async ({ url = '', headers }, body) => {
    const limited = { status: 429, headers: { 'retry-after': '1' }, body: { ok: false, error: 'ratelimited' } };
    if (state.limited > 0) return (state.limited--, limited);
    const fields = [...new URLSearchParams(body)].map(([name, value]) => [
      name,
      /^(blocks|view)$/.test(name) ? JSON.parse(value) : value,
    ]);
    const said =
      headers.authorization === `Bearer ${TOKEN}` ? answer(url.slice(1), Object.fromEntries(fields)) : 'invalid_auth';
    if (typeof said !== 'string') return { status: 200, body: { ok: true, ...said } };
    faults.push(said);
    return said === 'ratelimited' ? limited : { status: 200, body: { ok: false, error: said } };
  });

  /** A request as Slack would send it to the app. */
  function signed(payload: object, { secret = SECRET, age = 0 } = {}) {
    const body = new URLSearchParams({ payload: JSON.stringify(payload) }).toString();
    const time = String(Math.floor(Date.now() / 1000) - age);
    const signature = `v0=${createHmac('sha256', secret).update(`v0:${time}:${body}`).digest('hex')}`;
    const headers = {
      'content-type': 'application/x-www-form-urlencoded',
      'x-slack-request-timestamp': time,
      'x-slack-signature': signature,
    };
    return { method: 'POST', body, headers };
  }
  const buttonsOf = (message) => message.blocks.flatMap(({ type, elements }) => (type === 'actions' ? elements : []));
  const from = (id: string) => ({ user: { id, team_id: 'T1', username: 'not-to-be-trusted' }, team: { id: 'T1' } });

  return {
    ...server,
    ...{ messages, whispers, dialogs, faults, state },
    labels: (message) => buttonsOf(message).map(({ text }) => text.text),
    click(message, label: string, user: string, options?) {
      const trigger_id = randomUUID();
      triggers.set(trigger_id, Date.now());
      const actions = buttonsOf(message).filter(({ text }) => text.text === label);
      return signed(
        { type: 'block_actions', ...from(user), trigger_id, channel: { id: message.channel }, actions },
        options,
      );
    },
    submit: (view, value: string, user: string) =>
      signed({
        type: 'view_submission',
        ...from(user),
        view: { ...view, state: { values: { reason: { reason: { type: 'plain_text_input', value } } } } },
      }),
  };
}
