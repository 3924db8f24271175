import { Connection, isGrpcServiceError, type Client, type ConnectionPlugin } from '@temporalio/client';
import type { PayloadCodec } from '@temporalio/common';
import { missingPlugins, type Config } from '../protocol/config';
import { noServer, taskQueueOf, temporalSettings } from './settings';
import { HoldpointError, Refusal } from '../protocol/errors';
import { currencySchema, parseDefinition } from '../protocol/parse';
import { checkClientReads, checkSameCodecs, checkWorkersDecode } from '../store/codec-check';
import { openStore, type Store } from '../store/store';
import { clientWith, configure } from './configure';
import { connect, isQueryBufferFull } from './connect';

export interface ClientOptions extends Config {
  /**
   * Your own Temporal client. Otherwise one is made from Temporal's configuration.
   * Its codecs, or `codecs` if it has none, apply to both Temporal and the store.
   */
  client?: Client;
}

export const GRPC = {
  invalidArgument: 3,
  deadlineExceeded: 4,
  notFound: 5,
  permissionDenied: 7,
  resourceExhausted: 8,
  unimplemented: 12,
  unavailable: 14,
};
const WORKFLOW_QUEUE = 1;
const CLOSED = 'This client has been closed. Create another.';
const CALL_TIMEOUT = 10_000;

function grpcCause(error: unknown): { code: number; details: string } | undefined {
  if (isGrpcServiceError(error)) return error;
  return error instanceof Object && 'cause' in error ? grpcCause(error.cause) : undefined;
}

/** The gRPC status that caused an error, however the SDK wrapped it. */
export const grpcStatus = (error: unknown): number | undefined => grpcCause(error)?.code;

export function isRateLimited(error: unknown): boolean {
  const cause = grpcCause(error);
  return cause?.code === GRPC.resourceExhausted && !isQueryBufferFull(cause);
}

/** A client's two ways to reach tasks. Neither is opened until it is needed. */
export class Link {
  readonly taskQueue: string;
  readonly namespace: string;
  readonly currency?: string;
  /** Whether a wait on a task may watch the store in place of the workflow. */
  readonly waitsOnStore: boolean = true;
  private readonly settings?: ReturnType<typeof temporalSettings>;
  /** The configuration's, or those of its plugins or of the client that was given. */
  readonly codecs: PayloadCodec[];
  private readonly configured: ReturnType<typeof configure>;
  private connection?: Connection;
  private readonly given?: Client;
  private codecsChecked?: Promise<void>;
  private connecting?: Promise<Client>;
  private opening?: Promise<Store>;
  private opened = false;
  private closed = false;

  constructor(private readonly options: ClientOptions) {
    this.taskQueue = taskQueueOf(options);
    this.currency = parseDefinition(currencySchema, options.currency, 'currency');
    this.settings = options.client ? undefined : temporalSettings();
    const { client } = options;
    const namespace = client?.options.namespace ?? this.settings?.namespace ?? 'default';
    this.configured = configure(options, namespace, client);
    this.namespace = this.configured?.namespace ?? namespace;
    this.given = client && this.configured ? clientWith(this.configured, client.connection) : client;
    this.codecs = (this.given?.options.loadedDataConverter ?? this.configured?.dataConverter)?.payloadCodecs ?? [];
  }

  private checkCodecs(): Promise<void> {
    return (this.codecsChecked ??= checkSameCodecs(this.codecs, this.options.codecs, 'client').catch(
      (error: unknown) => {
        this.codecsChecked = undefined;
        throw error;
      },
    ));
  }

  temporal(): Promise<Client> {
    const { given } = this;
    if (given) return this.checkCodecs().then(() => given);
    if (this.closed) return Promise.reject(new HoldpointError('no-server', CLOSED));
    const plugins = missingPlugins<ConnectionPlugin>(this.options);
    return (this.connecting ??= connect({ ...this.settings?.connectionOptions, plugins }).then(
      (connection) => clientWith(this.configured, (this.connection = connection)),
      (error: unknown) => {
        this.connecting = undefined;
        throw noServer(this.settings?.connectionOptions.address, error);
      },
    ));
  }

  /** Makes a call that needs only the server, so that silence means that the server is down. */
  async ask<T>(call: (client: Client) => Promise<T>): Promise<T> {
    const client = await this.temporal();
    try {
      return await client.withDeadline(Date.now() + CALL_TIMEOUT, () => call(client));
    } catch (error) {
      const status = grpcStatus(error);
      if (status !== GRPC.unavailable && status !== GRPC.deadlineExceeded) throw error;
      throw noServer(client.connection instanceof Connection ? client.connection.options.address : undefined, error);
    }
  }

  store(): Promise<Store> {
    if (this.closed) return Promise.reject(new HoldpointError('store-unavailable', CLOSED));
    return (this.opening ??= this.open().catch((error: unknown) => {
      this.opening = undefined;
      throw error;
    }));
  }

  private async open(): Promise<Store> {
    const { namespace, codecs } = this;
    await this.checkCodecs();
    const store = await openStore({ store: this.options.store, namespace, codecs });
    await store.read(checkClientReads).catch(async (error: unknown) => {
      await store.close();
      throw error;
    });
    this.opened = true;
    return {
      ...store,
      // Each time, since a client can outlive the workers that it first met.
      async write(options, work) {
        await store.read(async (db) => {
          await checkClientReads(db);
          if (codecs.length > 0) await checkWorkersDecode(db);
        });
        return store.write(options, work);
      },
    };
  }

  /** Whether the store has been opened. It may have gone down since. */
  get hasStore(): boolean {
    return this.opened;
  }

  /** For what the store can improve but is not needed for. */
  storeIfAny(): Promise<Store | undefined> {
    return this.store().catch((error: unknown) => {
      if (error instanceof Refusal || (error instanceof HoldpointError && error.code === 'store-unavailable'))
        return undefined;
      throw error;
    });
  }

  /** Whether a worker has polled the queue lately. One that was killed goes on being listed for some minutes. */
  async hasPollers(taskQueue = this.taskQueue): Promise<boolean> {
    const { pollers } = await this.ask((client) =>
      client.workflowService.describeTaskQueue({
        namespace: this.namespace,
        taskQueue: { name: taskQueue },
        taskQueueType: WORKFLOW_QUEUE,
      }),
    );
    return pollers.length > 0;
  }

  async close(): Promise<void> {
    this.closed = true;
    const [, store] = await Promise.all([
      this.connecting?.catch(() => undefined),
      this.opening?.catch(() => undefined),
    ]);
    const { connection } = this;
    this.connecting = this.opening = this.connection = undefined;
    await Promise.all([connection?.close(), store?.close()]);
  }
}

/** Where holdpoint's own handlers find the link of the client that they are given. */
export const LINK = Symbol.for('holdpoint.link');

export interface Linked {
  [LINK]: Link;
}

export const linkOf = (client: object) => (client as Linked)[LINK];
