import type { PayloadCodec } from '@temporalio/common';
import { HoldpointError } from '../protocol/errors';
import { marks, type Param, type Sql, type Statement } from './driver';
import { decode, encode, isDamage, Unstorable } from './encoding';

/** Few, since each count is a statement for the database to keep prepared. */
const ROWS_PER_INSERT = 4;

/** How a kind of document is filed. Only ids, names and counters become columns; the rest goes through the codec. */
export interface Layout<Doc, Columns> {
  name: string;
  key: (keyof Columns & string)[];
  columns: (doc: Doc) => Columns;
  /** Writing a key twice is an error. */
  appendOnly?: boolean;
  /** Turn a document into its stored form, and back. */
  pack?: (doc: Doc) => Doc | Promise<Doc>;
  unpack?: (stored: Doc) => Promise<Doc>;
}

/** A value, one of several, or a range that includes `from` and leaves out `to`. */
export type Filter<Columns> = {
  [Name in keyof Columns]?: Columns[Name] | Columns[Name][] | { from: Columns[Name]; to: Columns[Name] };
};

export interface Order<Columns> {
  by?: keyof Columns & string;
  descending?: boolean;
  limit?: number;
}

/** A row as it was found. `doc` is absent, and `damage` says why, if it cannot be read. */
export type Row<Doc, Columns> = { key: Partial<Columns>; bytes: number } & (
  { doc: Doc; damage?: undefined } | { doc?: undefined; damage: HoldpointError }
);

/**
 * One table within one transaction. `get` gives the same object each time, and `put` marks a document
 * to be written at commit as it then stands. `find` and `scan` see only what is committed.
 */
export class Table<Doc, Columns extends Record<string, Param>> {
  private readonly loaded = new Map<string, Doc | undefined>();
  private readonly dirty = new Map<string, Doc>();
  private ahead?: { filter: string; rows: Promise<Row<Doc, Columns>[]> };

  constructor(
    private readonly layout: Layout<Doc, Columns>,
    private readonly sql: Sql,
    private readonly namespace: string,
    private readonly codecs: readonly PayloadCodec[],
  ) {}

  /** Takes the values of the key's columns, in order. */
  async get(...key: Param[]): Promise<Doc | undefined> {
    const id = JSON.stringify(key);
    if (!this.loaded.has(id)) {
      const filter = Object.fromEntries(this.layout.key.map((column, index) => [column, key[index]]));
      const [doc] = await this.find(filter as Filter<Columns>);
      if (!this.loaded.has(id)) this.loaded.set(id, doc);
    }
    return this.loaded.get(id);
  }

  /** Starts a read now, for the next `get`, or unordered `find` or `scan`, that asks for exactly this. */
  readAhead(filter: Filter<Columns> = {}): void {
    this.ahead = { filter: JSON.stringify(filter), rows: this.scan(filter) };
    this.ahead.rows.catch(() => undefined);
  }

  async find(filter: Filter<Columns> = {}, order?: Order<Columns>): Promise<Doc[]> {
    return (await this.scan(filter, order)).map((row) => {
      if (row.damage) throw row.damage;
      return row.doc;
    });
  }

  /** The keys of the rows, with nothing decoded. Those that tie in the order come in any. */
  keys(filter: Filter<Columns> = {}, { by, limit }: Order<Columns> = {}): Promise<Partial<Columns>[]> {
    const { where, params } = this.where(filter);
    const { key, name } = this.layout;
    const order = `${by ? ` ORDER BY ${by}` : ''}${limit ? ' LIMIT ?' : ''}`;
    return this.sql.all(
      `SELECT ${key.join(', ')} FROM holdpoint.${name} WHERE ${where}${order}`,
      limit ? [...params, limit] : params,
    );
  }

  /** Like `find`, for callers that can do something about a damaged row. */
  async scan(filter: Filter<Columns> = {}, ordering?: Order<Columns>): Promise<Row<Doc, Columns>[]> {
    const { ahead } = this;
    if (ahead && !ordering && ahead.filter === JSON.stringify(filter)) {
      this.ahead = undefined;
      return ahead.rows;
    }
    const { by, descending, limit } = ordering ?? {};
    const { name, key } = this.layout;
    const { where, params } = this.where(filter);
    // To save itself a sort, SQLite would walk the whole primary key rather than use the index that fits the filter.
    // It cannot for an expression. Every table that has other columns has a key of text.
    const byOther = Object.keys(filter).some((column) => !key.includes(column));
    const ties = key.map((column) => (byOther ? `${column} || ''` : column));
    const order = [...(by ? [by] : []), ...ties].map((column) => column + (descending ? ' DESC' : '')).join(', ');
    const rows = await this.sql.all<{ doc: string }>(
      `SELECT ${key.join(', ')}, doc FROM holdpoint.${name} WHERE ${where} ORDER BY ${order}${limit ? ' LIMIT ?' : ''}`,
      limit ? [...params, limit] : params,
    );
    return Promise.all(
      rows.map(async ({ doc, ...key }) => {
        const row = { key: key as Partial<Columns>, bytes: doc.length };
        try {
          const record = `Row ${Object.values(key).join('/')} of table ${name}`;
          const read = (await decode(doc, this.codecs, record)) as Doc;
          this.checkShape(read, record);
          return { ...row, doc: this.layout.unpack ? await this.layout.unpack(read) : read };
        } catch (error) {
          if (isDamage(error)) return { ...row, damage: error };
          throw error;
        }
      }),
    );
  }

  /** JSON that lacks even the fields of its key is no document of this table, whatever else it holds. */
  private checkShape(doc: Doc, record: string): void {
    try {
      const columns = this.layout.columns(doc);
      if (this.layout.key.every((column) => columns[column] !== undefined)) return;
    } catch {
      // A missing field can also make `columns` throw.
    }
    throw new HoldpointError('store-damaged', `${record} in the store cannot be read: it lacks its fields.`);
  }

  put(doc: Doc): void {
    const columns = this.layout.columns(doc);
    const id = JSON.stringify(this.layout.key.map((column) => columns[column]));
    this.loaded.set(id, doc);
    this.dirty.set(id, doc);
  }

  /** Why the codec would refuse this document at commit, if it would. */
  async refusalOf(doc: Doc): Promise<string | undefined> {
    try {
      if (this.codecs.length > 0) await encode(doc, this.codecs);
      return undefined;
    } catch (error) {
      if (error instanceof Unstorable) return error.message;
      throw error;
    }
  }

  delete(filter: Filter<Columns>): void {
    this.ahead = undefined;
    const { where, params } = this.where(filter);
    this.sql.run(`DELETE FROM holdpoint.${this.layout.name} WHERE ${where}`, params);
  }

  /** The documents that will be written at commit. */
  get changed(): Doc[] {
    return [...this.dirty.values()];
  }

  get isChanged(): boolean {
    return this.dirty.size > 0;
  }

  /** The statements that write what has been `put`. */
  async inserts(): Promise<Statement[]> {
    const { name, key, appendOnly, pack } = this.layout;
    const rows = [];
    for (const doc of this.dirty.values()) {
      const text = await encode(pack ? await pack(doc) : doc, this.codecs);
      rows.push({ namespace: this.namespace, ...this.layout.columns(doc), doc: text });
    }
    const statements = [];
    while (rows[0]) {
      const columns = Object.keys(rows[0]);
      const batch = rows.splice(0, ROWS_PER_INSERT);
      const values = batch.map(() => `(${marks(columns)})`).join(', ');
      const updates = columns.slice(1 + key.length).map((column) => `${column} = excluded.${column}`);
      statements.push({
        text:
          `INSERT INTO holdpoint.${name} (${columns.join(', ')}) VALUES ${values}` +
          (appendOnly ? '' : ` ON CONFLICT (namespace, ${key.join(', ')}) DO UPDATE SET ${updates.join(', ')}`),
        params: batch.flatMap((row) => Object.values<Param>(row)),
      });
    }
    return statements;
  }

  private where(filter: Filter<Columns>): { where: string; params: Param[] } {
    const clauses = ['namespace = ?'];
    const params: Param[] = [this.namespace];
    for (const [column, wanted] of Object.entries(filter as Filter<Record<string, Param>>)) {
      if (wanted === undefined) continue;
      if (typeof wanted === 'object' && !Array.isArray(wanted)) {
        clauses.push(`${column} >= ? AND ${column} < ?`);
        params.push(wanted.from, wanted.to);
      } else {
        const values = [wanted].flat();
        clauses.push(`${column} IN (${marks(values)})`);
        params.push(...values);
      }
    }
    return { where: clauses.join(' AND '), params };
  }
}
