import { getToolName, isToolUIPart, type UIMessage } from 'ai';
import type { ChatData } from 'holdpoint/chat';

export type Message = UIMessage<unknown, ChatData>;
type Part = Message['parts'][number];
type Answer = (request: string, approved: boolean) => void;

function describe(tool: string, input: unknown): string {
  const { order, cents = 0, address } = input as { order?: number; cents?: number; address?: string };
  if (tool === 'refund') return `Refund $${(cents / 100).toFixed(2)} for order ${order}`;
  return tool === 'redirect' ? `Send order ${order} to ${address}` : 'Look up your orders';
}

function Piece({ part, all, answer }: { part: Part; all: Part[]; answer: Answer }) {
  // AI SDK 6 cannot remove text, so a reply that was cut short is marked instead.
  if (part.type === 'text') return !part.providerMetadata?.holdpoint?.withdrawn && <p>{part.text}</p>;
  if (part.type === 'data-ended') return <p className="note">This chat has ended.</p>;
  // A call that is open when the customer writes comes again in the next reply.
  if (
    !isToolUIPart(part) ||
    all.findLast((other) => isToolUIPart(other) && other.toolCallId === part.toolCallId) !== part
  )
    return null;

  const review = all
    .filter((other) => other.type === 'data-review')
    .findLast(({ data }) => data.toolCallId === part.toolCallId);
  const underWay = review && review.data.state !== 'closed' ? 'Waiting for someone at the shop' : 'Working';
  const ended: Record<string, string | undefined> = {
    'output-available': 'Done',
    'output-denied': 'Declined',
    'output-error': part.errorText,
  };
  return (
    <section className={part.state}>
      <strong>{describe(getToolName(part), part.input)}</strong>
      {part.state === 'approval-requested' ? (
        <div>
          <button className="primary" onClick={() => answer(part.approval.id, true)}>
            Confirm
          </button>
          <button onClick={() => answer(part.approval.id, false)}>Decline</button>
        </div>
      ) : (
        <span>{ended[part.state] ?? underWay}</span>
      )}
    </section>
  );
}

export function Messages({ messages, answer }: { messages: Message[]; answer: Answer }) {
  const all = messages.flatMap(({ parts }) => parts);
  return messages.map(({ id, role, parts }) => (
    <article key={id} className={role}>
      {parts.map((part, n) => (
        <Piece key={n} part={part} all={all} answer={answer} />
      ))}
    </article>
  ));
}
