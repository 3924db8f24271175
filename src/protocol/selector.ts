/** Which tasks a fleet hold or a shared budget covers. A task must fit every field given; no field means all. */
export interface Selector {
  agent?: string;
  tags?: string[];
  scope?: string;
}

/** `agents` are the task's own and its ancestors', so that what covers a parent covers its children. */
export function selects(
  { agent, tags = [], scope }: Selector,
  task: { agents: string[]; tags: string[]; scope?: string },
): boolean {
  const fits = (agent === undefined || task.agents.includes(agent)) && (scope === undefined || task.scope === scope);
  return fits && tags.every((tag) => task.tags.includes(tag));
}

/** Each condition, as its kind and its name. */
export function termsOf({ agent, tags = [], scope }: Selector, quote = (name: string) => name): string[] {
  return [
    ...(scope === undefined ? [] : [`scope ${quote(scope)}`]),
    ...(agent === undefined ? [] : [`agent ${quote(agent)}`]),
    ...tags.map((tag) => `tag ${quote(tag)}`),
  ];
}
