// A serverless function that starts a task. docs/reference/deploying.md has the command that bundles it.
import { createClient } from 'holdpoint/client';

// Outside the handler, so that a warm function keeps its connections.
const client = createClient();

export async function handler({ agent, id, input }: { agent: string; id: string; input: unknown }) {
  const task = await client.start(agent, { id, input });
  const waiting = await client.list({ agent, hold: 'approval' });
  return { id: task.id, waiting: waiting.length };
}
