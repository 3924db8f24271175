import { isShared } from '../access/reach';
import { isOmitted } from '../protocol/calls';
import { shortId } from '../protocol/digest';
import type { LiveEvent } from '../protocol/events';
import type { Json } from '../protocol/json';
import { BUILT_IN } from '../protocol/names';
import { holdId } from '../protocol/status';
import type { Shown } from './options';
import { Turn } from './turn';

// All that the browser is told is made here, from the task's events, so this is the one place that decides what it sees.

type Of<Type extends LiveEvent['type']> = LiveEvent & { type: Type };

interface Call {
  id: string;
  tool: string;
  input: Json;
  /** Its tool is an agent, whose input and result the browser does not get. */
  isClosed: boolean;
  shownIn?: Turn;
}

interface Request {
  id: string;
  task: string;
  /** Absent if the browser does not get the call. */
  call?: Call;
  /** It is the user's to answer, and they have not. */
  isTheirs: boolean;
  isAnswered?: true;
  shownIn?: Turn;
}

export interface Viewer {
  task: string;
  user: string;
  /** They have `scopes`, and so get no reason of a hold that covers other tasks too. */
  isScoped: boolean;
  show: Shown;
  canReset: boolean;
}

const OUTCOMES = {
  failed: 'The call failed.',
  rejected: 'The call was rejected.',
  withdrawn: 'The call was withdrawn.',
};
const HIDDEN_TOOLS: string[] = Object.values(BUILT_IN);

export class Conversation {
  readonly turns: Turn[] = [];
  /** The open approvals. */
  readonly requests = new Map<string, Request>();
  cursor?: string;
  hasEnded = false;
  private readonly calls = new Map<string, Call>();
  private readonly replies = new Map<string, Turn>();
  private closed?: Request;
  private isPaused = false;
  private askings = 0;

  constructor(private readonly viewer: Viewer) {}

  /** Whether nothing more comes in the turn until the user acts. `useChat` sends an approval only once the stream has ended. */
  isAtRest(turn: Turn): boolean {
    if (turn.isPast) return turn.drafts.size === 0;
    return this.isPaused && [...this.requests.values()].some(({ isTheirs }) => isTheirs);
  }

  hear(event: LiveEvent): void {
    this.cursor = event.cursor;
    const { task, show, canReset } = this.viewer;
    const isOwn = event.task === task;
    switch (event.type) {
      case 'held':
      case 'lifted':
        return this.onHold(event);
      case 'verdict':
        return this.onVerdict(event);
      case 'reply-started':
        return isOwn || show.children ? this.onReply(event.reply) : undefined;
      case 'text':
      case 'reasoning':
        if (event.type === 'text' || show.reasoning)
          this.replies.get(event.reply)?.write(event.reply, event.type, event.text);
        return;
      case 'reply-saved':
      case 'reply-withdrawn':
        return this.replies.get(event.reply)?.end(event.reply, event.type === 'reply-withdrawn', canReset);
      case 'step-planned':
      case 'step-started':
      case 'step-ended':
        return isOwn || show.children ? this.onStep(event) : undefined;
      default:
        return isOwn ? this.onOwn(event) : undefined;
    }
  }

  /** The turn that is under way. The agent may begin one unasked, such as when a timer fires. */
  private current(): Turn {
    const last = this.turns.at(-1);
    return last && !last.isPast ? last : this.begin();
  }

  private begin(said?: Turn['said']): Turn {
    this.endTurn();
    const turn = new Turn(shortId('reply', this.viewer.task, this.turns.length), said);
    this.turns.push(turn);
    return turn;
  }

  private endTurn(): void {
    const last = this.turns.at(-1);
    if (last) last.isPast = true;
  }

  private onReply(reply: string): void {
    const turn = this.current();
    this.replies.set(reply, turn);
    turn.begin(reply);
    // `useChat` looks for answers only in the last step, so the user's open requests must be shown again.
    for (const request of this.requests.values()) if (request.isTheirs) delete request.shownIn;
  }

  private onOwn(event: LiveEvent): void {
    if (event.type === 'turn-ended') this.endTurn();
    if (event.type === 'status') this.isPaused = event.status === 'paused';
    if (event.type === 'status' && this.isPaused) this.showRequests();
    // An operator's messages are for the agent.
    if (event.type === 'message' && event.by === this.viewer.user && event.id && typeof event.body === 'string') {
      for (const request of this.requests.values()) if (!request.isTheirs) this.review(request, 'moved');
      this.isPaused = false;
      this.begin({ id: event.id, text: event.body });
    }
    if (event.type !== 'ended') return;
    for (const call of this.calls.values())
      if (call.shownIn)
        this.show(call).add({ type: 'tool-output-error', toolCallId: call.id, errorText: 'The chat has ended.' });
    this.current().data('ended', 'ended', { status: event.status });
    this.endTurn();
    this.hasEnded = true;
  }

  /** Puts the call in the current turn, if it is not there. A page cannot change a message that has ended. */
  private show(call: Call, again = false): Turn {
    const turn = this.current();
    if (call.shownIn !== turn || again)
      turn.add({ type: 'tool-input-available', toolCallId: call.id, toolName: call.tool, input: call.input });
    return (call.shownIn = turn);
  }

  private onStep(event: Of<'step-planned' | 'step-started' | 'step-ended'>): void {
    const id = shortId('call', event.task, event.step);
    if (event.type === 'step-planned' && !HIDDEN_TOOLS.includes(event.tool)) {
      const isClosed = event.kind === 'agent' && !this.viewer.show.children;
      this.calls.set(id, { id, tool: event.tool, input: isClosed ? {} : event.input, isClosed });
    }
    const call = this.calls.get(id);
    if (!call || event.type === 'step-planned') return;
    const turn = this.show(call);
    if (event.type !== 'step-ended') return;
    this.calls.delete(id);
    if (event.outcome === 'done')
      turn.add({ type: 'tool-output-available', toolCallId: id, output: call.isClosed ? null : event.result });
    else if (event.outcome === 'rejected' && event.by === this.viewer.user)
      turn.add({ type: 'tool-output-denied', toolCallId: id });
    else turn.add({ type: 'tool-output-error', toolCallId: id, errorText: OUTCOMES[event.outcome] });
  }

  private onHold(event: Of<'held' | 'lifted'>): void {
    const { hold, task } = event;
    const { user, show } = this.viewer;
    if (hold.kind !== 'approval') {
      // A hold on a chat that is idle must not look like a reply.
      const turn = show.holds && task === this.viewer.task && this.turns.at(-1);
      const data = {
        kind: hold.kind,
        reason: isShared(hold) && this.viewer.isScoped ? undefined : hold.reason,
        lifted: event.type === 'lifted',
      };
      if (turn) turn.data('hold', shortId('hold', holdId(hold)), data);
    } else if (event.type === 'held') {
      const { input, policy } = event;
      const call = this.calls.get(shortId('call', task, hold.step));
      if (call && input !== undefined) call.input = input;
      // An exact match, so that nobody passes for an approver by signing up with a name that looks the same.
      const mayDecide = !policy?.notStarter && Boolean(policy?.inline === true || policy?.approvers?.includes(user));
      const request = { id: hold.request, task, call, isTheirs: mayDecide && call !== undefined && !isOmitted(input) };
      this.requests.set(request.id, request);
      if (!request.isTheirs) this.review(request, 'waiting');
    } else {
      const request = (this.closed = this.requests.get(hold.request));
      this.requests.delete(hold.request);
      this.isPaused = false;
      if (request?.isTheirs) this.unask(request);
      else if (request) this.review(request, 'closed');
    }
  }

  private onVerdict({ verdict: { request: id = '', by, outcome } }: Of<'verdict'>): void {
    if (outcome !== 'accepted') return;
    const request = this.requests.get(id);
    if (request?.isTheirs && by === this.viewer.user) {
      // The user has approved, but the request is still open, so it needs someone else's approval too.
      request.isAnswered = true;
      this.unask(request);
      this.review(request, 'waiting');
    }
    if (this.closed?.id === id && by !== this.viewer.user && this.viewer.show.reviewers)
      this.review(this.closed, 'closed', by);
  }

  private unask(request: Request): void {
    request.isTheirs = false;
    if (request.call) this.show(request.call, true);
  }

  private review(request: Request, state: 'waiting' | 'moved' | 'closed', by?: string): void {
    const turn = request.call && state !== 'moved' && !by ? this.show(request.call) : this.current();
    request.shownIn = turn;
    turn.data('review', request.id, { state, toolCallId: request.call?.id, by });
  }

  /** The user's own come last and in a step of their own, since `useChat` sends answers when all of the last step has one. */
  private showRequests(): void {
    const unshown = [...this.requests.values()].filter(({ shownIn }) => shownIn !== this.current());
    for (const request of unshown) if (!request.isTheirs) this.review(request, 'waiting');
    const theirs = unshown.filter(({ isTheirs }) => isTheirs);
    if (theirs.length > 0) this.current().add({ type: 'start-step' });
    for (const request of theirs) {
      if (!request.call) continue;
      request.shownIn = this.show(request.call, true);
      // `useChat` answers in the first message that has the id, so each showing needs its own.
      const approvalId = `${request.id}.${++this.askings}`;
      request.shownIn.add({ type: 'tool-approval-request', approvalId, toolCallId: request.call.id });
    }
  }
}
