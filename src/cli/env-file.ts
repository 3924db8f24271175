import { readFileSync } from 'node:fs';
import { parse } from 'dotenv';
import { messageOf } from '../protocol/errors';
import { UsageError } from './exit';

function read(file: string): object {
  try {
    const text = new TextDecoder('utf-8', { fatal: true }).decode(readFileSync(file));
    if (text.includes('\0')) throw new Error('it is not UTF-8');
    // Node 20's own parser loses the variable after a line of spaces.
    return parse(text);
  } catch (error) {
    throw new UsageError(
      `--env-file ${file} cannot be read: ${messageOf(error, 200)}. Give the path of a UTF-8 file of NAME=value lines.`,
    );
  }
}

/** As with Node's own flag, a later file wins over an earlier one, and the environment over both. */
export function loadEnvFiles(files: string[] = []): void {
  Object.assign(process.env, ...files.map(read), { ...process.env });
}
