import type { Param, Sql, Statement } from './driver';

// Even in a pipeline, each statement costs PostgreSQL and its driver more than a small read or insert does itself.

/** More would make too many different statements for the database to keep prepared. */
const MOST = 6;

interface Held extends Statement {
  settle: (rows: unknown[] | Promise<unknown[]>) => void;
}

/** One statement that does what all of these do, and gives the rows of each in a column of its own. */
function combined(statements: Statement[]): string {
  const isRead = statements[0]?.text.startsWith('SELECT');
  const parts = statements.map(({ text }, n) =>
    isRead ? `(SELECT json_agg(found) FROM (${text}) AS found) AS part${n}` : `part${n} AS (${text})`,
  );
  return isRead ? `SELECT ${parts.join(', ')}` : `WITH ${parts.join(', ')} SELECT`;
}

/** Adds `together` to a connection's way of sending one statement. */
export function combining(send: Sql['all']): Pick<Sql, 'all' | 'together'> {
  let held: Held[] | undefined;

  function release(statements: Held[]): void {
    if (statements.length < 2 || statements.length > MOST)
      return statements.forEach(({ text, params, settle }) => settle(send(text, params)));
    const params = statements.flatMap((statement) => statement.params);
    const answer = send<Record<string, unknown[] | null>>(combined(statements), params);
    statements.forEach(({ settle }, n) => settle(answer.then(([row]) => row?.[`part${n}`] ?? [])));
  }

  return {
    all: <Row>(text: string, params?: Param[]) =>
      held
        ? new Promise<Row[]>((settle) => held?.push({ text, params: params ?? [], settle: settle as Held['settle'] }))
        : send<Row>(text, params),
    together(statements) {
      const gathered: Held[] = (held = []);
      try {
        statements();
      } finally {
        held = undefined;
        release(gathered);
      }
    },
  };
}
