import { createHmac } from 'node:crypto';
import { z } from 'zod';
import { startJsonServer, type Handler } from '../../examples/services/json-server';
import { onEnd } from '../support/rig';

export async function serve(handle: Handler) {
  const server = await startJsonServer(handle);
  onEnd(() => server.stop());
  return server;
}

const SlackMessage = z.looseObject({
  text: z.string().min(1).max(40_000),
  blocks: z
    .array(
      z.object({
        type: z.literal('section'),
        text: z.looseObject({ type: z.enum(['plain_text', 'mrkdwn']), text: z.string().min(1).max(3000) }),
      }),
    )
    .max(50),
});

/** An incoming webhook with Slack's documented limits, one message a second among them. */
export async function startSlack() {
  const messages: z.infer<typeof SlackMessage>[] = [];
  let last = 0;
  const { url } = await serve((_, body) => {
    const { data } = SlackMessage.safeParse(JSON.parse(body));
    if (!data) return Promise.resolve({ status: 400, body: 'invalid_blocks' });
    if (Date.now() - last < 1000)
      return Promise.resolve({ status: 429, body: 'rate_limited', headers: { 'retry-after': '1' } });
    last = Date.now();
    messages.push(data);
    return Promise.resolve({ status: 200, body: 'ok' });
  });
  return { url, messages };
}

/** Checks Standard Webhooks by the specification, without the library that signs them. */
export async function startReceiver(secret: string) {
  const events: { id: string; type: string; data: Record<string, unknown> }[] = [];
  const { url } = await serve(({ headers }, body) => {
    const [id, time, signatures] = ['id', 'timestamp', 'signature'].map((name) => String(headers[`webhook-${name}`]));
    const key = Buffer.from(secret.slice('whsec_'.length), 'base64');
    const signature = `v1,${createHmac('sha256', key).update(`${id}.${time}.${body}`).digest('base64')}`;
    const fresh = Math.abs(Date.now() / 1000 - Number(time)) < 300;
    if (!fresh || !signatures!.split(' ').includes(signature)) return Promise.resolve({ status: 401, body: {} });
    if (Buffer.byteLength(body) >= 20_000) return Promise.resolve({ status: 413, body: {} });
    events.push({ id, ...JSON.parse(body) });
    return Promise.resolve({ status: 200, body: {} });
  });
  return { url, events };
}
