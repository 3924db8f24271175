// The program of a rehearsal's worker processes. Each serves one part of one run.
import { DefaultLogger, NativeConnection, Runtime } from '@temporalio/worker';
import { agentsByName, type Agent } from '../agent/agent';
import { setModelCallInterceptor } from '../agent/model-calls';
import { loadAgents } from '../load';
import { parse } from '../protocol/parse';
import { createWorker, type HoldpointWorker } from '../worker';
import { openChannel, type Handlers, type RehearsalSide, type Setup, type WorkerSide } from './channel';
import { codecsOf, settingsOf } from './staging';
import { scriptName, wrapAgent } from './wrap';
import { notingWrites, watchRequests } from './writes';

async function findAgent({ module, agent: name }: Pick<Setup, 'module' | 'agent'>): Promise<Agent> {
  const agents = await loadAgents(module);
  const children = new Set([...agents.values()].flatMap(({ tools }) => Object.values(tools)));
  const [only, ...others] = [...agents.values()].filter((agent) => !children.has(agent));
  const agent = name === undefined ? others.length === 0 && only : agents.get(name);
  if (agent) return agent;
  const problem = name === undefined ? 'has several agents' : `has no agent ${name}`;
  throw new Error(`${module} ${problem}. Name one of: ${[...agents.keys()].join(', ')}.`);
}

let worker: HoldpointWorker | undefined;

const handlers: Handlers<WorkerSide> = {
  async describe({ input, ...about }) {
    const root = await findAgent(about);
    parse(root.input, input, 'input', (problem) => new Error(`The input does not fit agent ${root.name}: ${problem}.`));
    const effects = [...agentsByName([root]).values()].flatMap((agent) =>
      Object.entries(agent.tools).flatMap(([name, code]) => {
        if (code.kind !== 'effect') return [];
        const { retryWithin, lookup } = code.recover ?? {};
        return { name: scriptName(root, agent, name), retries: Boolean(retryWithin), looksUp: Boolean(lookup) };
      }),
    );
    return { agent: root.name, effects };
  },

  async serve(setup) {
    const { connectionOptions, namespace } = settingsOf(setup.temporal);
    const [root, codecs] = [await findAgent(setup), await codecsOf(setup.temporal)];
    worker = await createWorker({
      agents: [wrapAgent(root, setup, ask)],
      store: setup.temporal.store,
      taskQueue: setup.run,
      codecs,
      temporal: {
        connection: await NativeConnection.connect(connectionOptions),
        namespace,
        stickyQueueScheduleToStartTimeout: '1s',
      },
    });
    void worker.run();
  },

  shutdown: () => worker?.shutdown(),
};

const ask = openChannel<WorkerSide, RehearsalSide>(process as Required<NodeJS.Process>, () => handlers);

setModelCallInterceptor(async (about, make) => {
  const recorded = await ask('replayModel', about);
  if (recorded) return recorded.reply;
  // A model is called by POST, which says nothing against the plan.
  const reply = await notingWrites(new Set(), make);
  await ask('recordModel', { ...about, reply });
  return reply;
});
watchRequests();
Runtime.install({ logger: new DefaultLogger('ERROR'), shutdownSignals: [] });
// Not `exit`, which waits for Temporal's threads.
process.on('disconnect', () => process.kill(process.pid, 'SIGKILL'));
