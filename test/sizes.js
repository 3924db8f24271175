/** Left to `npm run test:full`, beside test/full, so that `npm test` stays quick. */
exports.SLOW = [
  'ai/providers',
  'ai/researcher',
  'approvals/policies',
  'audit/commands',
  'audit/prune',
  'budgets/shared',
  'budgets/task',
  'cli/story',
  'cli/usage',
  'cli/worker',
  'console/page',
  'core/deploys',
  'core/own-worker',
  'docs/docs',
  'effects/business-keys',
  'effects/workers',
  'fleet/cli',
  'fleet/pause',
  'long/children',
  'long/length',
  'notify/delivery',
  'notify/metrics',
  'rehearsal/rehearse',
  'temporal-ui/browser',
];

/** Run by both commands: small in `npm test`, and at full size in `npm run test:full`. */
exports.SCALED = ['machine/promises', 'fleet/race'];
