import { once } from 'node:events';
import type { AddressInfo, Socket } from 'node:net';
import { buffer } from 'node:stream/consumers';
import PostalMime from 'postal-mime';
import { SMTPServer } from 'smtp-server';
import { Hooks, type Fault } from './hooks';
import { mailClient, type Email, type MailClient } from './mail-client';

export type Message = Email & { messageId: string };

export interface MailServer {
  url: string;
  port: number;
  client: MailClient;
  /** A fault's status is an SMTP reply code, such as 451 or 550. */
  hooks: Hooks<Message>;
  /** The messages that were delivered, in order. */
  messages(): Message[];
  stop(this: void): Promise<void>;
}

/** An SMTP server on loopback that keeps what it receives and relays nothing. */
export async function startMailServer({ port = 0 }: { port?: number } = {}): Promise<MailServer> {
  const hooks = new Hooks<Message>();
  const messages: Message[] = [];
  const socketsByPort = new Map<number | undefined, Socket>();

  async function deliver(raw: Buffer, to: string): Promise<Fault | undefined> {
    const { subject = '', text = '', messageId = '' } = await PostalMime.parse(raw);
    const message = { to, subject, text: text.trimEnd(), messageId };
    const early = await hooks.run('before', message);
    if (early) return early;
    messages.push(message);
    return hooks.run('after', message);
  }

  const smtp = new SMTPServer({
    disabledCommands: ['AUTH', 'STARTTLS'],
    disableReverseLookup: true,
    onData(stream, session, reply) {
      const to = session.envelope.rcptTo.map(({ address }) => address).join(', ');
      buffer(stream)
        .then((raw) => deliver(raw, to))
        .then((fault) => {
          if (fault === 'drop') socketsByPort.get(session.remotePort)?.destroy();
          else reply(fault && Object.assign(new Error('The message was not accepted'), { responseCode: fault.status }));
        }, reply);
    },
  });
  // A sender that is killed mid-message resets its connection, which must not take the server down.
  smtp.on('error', () => undefined);
  smtp.server.on('connection', (socket) => {
    const { remotePort } = socket;
    socketsByPort.set(remotePort, socket);
    socket.once('close', () => socketsByPort.delete(remotePort));
  });
  await once(smtp.server.listen(port, '127.0.0.1'), 'listening');
  const address = smtp.server.address() as AddressInfo;
  const url = `smtp://127.0.0.1:${address.port}`;

  return {
    url,
    port: address.port,
    client: mailClient(url),
    hooks,
    messages: () => [...messages],
    async stop() {
      const closed = new Promise((resolve) => smtp.server.close(resolve));
      for (const socket of socketsByPort.values()) socket.destroy();
      await closed;
    },
  };
}
