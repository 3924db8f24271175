import { createTransport } from 'nodemailer';

export interface Email {
  to: string;
  subject: string;
  text: string;
}

export interface MailClient {
  /** SMTP cannot deduplicate. A key only goes into the Message-ID, where a person can look for it. */
  send(email: Email, key?: string): Promise<{ messageId: string }>;
}

/** `url` is like `smtp://127.0.0.1:2525`. */
export function mailClient(url: string): MailClient {
  const transport = createTransport(url);
  return {
    async send({ to, subject, text }, key) {
      const messageId = key === undefined ? undefined : `<${key}@example.com>`;
      const sent = await transport.sendMail({ from: 'agent@example.com', to, subject, text, messageId });
      return { messageId: sent.messageId };
    },
  };
}
