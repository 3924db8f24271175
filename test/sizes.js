/** Left to `npm run test:full`, beside test/full, so that `npm test` stays quick. */
exports.SLOW = ['rehearsal/rehearse', 'ai/providers', 'budgets/shared', 'core/own-worker'];

/** Run by both commands: small in `npm test`, and at full size in `npm run test:full`. */
exports.SCALED = ['machine/promises', 'long/length', 'fleet/race', 'fleet/examples'];
