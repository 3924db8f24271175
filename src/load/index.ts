export { loadAgents } from './agents';
export { findConfig, loadConfig } from './config';
export { loadModule } from './module';
