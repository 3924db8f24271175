import { TestWorkflowEnvironment } from '@temporalio/testing';
import { startDevServer } from '../../src/dev-server';

jest.mock('../../src/dev-server/find-cli', () => ({
  findTemporalCli: async () => ({ source: 'download', condaFailure: 'no such package' }),
}));

test('when the download fails too, the error says what was tried and how to install the CLI', async () => {
  const create = jest.spyOn(TestWorkflowEnvironment, 'createLocal').mockRejectedValue(new Error('offline'));

  await expect(startDevServer()).rejects.toThrow(/no such package.*offline.*brew install.*TEMPORAL_CLI_PATH/s);
  expect(create.mock.calls[0]?.[0]?.server?.executable).toEqual({ type: 'cached-download' });
});
