import { fitPending, isOmitted, type Standing } from '../protocol/calls';
import type { Checkpoint } from '../protocol/checkpoint';
import { signalsIn } from './inbox';
import { runningSteps, type State } from './machine';
import { bytesOf } from './payloads';
import { problemOf, troubleIn } from './problem';

/** Temporal fails a query result over 2 MiB, and a codec may add to it. */
const ROOM = 1_450_000;

const sizeOf = (value: unknown) => bytesOf(JSON.stringify(value));

function omissions(checkpoint: Checkpoint, { snapshot }: State): string[] {
  if (!snapshot) return ['input', 'pending', 'completed', 'state', 'conversation', 'artifacts', 'queues', 'messages'];
  const { completed, conversation, totals = {} } = snapshot.excerpt;
  const omitted: string[] = snapshot.moreHolds ? ['some holds'] : [];
  const check = (path: string, value: unknown) => isOmitted(value) && omitted.push(path);
  const missing = (what: string, count = 0) => count > 0 && omitted.push(`${count} of ${what}`);

  for (const part of ['input', 'state', 'result'] as const) check(part, checkpoint[part]);
  for (const step of [...checkpoint.pending, ...checkpoint.completed]) {
    check(`input of step ${step.name}`, step.input);
    check(`result of step ${step.name}`, 'result' in step && step.result);
  }
  checkpoint.conversation.forEach((turn, index) => check(`conversation[${index + (conversation?.from ?? 0)}]`, turn));
  checkpoint.messages.forEach(({ body }, index) => check(`messages[${index}]`, body));
  missing('the earliest completed steps', completed?.from);
  missing('the earliest turns of the conversation', conversation?.from);
  missing('the latest messages', (totals.messages ?? 0) - checkpoint.messages.length);
  for (const part of ['artifacts', 'queues'] as const) {
    for (const [name, value] of Object.entries(checkpoint[part])) check(`${part}.${name}`, value);
    missing(`the ${part}`, (totals[part] ?? 0) - Object.keys(checkpoint[part]).length);
  }
  return omitted;
}

/** The answer to the `checkpoint` query. If nothing is `omitted` and it has a seal, it is the sealed checkpoint itself. */
export function checkpointOf(state: State, task: string, agent: string): Checkpoint {
  const { snapshot, verdicts } = state;
  const excerpt = snapshot?.excerpt ?? {};
  // An activity keeps the name of its first step while it goes on to others.
  const running = runningSteps(state).filter((step) => snapshot?.pending.some(({ name }) => name === step));
  const head = snapshot?.head ??
    state.head ?? {
      ...({ format: 1, status: 'running' } as const),
      ...{ task, agent: { name: agent, version: 0 }, tags: [], epoch: 0, sequence: 0, holds: [], budget: {} },
      ...{ spend: { micros: 0, tokens: 0, steps: 0, time: 0 }, audit: { entries: 0, hash: '' } },
    };
  const stopping = head.status === 'running' && state.queued.stops > 0;
  const checkpoint: Checkpoint = {
    ...head,
    status: stopping ? 'draining' : head.status,
    problem: problemOf(state),
    running: running.length > 0 && !head.seal ? running : undefined,
    // Each view keeps its own steps within bounds, but the snapshot adds views up.
    pending: fitPending(snapshot?.pending ?? [], ROOM / 2, sizeOf),
    verdicts,
    input: excerpt.input ?? null,
    result: excerpt.result,
    state: excerpt.state ?? null,
    completed: excerpt.completed?.items ?? [],
    conversation: excerpt.conversation?.items ?? [],
    artifacts: excerpt.artifacts ?? {},
    queues: excerpt.queues ?? {},
    messages: excerpt.messages ?? [],
  };
  const omitted = omissions(checkpoint, state).slice(0, 200);
  for (const [part, empty] of Object.entries({
    completed: [],
    conversation: [],
    artifacts: {},
    queues: {},
    result: undefined,
  })) {
    if (sizeOf(checkpoint) <= ROOM) break;
    Object.assign(checkpoint, { [part]: empty });
    omitted.push(part);
  }
  return omitted.length > 0 ? { ...checkpoint, omitted } : checkpoint;
}

export function standingOf(state: State, id: unknown): Standing {
  const head = state.snapshot?.head;
  return {
    status: head?.status,
    agentFound: head && head.agent.version > 0,
    known: state.known,
    // Only what keeps a command waiting, since a client gives up on it.
    problem: state.problem ?? troubleIn(state, 'control'),
    queued: [...signalsIn(state), ...state.deferred].some((signal) => signal.id === (id ?? signal.id)),
    verdict: state.verdicts.find((verdict) => verdict.id === id),
  };
}
