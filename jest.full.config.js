// Set here, not in the npm script, so that it works in any shell.
process.env.HOLDPOINT_FULL = '1';

/** @type {import('jest').Config} */
module.exports = { ...require('./jest.config'), testPathIgnorePatterns: [] };
