// Preloaded into a command, to report the most memory that it held, in kilobytes.
process.on('exit', () => console.error(`peak ${process.resourceUsage().maxRSS}`));
