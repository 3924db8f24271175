export { agentTask } from './task';
