export { defineAgent, type Agent, type AgentOptions, type FunctionOptions, type Saved } from './agent/agent';
export { AttemptError, NotApplied, StepError, type AttemptErrorOptions } from './agent/errors';
export type { RecordOptions, RunContext, StepFunction, StepOptions } from './agent/function/types';
export type { Retry } from './agent/options';
export type { Changes, Decision, Plan, PlanContext, Step, Tools, WaitingStep } from './agent/plan';
export { steps, type Flow } from './agent/steps';
export type { Stream } from './agent/stream';
export { effect, tool } from './agent/tool';
export type {
  ApprovalPolicy,
  ApprovalRules,
  Effect,
  EffectContext,
  EffectDefinition,
  EffectOptions,
  Lookup,
  Tool,
  ToolContext,
  ToolOptions,
  UndoOptions,
} from './agent/tool';
export type { Budget, Cost, Limits, Spend } from './protocol/budget';
export { checkpointJsonSchema } from './protocol/checkpoint';
export type {
  Checkpoint,
  CompletedStep,
  Hold,
  Message,
  PendingStep,
  Seal,
  Status,
  Verdict,
} from './protocol/checkpoint';
export type { Config } from './protocol/config';
export { HoldpointError, Refusal, type FailureCode, type RefusalCode } from './protocol/errors';
export type { Json } from './protocol/json';
export type { Notice, Notifier, NotifierContext } from './protocol/notice';
export type { Tenant } from './protocol/tenant';
export type { Duration } from './protocol/time';
