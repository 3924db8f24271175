export { mcpConnection, type McpConnection, type McpConnectionOptions } from './connection';
export { mcpTools, type McpClient, type McpToolsOptions } from './tools';
export type { ToolOverride } from '../wrap/overrides';
