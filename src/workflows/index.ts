import { setWorkflowOptions } from '@temporalio/workflow';
import { VERSIONED_ACTIVITY } from '../protocol/names';
import { fleetHold } from './fleet';
import { holdpointNotice } from './notice';
import { isRegistered } from './sdk';
import { agentTask } from './task';

// Pinned, a paused task would be stranded when its build went. Its state is in the store, so any build can take it up.
// Temporal refuses a behaviour from a worker that is not versioned.
const followCurrentBuild = () =>
  isRegistered(VERSIONED_ACTIVITY) ? { versioningBehavior: 'AUTO_UPGRADE' as const } : {};

setWorkflowOptions(followCurrentBuild, agentTask);
setWorkflowOptions(followCurrentBuild, fleetHold);
setWorkflowOptions(followCurrentBuild, holdpointNotice);

export { agentTask, fleetHold, holdpointNotice };
