export type { Reviewer } from './session';
export { createConsole, type ConsoleHandler, type ConsoleOptions } from './handler';
export { startConsole, type ConsoleServer, type ConsoleServerOptions } from './server';
