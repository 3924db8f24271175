import type { Command } from 'commander';
import { port } from '../flags';
import { action } from '../session';

export function register(program: Command): void {
  program
    .command('console')
    .description('serve the review page on this machine, behind a token (generated, or HOLDPOINT_CONSOLE_TOKEN)')
    .option('--port <port>', 'the port on 127.0.0.1 (default: 7433)', port)
    .option('--read-only', 'show everything, and let nobody decide')
    .action(
      action(async (session, options: { port?: number; readOnly?: boolean }) => {
        const { startConsole } = require('../../console') as typeof import('../../console');
        // A missing store is refused here, and not later in a browser.
        await (await session.link()).store();
        const server = await startConsole({
          ...options,
          client: await session.client(),
          by: session.by,
          token: process.env.HOLDPOINT_CONSOLE_TOKEN || undefined,
        });
        const stopping = session.stopRequested();
        const { url, token, link } = server;
        const warning = `Whoever has this link can ${options.readOnly ? 'see every task' : 'decide under any name'}.`;
        session.announce({ url, token, link }, `The review page is at ${link}\n${warning} Ctrl-C stops it.`);
        await stopping;
        await server.close();
      }),
    );
}
