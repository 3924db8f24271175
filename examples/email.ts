import { defineAgent, effect, NotApplied, steps } from 'holdpoint';
import { z } from 'zod';
import { mailClient } from './services/mail-client';

const Email = z.object({ to: z.email(), subject: z.string(), text: z.string() });
const SmtpRefusal = z.object({ responseCode: z.int().min(400), message: z.string() });

/** Sends one email. SMTP cannot deduplicate, so there is no `recover`: when the outcome is unknown, a person is asked. */
export function emailAgent(smtpUrl: string) {
  const mail = mailClient(smtpUrl);
  const send = effect({
    input: Email,
    async run(email, { idempotencyKey }) {
      try {
        // The key becomes the Message-ID, which that person can look for in the mail server's log.
        return await mail.send(email, idempotencyKey);
      } catch (error) {
        // A server that answers with an error has not taken the message. A broken connection proves nothing.
        const refusal = SmtpRefusal.safeParse(error).data;
        throw refusal ? new NotApplied(refusal.message, { retry: refusal.responseCode < 500 }) : error;
      }
    },
  });

  return defineAgent({
    name: 'email',
    version: 1,
    input: Email,
    tools: { send },
    plan: steps((flow) => flow.step('send', 'send', ({ input }) => input).done(({ results }) => results.send)),
  });
}
