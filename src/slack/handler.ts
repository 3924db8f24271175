import type { IncomingMessage, ServerResponse } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import { accessFor } from '../access/access';
import { scopesSchema } from '../access/reach';
import { aFunction } from '../agent/options';
import { HoldpointError, Refusal } from '../client';
import { Denial } from '../http/denial';
import { whole, type Incoming, type Outgoing } from '../http/exchange';
import { nodeHandler } from '../http/node';
import { inert } from '../notify/describe';
import { fit } from '../notify/slack';
import { shortId } from '../protocol/digest';
import { nameSchema, parseDefinition } from '../protocol/parse';
import { connectionSchema, slackClient, type SlackConnection } from './api';
import { interactionOf, type Interaction } from './interaction';
import { ACTIONS, reasonDialog } from './message';

export interface SlackReviewer {
  /** As your policies have it in `approvers`. */
  name: string;
  /** With a list, they can decide nothing outside it. */
  scopes?: string[];
}

export interface SlackHandlerOptions extends SlackConnection {
  signingSecret: string;
  /** Says who a Slack user is, or gives nothing if they may not decide. `team` is their own workspace, which in a shared channel may not be yours. */
  identify: (user: {
    id: string;
    team?: string;
  }) => SlackReviewer | null | undefined | Promise<SlackReviewer | null | undefined>;
  /** Gets unexpected errors. They go to stderr, unless set. */
  onError?: (error: unknown) => void;
}

/** In milliseconds. Slack wants its answer in three seconds, and a slower verdict is waited for afterwards. */
const ANSWER_WITHIN = 2000;

const optionsSchema = connectionSchema.extend({
  signingSecret: z.string().min(1),
  identify: aFunction,
  onError: aFunction.optional(),
});
const reviewerSchema = z.object({ name: z.string().trim().pipe(nameSchema), scopes: scopesSchema });

interface Click {
  command: 'approve' | 'reject';
  task: string;
  request: string;
  channel: string;
  reason?: string;
}

/** The app's Request URL for interactivity, as a handler for your own Node or Express server. */
export function createSlackHandler(
  options: SlackHandlerOptions,
): (request: IncomingMessage, response: ServerResponse) => void {
  parseDefinition(optionsSchema, options, 'createSlackHandler');
  const { client, signingSecret, identify, onError = console.error } = options;
  const slack = slackClient(options);

  /** Gives what to tell whoever clicked. */
  async function judge(
    { user, team, signature }: Interaction,
    { command, task, request, reason }: Click,
  ): Promise<string> {
    try {
      const person = await identify({ id: user.id, team: user.team_id ?? team?.id });
      if (!person) return 'You are not one of the people who can decide this. Nothing was changed.';
      const { name: by, scopes } = parseDefinition(reviewerSchema, person, 'identify()');
      // A request that is replayed has the same signature, and so is the same command.
      const sender = { by, reason, authenticated: true, id: shortId('slack', signature), timeout: '20s' } as const;
      return (await accessFor(client, scopes).command(task, (handle) => handle[command](request, sender))).message;
    } catch (error) {
      if (error instanceof Refusal) return error.message;
      if (error instanceof HoldpointError && error.code === 'unknown-task')
        return 'There is no such request that you can decide. Nothing was changed.';
      if (error instanceof HoldpointError && error.tookEffect === 'queued')
        return 'Your answer is queued. A worker will judge it in its turn, and may refuse it.';
      onError(error);
      return 'Your answer may not have arrived. It is safe to give it again.';
    }
  }

  async function decide(interaction: Interaction, click: Click): Promise<void> {
    const text = fit(inert(await judge(interaction, click)));
    await slack.chat.postEphemeral({ channel: click.channel, user: interaction.user.id, text, parse: 'none' });
  }

  function act(interaction: Interaction): Promise<unknown> {
    if (interaction.type === 'view_submission') {
      const [task, request, channel] = interaction.view.private_metadata;
      return decide(interaction, {
        command: 'reject',
        task,
        request,
        channel,
        reason: interaction.view.state.values.reason.reason.value?.trim(),
      });
    }
    const {
      actions: [
        {
          action_id: action,
          value: [task, request],
        },
      ],
      channel,
      trigger_id,
    } = interaction;
    if (action === ACTIONS.approve)
      return decide(interaction, { command: 'approve', task, request, channel: channel.id });
    // The trigger lasts three seconds, so who they are is asked when they submit. The dialog shows nothing of the task.
    return slack.views.open({ trigger_id, view: reasonDialog(JSON.stringify([task, request, channel.id])) });
  }

  async function serve(request: Incoming): Promise<Outgoing> {
    const interaction = await interactionOf(request, signingSecret);
    if (interaction?.type === 'view_submission' && !interaction.view.state.values.reason.reason.value?.trim())
      return whole(
        200,
        'application/json',
        JSON.stringify({ response_action: 'errors', errors: { reason: 'Give a reason.' } }),
      );
    if (interaction)
      await Promise.race([act(interaction).catch(onError), sleep(ANSWER_WITHIN, undefined, { ref: false })]);
    return whole(200, 'text/plain', '');
  }

  return nodeHandler((request) =>
    serve(request).catch((error: unknown) => {
      if (error instanceof Denial) return whole(error.status, 'text/plain', error.message);
      if (!request.signal.aborted) onError(error);
      return whole(500, 'text/plain', 'The server met an error, which is in its log.');
    }),
  );
}
