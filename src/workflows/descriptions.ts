import type { CommandName } from '../protocol/names';

/** What the Temporal UI shows beside each signal and query. */
export const SIGNAL_DESCRIPTIONS: Record<CommandName, string> = {
  pause: 'Let running steps finish, then seal a checkpoint. No input, or {"by": "you", "reason": "why"}',
  resume: 'Validate the checkpoint and go on. No input, or {"by": "you"}',
  approve: 'Let one call run. {"request": "req-…", "by": "you"}',
  reject: 'Turn down a call, or give up on a failed one. {"request": "req-…", "by": "you", "reason": "why"}',
  resolve: 'Say whether an effect in doubt happened. {"request": "req-…", "by": "you", "applied": true, "result": …}',
  budget: 'Set new limits. {"steps": 100}, or cents, tokens, time or repeats',
  message: 'Give the agent something to read. "text", or {"by": "you", "body": …}',
  interrupt: 'End the turn: withdraw the steps that have not begun, and wait for a message. No input, or {"by": "you"}',
  cancel: 'Let running steps finish, undo what can be, and end the task. No input, or {"by": "you", "undo": false}',
};

export const WAKE_DESCRIPTION = 'Used by holdpoint: has the task look at the store again. Harmless.';
export const CHECKPOINT_DESCRIPTION = "The task's status, holds, pending steps and the rest of its inventory.";
export const VERDICT_DESCRIPTION = "Used by holdpoint's client: the verdict on the command with this id.";
