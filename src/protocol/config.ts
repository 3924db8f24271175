import type { PayloadCodec } from '@temporalio/common';
import type { Notifier } from './notice';
import type { Duration } from './time';

/** What workers, clients, the command line and the console must agree on. Keep it in one module. */
export interface Config {
  /** A SQLite path or a PostgreSQL URL. Defaults to `HOLDPOINT_STORE`, then to `.holdpoint/store.db`. */
  store?: string;
  /** Defaults to `HOLDPOINT_TASK_QUEUE`, then to `holdpoint`. */
  taskQueue?: string;
  /** Applied to Temporal's payloads and to what the store keeps. */
  codecs?: PayloadCodec[];
  notifiers?: Notifier[];
  /** How long a worker may be silent before its steps count as lost. Ten seconds, unless set. */
  heartbeatTimeout?: Duration;
}
