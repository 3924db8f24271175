import { readUIMessageStream, simulateReadableStream, type UIMessage } from 'ai';
import type { Turn } from './turn';

type Part = UIMessage['parts'][number];

async function partsOf({ chunks }: Turn): Promise<Part[]> {
  let last: UIMessage | undefined;
  const stream = simulateReadableStream({ chunks: [...chunks], initialDelayInMs: null, chunkDelayInMs: null });
  for await (const message of readUIMessageStream({ stream, terminateOnError: true })) last = message;
  return last?.parts ?? [];
}

/** The stream cannot say how a request was answered, and the AI SDK expects that of a call that has ended. */
function answered(part: Part): Part {
  if (!('toolCallId' in part) || !part.approval || part.state === 'approval-requested') return part;
  const approval = { ...part.approval, approved: part.state !== 'output-denied' };
  return { ...part, approval: part.state.startsWith('output-') ? approval : undefined } as Part;
}

/** The messages for `useChat`, less the reply `open`, which its stream gives. A call that was shown twice keeps its last place. */
export async function historyOf(turns: Turn[], open?: Turn): Promise<UIMessage[]> {
  const keyOf = (part: Part) => ('toolCallId' in part ? part.toolCallId : 'data' in part ? part.id : undefined) ?? part;
  const all = await Promise.all(turns.map(partsOf));
  const latest = new Map(all.flat().map((part) => [keyOf(part), part]));
  return turns.flatMap((turn, n): UIMessage[] => {
    const { id, said } = turn;
    const parts = turn === open ? [] : (all[n] ?? []).filter((part) => latest.get(keyOf(part)) === part).map(answered);
    const asked: UIMessage[] = said ? [{ id: said.id, role: 'user', parts: [{ type: 'text', text: said.text }] }] : [];
    return parts.some(({ type }) => type !== 'step-start') ? [...asked, { id, role: 'assistant', parts }] : asked;
  });
}
