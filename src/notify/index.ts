export type { Notice, Notifier, NotifierContext } from '../protocol/notice';
export { describeNotice, type NoticeText } from './describe';
export { pagerDuty, type PagerDutyOptions } from './pagerduty';
export { slack, type SlackOptions } from './slack';
export { webhook, type WebhookOptions } from './webhook';
