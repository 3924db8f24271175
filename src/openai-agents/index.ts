import * as sdk from '@openai/agents';
import { wrapperOn, type WrapAgent } from './wrap-agent';

export const wrapAgent: WrapAgent = wrapperOn(sdk);
export type { WrapAgentOptions } from './wrap-agent';
export type { Delegation } from '../wrap/options';
export type { ToolOverride } from '../wrap/overrides';
export type { Prices } from '../wrap/prices';
