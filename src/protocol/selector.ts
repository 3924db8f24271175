/** Which tasks a fleet hold or a shared budget covers. A task must fit every field given; no field means all. */
export interface Selector {
  agent?: string;
  tags?: string[];
}

/** `agents` are the task's own and its ancestors', so that what covers a parent covers its children. */
export function selects({ agent, tags = [] }: Selector, task: { agents: string[]; tags: string[] }): boolean {
  return (agent === undefined || task.agents.includes(agent)) && tags.every((tag) => task.tags.includes(tag));
}
