import type { HoldpointClient } from '../client';
import type { Checkpoint } from '../protocol/checkpoint';

/** A task or one of its descendants. `path` is the steps that lead to it, such as `research/`. */
export interface Member {
  path: string;
  checkpoint: Checkpoint;
}

export async function familyOf(client: HoldpointClient, task: string, path = ''): Promise<Member[]> {
  const checkpoint = await client.task(task).checkpoint();
  const children = [...checkpoint.completed, ...checkpoint.pending].flatMap(({ name, child }) =>
    child === undefined ? [] : familyOf(client, child, `${path}${name}/`),
  );
  return [{ path, checkpoint }, ...(await Promise.all(children)).flat()];
}
