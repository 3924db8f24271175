import type { Session } from '../session';
import type { Command } from '../commands';
import { declaredName, Problem, readOnce } from './api';
import { field, fill, h } from './dom';
import { badge, money } from './format';

/** The corner of the header that says who decides. Tabs share a sign-in and a typed name, so it can go out of date. */
export const identity = h('div', 'who');
const typed = h('input', { maxlength: '200', placeholder: 'Your name', autocomplete: 'username' });
typed.addEventListener('input', () => declaredName.set(typed.value));
let shown: Session | undefined;

export async function showIdentityAfresh(): Promise<Session> {
  const { name, role, authenticated, currency } = (shown = await readOnce<Session>('session'));
  money.currency = currency;
  typed.value = declaredName.get() ?? name;
  if (authenticated || role === 'viewer') {
    const viewer = role === 'viewer' && badge('plain', 'Viewer');
    fill(identity, authenticated && h('span', { title: 'Signed in' }, name), viewer);
  } else fill(identity, field('Deciding as', typed));
  return shown;
}

/** The name that the header shows, to go with a command. The server checks a sign-in against it. */
export function signature(): Pick<Command, 'by' | 'signedInAs'> {
  if (shown?.authenticated) return { signedInAs: shown.name };
  const latest = declaredName.get() ?? typed.value;
  if (latest === typed.value) return { by: latest };
  const problem = `This page showed "${typed.value}", but another tab has changed the name to "${latest}"`;
  throw new Problem('name-changed', `${problem}. Nothing was sent. Decide again if that is right.`);
}
