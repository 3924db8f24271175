export { fleetHold } from './fleet';
export { holdpointNotice } from './notice';
export { agentTask } from './task';
