import type { CompletedStep, Inventory, Message } from './checkpoint';
import type { Json } from './json';

/** One entry in the log from which a task's inventory is rebuilt. Absent fields change nothing. */
export interface Change {
  /** Starts the log afresh: at the task's start, after a migration and after a repair. */
  replace?: Inventory;
  completed?: CompletedStep;
  state?: Json;
  conversation?: { keep: number; append: Json[] };
  /** `null` removes an entry. */
  artifacts?: Record<string, Json>;
  queues?: Record<string, Json>;
  message?: Message;
  read?: number;
  result?: Json;
}

export function newInventory(input: Json = null, state: Json = null): Inventory {
  return { input, completed: [], state, conversation: [], artifacts: {}, queues: {}, messages: [] };
}

export function patch(entries: Record<string, Json>, changes: Record<string, Json> = {}): void {
  for (const [name, value] of Object.entries(changes)) {
    // Plain assignment would swallow an entry named __proto__.
    if (value !== null)
      Object.defineProperty(entries, name, { value, enumerable: true, writable: true, configurable: true });
    else Reflect.deleteProperty(entries, name);
  }
}

/** A copy that later changes to the original do not reach. The values themselves are shared. */
export function copyInventory(inventory: Inventory): Inventory {
  const { completed, conversation, artifacts, queues, messages } = inventory;
  return {
    ...inventory,
    completed: [...completed],
    conversation: [...conversation],
    artifacts: { ...artifacts },
    queues: { ...queues },
    messages: [...messages],
  };
}

/** Changes `inventory` in place, so that a step costs the same however much came before it. */
export function applyChange(inventory: Inventory, change: Change): void {
  if (change.replace) Object.assign(inventory, copyInventory(change.replace));
  if (change.completed) inventory.completed.push(change.completed);
  if (change.state !== undefined) inventory.state = change.state;
  if (change.conversation) {
    inventory.conversation.splice(change.conversation.keep);
    for (const turn of change.conversation.append) inventory.conversation.push(turn);
  }
  patch(inventory.artifacts, change.artifacts);
  patch(inventory.queues, change.queues);
  if (change.message) inventory.messages.push(change.message);
  if (change.read) inventory.messages.splice(0, change.read);
  if (change.result !== undefined) inventory.result = change.result;
}
