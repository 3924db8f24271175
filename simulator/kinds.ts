import { PLACES } from './execution';

// Every kind of fault, with how often it strikes where it can, in a round of average violence.

const OF_MACHINES = {
  kill: 0.008,
  zombie: 0.008,
  stall: 0.006,
  'lost call': 0.06,
  'late call': 0.1,
  'repeated call': 0.1,
  'lost reply': 0.06,
  'late reply': 0.1,
  'false timeout': 0.02,
  throttled: 0.06,
  'lost connection': 0.08,
  'slow store': 0.06,
  'failed commit': 0.05,
  'lost commit answer': 0.06,
  'codec error': 0.015,
  'lost post': 0.15,
  'lost post answer': 0.15,
  'late post': 0.15,
  'skewed timer': 0.15,
  'skewed worker clock': 0.3,
};

const OF_PROVIDERS = {
  'lost request': 0.3,
  'late request': 0.45,
  'refused request': 0.2,
  'lost response': 0.4,
  'late response': 0.4,
  'failed lookup': 0.15,
  'late lookup': 0.45,
  'failed tool or plan': 0.08,
  'hung tool or plan': 0.06,
};

const OF_PEOPLE = {
  'skewed client clock': 0.25,
  'late command': 0.12,
  'repeated command': 0.4,
  'changed code': 0.1,
  reset: 0.08,
  restore: 0.05,
  'damaged checkpoint': 0.1,
  'wrong checkpoint': 0.1,
};

/** Each round multiplies a family's rates by one of its `violence`. */
export const FAMILIES = [
  { rates: OF_MACHINES, violence: [0.2, 0.5, 1, 1, 2] },
  { rates: OF_PROVIDERS, violence: [0.5, 1, 1.5, 1.5] },
  { rates: OF_PEOPLE, violence: [0.5, 1, 1, 2] },
] as const;

export const FAULTS = { ...OF_MACHINES, ...OF_PROVIDERS, ...OF_PEOPLE };
export type Fault = keyof typeof FAULTS;

/** What a run must get into to be worth something. Most are named after entries of the audit trail. */
export const CORNERS = [
  ...PLACES.filter((place) => place !== 'codec').map((place) => `killed: ${place}`),
  ...['task completed', 'task cancelled', 'child completed', 'message', 'continued as new'],
  ...['approved', 'edited', 'rejected', 'escalated', 'forwarded', 'asked again after a migration', 'migrated'],
  ...['held: operator', 'held: fleet', 'held: task budget', 'held: shared budget', 'held: in-doubt', 'held: failure'],
  ...['result from ledger', 'result from lookup', 'result from person', 'retried under its key', 'late evidence'],
  ...['resolved as not applied', 'interrupted', 'restored', 'repaired', 'query compared with the store'],
  ...['effect chained', 'planned inside a transaction', 'recorded though timed out'],
  ...['task failed', 'child failed', 'function completed', 'function cancelled', 'function failed'],
  ...['race lost', 'closure recorded', 'asked for again', 'undone on request', 'undone for a child'],
  ...['undo held: approval', 'undo held: in-doubt', 'undo held: failure', 'undo rejected', 'undo failed'],
  ...["undone after a budget's hold", 'undone though reused', 'key already undone'],
  ...['refused: too-early', 'refused: checkpoint-corrupt', 'refused: checkpoint-missing', 'refused: seal-required'],
  ...['refused: already-decided', 'refused: invalid-command', 'refused: superseded'],
];
