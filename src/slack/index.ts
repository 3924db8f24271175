export { createSlackHandler, type SlackHandlerOptions, type SlackReviewer } from './handler';
export { slackRequests, type SlackRequestsOptions } from './notifier';
