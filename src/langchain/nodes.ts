import type { RunnableConfig } from '@langchain/core/runnables';
import { isGraphInterrupt } from '@langchain/langgraph';
import { TaskFailure } from '../agent/errors';
import { shortId } from '../protocol/digest';
import { isObject } from '../protocol/json';
import { failureOf, hopeless } from '../wrap/failures';
import type { Live } from '../wrap/live';
import { never } from '../wrap/session';
import { textOf } from '../wrap/tools';
import { here, impatient, places, type Visit, type Watch } from './place';
import { asStep } from './tools';
import { decode, encode, messagesIn, turnsOf } from './values';
import { watched } from './watch';

export type Invoke = (state: unknown, config: RunnableConfig) => Promise<unknown>;

export const strayTool = (caller: string, tool: string) =>
  `${caller} calls ${tool} itself, where it cannot be a step, so the call was not made. Put the tool among the agent's ` +
  "tools or in a ToolNode, or name a graph's node in `tools`, so that it runs whole as one effect.";

/** A node that may run again on each replay. If it comes to call a model, it is dropped and runs whole, as one recorded step. */
export function repeatable(name: string, invoke: Invoke): Invoke {
  return (state, config) =>
    new Promise((resolve, reject) => {
      const place = here();
      const { session } = place;
      const visit = place.visit as Visit;
      let isDropped = false;

      async function record(model: string) {
        const stored = await visit.models.record('whole', async (context) => {
          const { signal } = context;
          const again: Visit = { ...visit, replies: [...visit.replies] };
          const tools: Parameters<typeof watched>[2] = (end) => {
            const refuse = (problem: string) => end(hopeless(problem));
            again.within = { signal, refuse };
            return { toolStarts: (_, tool) => refuse(strayTool(`Node ${name}`, tool)) };
          };
          try {
            return encode(
              await watched({ ...place, visit: again }, context, tools, () => invoke(state, { ...config, signal })),
            );
          } catch (error) {
            throw isGraphInterrupt(error) ? hopeless(interrupted(`Node ${name}`)) : failureOf(model, error);
          }
        });
        resolve(decode(stored));
      }

      const watch: Watch = {
        modelStarts(_, model) {
          if (!isDropped) record(model).catch(reject);
          isDropped = true;
          return never();
        },
        toolStarts: (_, tool) => session.refuse(strayTool(`Node ${name}`, tool)),
      };
      // A timer of the node's own may end the dropped run, and what comes of that is not the node's result.
      places.run({ ...place, watch }, invoke, state, config).then(
        (update) => isDropped || resolve(update),
        (error: Error) => isDropped || reject(error),
      );
    });
}

export const interrupted = (who: string) =>
  `${who} called interrupt(), which holdpoint cannot resume. Give the tool or node that acts \`approval\` in \`tools\` instead.`;

/** A node that runs whole as one step. Its input is the state, with only the last of the messages. */
export function wholeStep(name: string, invoke: Invoke, breakpoint: boolean): Invoke {
  return async (state, config) => {
    const place = here();
    const { messages, ...fields } = isObject(state) ? state : { state };
    const turns = turnsOf(messagesIn(messages));
    const input = encode({ ...fields, ...(turns.length > 0 ? { message: turns.at(-1) } : { messages }) });
    const live: Live = async (_, context) =>
      encode(await asStep(place, context, config, 'node', (config) => invoke(state, config)));
    const ended = await place.session.tool(name, input, () => breakpoint, live);
    // A graph has no way to hear that a node did not run.
    return ended.outcome === 'done'
      ? decode(ended.result)
      : place.session.halt(new TaskFailure(`Node ${name}: ${textOf(ended)}`));
  };
}

/** Where a run of this node takes place. Runs that go side by side each have their own session. */
function placeOf(name: string, state: unknown, { metadata = {} }: RunnableConfig, isAgent: boolean) {
  const outer = here();
  const [how, index] = (metadata.langgraph_path ?? []) as unknown[];
  const nth = how === '__pregel_push' ? Number(index) + 1 : 1;
  const own = isAgent ? outer.session : outer.session.lane(name);
  const path = `${outer.path}/${String(metadata.langgraph_step)}:${name}:${nth}`;
  const visit: Visit = {
    models: outer.session.forCall(nth).branch(name),
    hasOneCall: 'lg_tool_call' in Object(state),
    steps: new Map(),
    outcomes: new Map(),
    unfinished: new Set(),
    replies: [],
  };
  return { ...outer, session: own.forCall(nth), path, visit };
}

/** What every node does around its own code. */
export function visited(name: string, invoke: Invoke, isAgent: boolean): Invoke {
  return async (state, config) => {
    const place = placeOf(name, state, config, isAgent);
    const messages = messagesIn(state);
    if (messages.length > 0) place.root.converse(turnsOf(messages));
    // A `Send` can bring a timeout of its own, which cannot be turned off. Only a node that has one is given `heartbeat`.
    const giveUp = () => void impatient(place, `Node ${name}`);
    if ('heartbeat' in config) config.signal?.addEventListener('abort', giveUp);
    const ran = places.run(place, invoke, state, config);
    await ran.catch(() => undefined);
    config.signal?.removeEventListener('abort', giveUp);
    if (place.visit.unfinished.size > 0) return impatient(place, `Node ${name}`);
    // LangGraph would give these random ids, and a recorded update may refer to them.
    for (const [n, message] of messagesIn(await ran).entries())
      if (!message.id) message._updateId(shortId('hp', place.path, n));
    return ran;
  };
}
