import { AbstractChat, DefaultChatTransport, lastAssistantMessageIsCompleteWithApprovalResponses } from 'ai';
import { EventEmitter, once } from 'node:events';

class Chat extends AbstractChat<any> {}

/** A page that has just been loaded: the class behind `useChat`, with the server's history. */
export async function openPage(api: string, send: typeof fetch, id = 'one') {
  const changes = new EventEmitter();
  const state = new Proxy(
    {
      status: 'ready' as const,
      error: undefined,
      messages: (await (await send(`${api}/${id}/messages`)).json()) as any[],
      pushMessage: (message) => void (state.messages = [...state.messages, structuredClone(message)]),
      popMessage: () => void (state.messages = state.messages.slice(0, -1)),
      replaceMessage: (n, message) => void (state.messages = state.messages.with(n, structuredClone(message))),
      snapshot: (value) => structuredClone(value),
    },
    { set: (target, name, value) => (Reflect.set(target, name, value), changes.emit('change'), true) },
  );
  const transport = new DefaultChatTransport({ api, fetch: send });
  const chat = new Chat({
    id,
    state,
    transport,
    sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithApprovalResponses,
  });

  const describe = ({ type, text, state, data, errorText }) =>
    text ??
    (type === 'step-start'
      ? []
      : `[${[type, errorText ?? state ?? data.state ?? data.kind ?? data.status, data?.by].filter(Boolean).join(' ')}]`);
  /** A line for each message. */
  const lines = () => chat.messages.map(({ parts }) => parts.flatMap(describe).join(' '));
  return Object.assign(chat, {
    lines,
    requests: (): string[] =>
      chat.lastMessage.parts.flatMap((part) => (part.state === 'approval-requested' ? part.approval.id : [])),
    async shows(text: string, status?: string) {
      while (!lines().at(-1)?.includes(text) || (status && chat.status !== status)) {
        if (chat.error) throw chat.error;
        await once(changes, 'change');
      }
    },
  });
}
