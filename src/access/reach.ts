import { z } from 'zod';
import type { Hold, HoldOf } from '../protocol/checkpoint';
import { ignoreDamage } from '../store/encoding';
import type { Db } from '../store/store';

/** `null` is refused, and not taken for "every scope": it is what a lookup gives that has found nothing. */
export const scopesSchema = z
  .array(z.string().regex(/^[^\0]+$/, 'expected the name of a scope'))
  .max(1000)
  .optional();

/** Whether the hold comes from a fleet hold or a shared budget, and so may cover other tenants' tasks too. */
export const isShared = (hold: Hold): hold is HoldOf<'fleet'> | (HoldOf<'budget'> & { scope: 'fleet' }) =>
  hold.kind === 'fleet' || (hold.kind === 'budget' && hold.scope === 'fleet');

/** What a person with these scopes may know of. With no list it is everything, and with an empty one nothing. */
export class Reach {
  constructor(readonly scopes?: string[]) {}

  /** Takes a task, or the selector of a fleet hold or a shared budget. One that has no scope is outside every list. */
  has({ scope }: { scope?: string }): boolean {
    return !this.scopes || (scope !== undefined && this.scopes.includes(scope));
  }

  /** A task within reach can be held by a fleet hold or a shared budget that is not. */
  async hasHold(db: Db, hold: Hold): Promise<boolean> {
    if (!this.scopes || !isShared(hold)) return true;
    const owner = await (hold.kind === 'fleet' ? db.fleets.get(hold.id) : db.budgets.get(hold.name)).catch(
      ignoreDamage,
    );
    return owner !== undefined && this.has(owner.selector);
  }

  /** The hold, or in its place one that says only that the task is held. */
  async veil(db: Db, hold: Hold): Promise<Hold> {
    if (await this.hasHold(db, hold)) return hold;
    const { since, task } = hold;
    return { kind: 'fleet', name: 'set by an operator', id: `outside-${since}`, since, ...(task && { task }) };
  }

  /** A verdict's words, less those that can name such a hold. */
  veilWords(message: string, code?: string): string {
    if (!this.scopes) return message;
    if (code === 'over-budget' || code === 'still-held')
      return `Refused (${code}): the task has another hold. Nothing was changed.`;
    return message.replace(/ Still to do: .*/s, '');
  }
}
