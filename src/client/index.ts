export { HoldpointError, Refusal } from '../protocol/errors';
export { createClient, type HoldpointClient, type TaskFilter, type TaskSummary } from './client';
export type { CommandOptions } from './commands';
export type { AnswerOptions, StopOptions, TaskHandle } from './handle';
export type { ClientOptions } from './link';
export type { StartOptions } from './start';
export type * from './budgets';
export type * from './fleets';
export type * from './records';
