export type Param = string | number;

export interface Statement {
  text: string;
  params: Param[];
}

/** One open transaction. SQL is written once for both databases, with `?` and tables named `holdpoint.…`. */
export interface Sql {
  /** The store's clock, read after the locks were taken. A statement sent before it settles also runs after them. */
  now: Promise<number>;
  all<Row>(text: string, params?: Param[]): Promise<Row[]>;
  /** Sends a statement without waiting for it. If it fails, so does the transaction. */
  run(text: string, params?: Param[]): void;
  /** The statements that `send` sends at once may go as one. They must all be reads, or be inserts of different rows. */
  together(send: () => void): void;
  /** Excludes other transactions that lock the same name, until this one ends. */
  lock(name: string): Promise<void>;
}

export interface Locks {
  /**
   * Tasks share the gate, and whoever opens or closes it takes it alone. So no admit can miss a fleet hold,
   * and no release can miss a task that is just being turned away.
   */
  gate: 'shared' | 'exclusive';
  name?: string;
}

/** A commit was asked for and not confirmed. After any other error from a transaction, nothing of it was saved. */
export class UnconfirmedCommit extends Error {
  constructor(cause: unknown) {
    super('The commit was not confirmed.', { cause });
  }
}

export interface Driver {
  /** Commits durably if `work` returns. With no `locks`, it is a read of one snapshot. */
  transaction<T>(locks: Locks | undefined, work: (sql: Sql) => Promise<T>): Promise<T>;
  /** A query that takes the name of one of the store's tables, and gives a row if it exists. */
  probe: string;
  /** What must exist before the tables do. */
  prelude: string[];
  close(): Promise<void>;
}

/** A placeholder for each of a list's values. An empty list matches nothing. */
export const marks = (list: unknown[]) => list.map(() => '?').join(', ') || 'NULL';
