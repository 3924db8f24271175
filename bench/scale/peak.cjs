// Preloaded into a command, to report the most memory that it held, in kilobytes.
const { readFileSync } = require('node:fs');

// On Linux, `maxRSS` starts at the size of the parent process.
const peak = () =>
  process.platform === 'linux'
    ? /VmHWM:\s*(\d+)/.exec(readFileSync('/proc/self/status', 'utf8'))[1]
    : process.resourceUsage().maxRSS;

process.on('exit', () => console.error(`peak ${peak()}`));
