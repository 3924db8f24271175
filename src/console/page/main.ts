import type { Session } from '../session';
import type { Health } from '../views';
import { reader, token, watch } from './api';
import { button, field, fill, form, h, live } from './dom';
import { emptyState, refreshTimes } from './format';
import { fleetsScreen } from './fleets';
import { identity, showIdentityAfresh } from './identity';
import { inboxScreen } from './inbox';
import { ignoreRepeatedPresses } from './presses';
import { poll, type Context, type Screen } from './screen';
import { taskScreen } from './task';
import { togetherScreen } from './together';

const links = { inbox: h('a', { href: '#/' }, 'Inbox'), fleets: h('a', { href: '#/fleets' }, 'Fleets') };
const warnings = h('div', { class: 'warnings', role: 'status' });
const main = h('main', { tabindex: '-1' });
const brand = h('span', 'brand', h('span', 'logo'), h('span', {}, 'holdpoint'));
document.body.append(
  h('header', 'top', h('div', {}, brand, h('nav', {}, links.inbox, links.fleets), identity)),
  warnings,
  main,
);

const trouble: { stale?: string; health?: Health } = {};
const showTrouble = live<typeof trouble>(warnings, ({ stale, health }) => {
  const warn = (heading: string, text: string) => h('p', {}, h('b', {}, heading), ' ', text);
  if (stale) return warn('What you see may be out of date.', stale);
  if (health?.server === false)
    return warn('No Temporal server answers.', 'What you see is current, but nothing can be decided until it is back.');
  if (health?.worker === false)
    return warn('No worker is running.', 'What you decide is queued, and is judged in its turn when one starts.');
  return undefined;
});

function tokenForm(): HTMLElement {
  const input = h('input', { type: 'password', required: true, autocomplete: 'off' });
  // People paste the whole link.
  const submit = () => (
    token.set(new URLSearchParams(input.value.trim().split('#')[1]).get('token') ?? input.value.trim()),
    route()
  );
  return form(submit, field('Or paste the token', input), h('button', 'primary', 'Continue'));
}

function problemState(code: string, message: string): HTMLElement {
  const headings: Record<string, string> = {
    'token-required': 'A token is needed',
    'sign-in-required': 'Sign in first',
    'unknown-task': 'No such task',
  };
  const text = message.split('`').map((part, n) => (n % 2 ? h('code', {}, part) : part));
  const state = emptyState(headings[code] ?? 'This could not be loaded', text);
  state.classList.add('problem');
  state.setAttribute('role', 'alert');
  state.append(code === 'token-required' ? tokenForm() : button('Try again', () => location.reload()));
  return state;
}

function screenFor(hash: string, context: Context): Screen {
  const id = /^#\/tasks\/(.+)/.exec(hash)?.[1];
  if (hash === '#/together') return togetherScreen();
  if (id === undefined) return hash.startsWith('#/fleets') ? fleetsScreen() : inboxScreen(context);
  try {
    return taskScreen(decodeURIComponent(id), context);
  } catch {
    return taskScreen(id, context);
  }
}

let session: Session | undefined;
let leave = () => {};

function route(): void {
  const given = new URLSearchParams(location.hash.slice(1)).get('token');
  if (given) {
    token.set(given);
    history.replaceState(null, '', '#/');
  }
  leave();
  scrollTo(0, 0);
  const { hash } = location;
  const current = hash.startsWith('#/fleets') ? links.fleets : links.inbox;
  for (const link of Object.values(links)) link.ariaCurrent = link === current ? 'page' : null;
  const loading = h('div', { class: 'loading', role: 'status', 'aria-label': 'Loading' }, h('i'), h('i'), h('i'));
  fill(main, loading);
  let problem: string | undefined;
  let screen: Screen | undefined;
  let left = false;
  const watching = new AbortController();

  const polling = poll(
    async () => {
      try {
        if (!session) {
          session = await showIdentityAfresh();
          health.now();
        }
        screen ??= screenFor(hash, { session, refresh: () => polling.now() });
        await screen.load();
        if (left) return;
        trouble.stale = problem = undefined;
        if (!screen.element.isConnected) {
          document.title = `${screen.title} · holdpoint`;
          fill(main, screen.element).focus({ preventScroll: true });
          screen.shown?.();
          if (screen.watches) void watch(screen.watches, polling.now, watching.signal);
        }
      } catch (error) {
        if (left) return;
        const { code = 'internal', message } = error as Error & { code?: string };
        // What the reviewer has typed stays, unless they need the form for a new token.
        const keep = screen?.element.isConnected && code !== 'token-required';
        trouble.stale = keep ? message : undefined;
        if (!keep && problem !== message) fill(main, problemState(code, message));
        problem = message;
      }
      showTrouble(trouble);
    },
    () => (screen?.watches && problem === undefined ? 30_000 : 2000),
  );
  leave = () => ((left = true), watching.abort(), polling.stop(), screen?.close?.());
}

// Apart from the screen, since finding that a server is down takes seconds.
const readHealth = reader<Health>('health');
const health = poll(async () => {
  if (session) trouble.health = (await readHealth().catch(() => undefined)) ?? trouble.health;
  showTrouble(trouble);
}, 3000);

addEventListener('hashchange', route);
history.scrollRestoration = 'manual';
ignoreRepeatedPresses();
setInterval(refreshTimes, 1000);
route();
