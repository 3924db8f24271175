/** Left to `npm run test:full`, beside test/full, so that `npm test` stays quick. */
exports.SLOW = [
  'ai/providers',
  'ai/researcher',
  'approvals/policies',
  'audit/commands',
  'budgets/shared',
  'budgets/task',
  'cli/worker',
  'console/page',
  'core/deploys',
  'core/own-worker',
  'effects/business-keys',
  'effects/workers',
  'fleet/examples',
  'fleet/pause',
  'long/length',
  'notify/delivery',
  'rehearsal/rehearse',
  'temporal-ui/browser',
];

/** Run by both commands: small in `npm test`, and at full size in `npm run test:full`. */
exports.SCALED = ['machine/promises', 'fleet/race'];
