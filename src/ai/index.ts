export { aiTools, type AiToolOverride } from './ai-tools';
export { summariser, type Compact, type Compacting } from './compaction';
export { toolLoop, type ToolLoopOptions } from './loop';
export { mcpTools, type McpClient, type McpToolsOptions } from './mcp-tools';
export type { ModelSettings } from './model';
export type { ToolOverride } from './overrides';
export type { Prices } from './prices';
