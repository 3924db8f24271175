import type { Refusal } from '../protocol/errors';
import { iso } from '../protocol/time';
import type { MemberRecord } from '../store/fleets';
import type { Flight } from '../store/records';
import type { Turn } from './turn';

async function updateMember(turn: Turn, fleet: string, update: (member: MemberRecord) => void): Promise<void> {
  const member = await turn.db.members.get(fleet, turn.host.task);
  if (!member) return;
  update(member);
  turn.db.members.put(member);
}

/** Gives the task a hold for each closed fleet hold that covers it, and no other. */
export async function followFleets(turn: Turn): Promise<void> {
  const { fleets } = turn.around;
  const holds = turn.holds('fleet');
  for (const hold of holds.filter(({ id }) => !fleets.some((fleet) => fleet.id === id))) {
    turn.lift(hold, { by: (await turn.db.fleets.get(hold.id))?.release?.by });
    await updateMember(turn, hold.id, (member) => {
      Object.assign(member, { liftedAt: turn.now, validated: turn.verified !== undefined, refusal: undefined });
    });
  }
  for (const { id, name, by, reason, abortAt: deadline } of fleets) {
    const abortAt = deadline === undefined ? undefined : iso(deadline);
    const held = holds.find((hold) => hold.id === id);
    // A repeated pause may have brought the deadline forward. That concerns no task that is sealed.
    if (held && abortAt && turn.task.flights.length > 0) held.abortAt = abortAt;
    if (held || (turn.task.ending && turn.task.flights.length === 0)) continue;
    turn.hold({ kind: 'fleet', id, name, by, reason, abortAt }, { by });
    const drained = turn.task.flights.map(({ step, at }) => ({ step, tool: turn.step(step)?.tool, started: at }));
    turn.db.members.put({ fleet: id, task: turn.host.task, heldAt: turn.now, drained });
  }
}

export async function noteLanded(turn: Turn, flight: Flight): Promise<void> {
  for (const { id } of turn.holds('fleet')) {
    await updateMember(turn, id, ({ drained }) => {
      for (const call of drained) if (call.step === flight.step) call.ended ??= turn.now;
    });
  }
}

export async function noteSealed(turn: Turn): Promise<void> {
  for (const { id } of turn.around.fleets) {
    await updateMember(turn, id, (member) => {
      member.sealedAt ??= turn.now;
      member.pending ??= turn.head.pending.map(({ name }) => name);
    });
  }
}

export async function noteRefused(turn: Turn, { code, message }: Refusal): Promise<void> {
  const { db, now, around, host } = turn;
  const closed = around.fleets.map(({ id }) => id);
  for (const { id } of turn.holds('fleet').filter(({ id }) => !closed.includes(id)))
    await updateMember(turn, id, (member) => (member.refusal = { code, message }));
  // A task whose checkpoint is already damaged cannot take the hold, and the report must have it all the same.
  for (const fleet of closed) {
    if (turn.head.status !== 'paused' || (await db.members.get(fleet, host.task))) continue;
    db.members.put({ fleet, task: host.task, heldAt: now, sealedAt: now, drained: [], refusal: { code, message } });
  }
}
