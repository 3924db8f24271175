export { aiTools, type AiToolOverride } from './ai-tools';
export { summariser, type Compact, type Compacting } from './compaction';
export { toolLoop, type ToolLoopOptions } from './loop';
export { mcpTools, type McpClient, type McpToolsOptions } from '../mcp/tools';
export type { ModelSettings } from './model';
export type { ToolOverride } from '../wrap/overrides';
export type { Prices } from '../wrap/prices';
export { wrapAgent, type WrapAgentOptions } from './wrap-agent';
export type { Delegation } from '../wrap/options';
