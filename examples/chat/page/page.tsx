import { useChat } from '@ai-sdk/react';
import { lastAssistantMessageIsCompleteWithApprovalResponses } from 'ai';
import { useState } from 'react';
import { createRoot } from 'react-dom/client';
import { Messages, type Message } from './messages';

declare const MODEL_LABEL: string;

const SUGGESTIONS = ['What can you do?', 'Refund order 1001', 'Never mind', 'Send order 1002 to 5 Mill Lane'];

const id = (location.hash ||= crypto.randomUUID()).replace('#', '');

function Chat({ history }: { history: Message[] }) {
  const { messages, status, error, sendMessage, stop, addToolApprovalResponse } = useChat<Message>({
    id,
    messages: history,
    resume: true,
    sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithApprovalResponses,
  });
  const [draft, setDraft] = useState('');
  const isBusy = status === 'submitted' || status === 'streaming';
  const hasEnded = messages.at(-1)?.parts.some(({ type }) => type === 'data-ended');

  function send(text: string) {
    setDraft('');
    // This only disconnects from a reply that is still open. The agent goes on, and hears the new message.
    void stop().then(() => sendMessage({ text }));
  }
  const interrupt = () =>
    void fetch(`/api/chat/${id}/stop`, { method: 'POST', headers: { 'content-type': 'application/json' } });

  return (
    <>
      <header>
        <h1>Tea shop support</h1>
        <a href="/">New chat</a>
        <p>Model: {MODEL_LABEL}</p>
      </header>
      <main aria-busy={isBusy}>
        <div role="log">
          {messages.length === 0 && <p className="note">Hello. Ask about an order, or try one of these.</p>}
          <Messages messages={messages} answer={(id, approved) => void addToolApprovalResponse({ id, approved })} />
          {error && <p role="alert">{error.message}</p>}
        </div>
      </main>
      <nav aria-label="Suggestions">
        {SUGGESTIONS.map((text) => (
          <button key={text} disabled={hasEnded} onClick={() => send(text)}>
            {text}
          </button>
        ))}
      </nav>
      <form onSubmit={(event) => (event.preventDefault(), send(draft))}>
        <input
          aria-label="Message"
          placeholder="Write a message"
          autoFocus
          value={draft}
          onChange={({ target }) => setDraft(target.value)}
        />
        {isBusy && (
          <button type="button" onClick={interrupt}>
            Stop
          </button>
        )}
        <button className="primary" disabled={hasEnded || !draft.trim()}>
          Send
        </button>
      </form>
    </>
  );
}

void fetch(`/api/chat/${id}/messages`).then(async (response) => {
  const page = response.ok ? (
    <Chat history={(await response.json()) as Message[]} />
  ) : (
    <p role="alert">{await response.text()}</p>
  );
  createRoot(document.querySelector('#app') as Element).render(page);
});
