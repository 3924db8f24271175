export type {
  ApprovalRequest,
  RehearsalOptions,
  RehearsalScript,
  ScriptedVerdict,
  Staging,
  StandIn,
  StandInContext,
} from './options';
export { rehearse } from './rehearse';
export { formatReport, type Check, type Failure, type RehearsalReport } from './report';
