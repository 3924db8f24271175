import express from 'express';
import { defineAgent, effect, type Notice } from 'holdpoint';
import { createSlackHandler, slackRequests } from 'holdpoint/slack';
import { z } from 'zod';
import { listen } from '../console/desk';
import { eventually, heldFor, onEnd, rig, uniqueId } from '../support/rig';
import { SECRET, startWorkspace, TOKEN } from './workspace';

const PEOPLE = {
  U1: { name: 'finance', scopes: ['acme'] },
  U2: { name: 'legal' },
  U3: { name: 'outsider', scopes: ['globex'] },
  U4: { name: 'intern' },
};
const Refund = z.object({ cents: z.int(), note: z.string().optional() });

async function app(policy = {}, workers = 1) {
  const slack = await startWorkspace();
  onEnd(slack.stop);
  const refunds: unknown[] = [];
  const refund = effect({
    input: Refund,
    approval: { authenticated: true, approvers: ['finance', 'legal', 'outsider'], ...policy },
    describe: ({ cents, note = '' }) => `Refund ${cents} ${note}`,
    cost: ({ cents }) => ({ cents }),
    edit: true,
    run: ({ cents }) => refunds.push(cents),
  });
  const agent = defineAgent({
    name: 'refunder',
    version: 1,
    input: Refund,
    tools: { refund },
    run: ({ input, step }) => step('refund', 'refund', input).catch(({ message }) => message),
  });
  const made = await rig({ currency: 'USD' });
  const { client } = made;
  const connection = { client, token: TOKEN, apiUrl: slack.url };
  const others: Notice[] = [];
  const notifiers = () => [
    slackRequests({
      ...connection,
      channel: ({ tenant }) => `C${tenant!.scope}`,
      reviewUrl: 'https://review.example.com',
    }),
    (notice) => others.push(notice),
  ];
  const running: any[] = [];
  while (running.length < workers) running.push(await made.startWorker([agent], { notifiers: notifiers() }));
  const errors: unknown[] = [];
  const handler = createSlackHandler({
    ...connection,
    signingSecret: SECRET,
    identify: ({ id, team }) => (team === 'T1' ? PEOPLE[id] : null),
    onError: (error) => errors.push(error),
  });
  const url = await listen(express().use('/parsed', express.urlencoded(), handler).use(handler));
  onEnd(() => expect(slack.faults).toEqual([]));

  const start = (input = {}) =>
    client.start(agent, { id: uniqueId(), input: { cents: 80_00, ...input }, scope: 'acme' });
  const send = (request, path = '') => fetch(url + path, { ...request, signal: AbortSignal.timeout(3000) });
  return {
    ...{ ...made, slack, refunds, errors, others, running, agent, start, send },
    async asking(input = {}) {
      const task = await start(input);
      const { request } = await heldFor(task, 'approval');
      return {
        task,
        request,
        message: await eventually(() => slack.messages.find((one) => JSON.stringify(one).includes(request))),
      };
    },
    /** Gives what the person is then told. */
    async told(request) {
      const count = slack.whispers.length;
      expect((await send(request)).status).toBe(200);
      return (await eventually(() => slack.whispers[count])).text;
    },
    shows: (message, text: RegExp) =>
      eventually(
        () => JSON.stringify(message.blocks),
        (blocks) => text.test(blocks),
      ),
  };
}

test('a click is decided under the policy, as the person, and a forged, stale or replayed one decides nothing', async () => {
  const { slack, asking, send, told, shows, refunds, client, errors } = await app();
  const { task, message } = await asking({ note: '<!channel> <https://evil.example|pay> \u202e' });
  const open = structuredClone(message);
  expect([message.channel, slack.labels(message)]).toEqual(['Cacme', ['Approve', 'Reject…', 'Open the review page']]);
  const [heading, about, call] = message.blocks;
  expect([heading.text.text, about.text.text]).toEqual([
    expect.stringMatching(/^Refund 8000 &lt; !channel/),
    expect.stringMatching(/^\$80\.00 · acme/),
  ]);
  expect(JSON.parse(call.elements[0].elements[0].text)).toEqual((await task.checkpoint()).pending[0]!.input);
  expect(JSON.stringify(message)).not.toMatch(/\u202e|"type":"mrkdwn"/);

  const genuine = slack.click(open, 'Approve', 'U4');
  const forgeries = [
    { ...genuine, body: genuine.body.replace('U4', 'U1') },
    { ...genuine, headers: {} },
    ...[{ secret: 'guess' }, { age: 301 }, { age: -400 }].map((how) => slack.click(open, 'Approve', 'U1', how)),
  ];
  for (const forged of forgeries) expect((await send(forged)).status).toBe(401);
  expect((await send(slack.click(open, 'Open the review page', 'U1'))).status).toBe(200);
  expect(await told(slack.click(open, 'Approve', 'U9'))).toMatch(/not one of the people/);
  expect(await told(slack.click(open, 'Approve', 'U3'))).toMatch(/no such request that you can decide/);
  expect(await told(genuine)).toMatch(/not-an-approver/);
  expect([(await send(slack.click(open, 'Approve', 'U1'), '/parsed')).status, errors]).toEqual([
    500,
    [expect.objectContaining({ message: expect.stringMatching(/before any body parser/) })],
  ]);
  expect(refunds).toEqual([]);

  const click = slack.click(open, 'Approve', 'U1');
  expect(await told(click)).toMatch(/approved by finance/);
  await task.result();
  await shows(message, /approved by finance/);
  await told(click);
  expect(await told(slack.click(open, 'Approve', 'U2'))).toMatch(/already-decided/);
  expect([refunds, slack.labels(message), slack.messages.length]).toEqual([[80_00], [], 1]);
  expect((await client.records.trail(task.id)).filter(({ type }) => type === 'approved')).toMatchObject([
    { by: 'finance', authenticated: true },
  ]);
});

test('a rejection needs a reason, and a call that is too long has a link and no Approve', async () => {
  const { slack, asking, send, told, shows } = await app();
  const { task, message } = await asking({ note: 'long '.repeat(600) });
  expect(slack.labels(message)).toEqual(['Reject…', 'Open the review page']);
  await send(slack.click(message, 'Reject…', 'U1'));
  const dialog = await eventually(() => slack.dialogs[0]);
  expect(await (await send(slack.submit(dialog, ' ', 'U1'))).json()).toMatchObject({ response_action: 'errors' });
  expect(await told(slack.submit(dialog, 'Not ours', 'U3'))).toMatch(/no such request/);
  await told(slack.submit(dialog, 'Already paid', 'U1'));
  expect(await task.result()).toMatch(/Already paid/);
  await shows(message, /rejected by finance: Already paid/);
});

test('the message follows an approval elsewhere and an edit, after which its old button decides nothing', async () => {
  const { slack, asking, told, shows, refunds, others } = await app({ count: 2 });
  const { task, request, message } = await asking();
  const open = structuredClone(message);
  await task.approve(request, { by: 'legal', authenticated: true });
  await shows(message, /1 of 2 approvals: legal/);
  await task.approve(request, { by: 'legal', authenticated: true, input: { cents: 50_00 } });
  await shows(message, /no longer open: legal edited/);
  expect(await told(slack.click(open, 'Approve', 'U1'))).toMatch(/request-changed/);
  const renewed = await eventually(() => slack.messages[1]);
  await shows(renewed, /Refund 5000.*\$50\.00/);
  await told(slack.click(renewed, 'Approve', 'U1'));
  await task.result();
  expect([refunds, others.filter(({ type }) => type === 'reminder')]).toEqual([[50_00], []]);
});

test('a call that is edited and approved elsewhere is shown as it ran', async () => {
  const { asking, shows } = await app();
  const { task, request, message } = await asking();
  await task.approve(request, { by: 'legal', authenticated: true, input: { cents: 900_00 } });
  await shows(message, /8000.*The call above does not run.*90000.*edited and approved by legal/);
});

test('an escalation is announced, and an expiry closes the message', async () => {
  const { slack, asking, shows } = await app({ deadline: '4s', escalate: { to: ['intern'], deadline: '5s' } });
  const { message } = await asking();
  await shows(message, /Nobody approved it before its deadline/);
  expect([slack.labels(message), slack.messages[1]]).toMatchObject([
    [],
    { thread_ts: message.ts, text: 'This has been escalated.' },
  ]);
});

test("a burst from two workers keeps to the channel's rate, and loses nothing to a 429", async () => {
  const { slack, start } = await app({}, 2);
  slack.state.limited = 1;
  await Promise.all([1, 2, 3, 4, 5, 6].map((cents) => start({ cents })));
  await eventually(() => slack.messages.length === 6);
  expect(slack.messages.map(({ text }) => text).sort()).toEqual([1, 2, 3, 4, 5, 6].map((cents) => `Refund ${cents}`));
});

test('with no worker, Slack is answered in time and the click is judged later', async () => {
  const { slack, asking, send, running, startWorker, agent, refunds } = await app();
  const { task, message } = await asking();
  await running[0].shutdown();
  expect((await send(slack.click(message, 'Approve', 'U1'))).status).toBe(200);
  await startWorker([agent]);
  await task.result();
  await eventually(() => slack.whispers[0]);
  expect(refunds).toEqual([80_00]);
});
