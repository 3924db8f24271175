import type { Command } from '../commands';
import { post, type Problem } from './api';
import { h } from './dom';
import { withClocks } from './format';
import { showIdentityAfresh, signature } from './identity';

export interface Reply {
  tone: 'good' | 'waiting' | 'bad' | 'plain';
  code?: string;
  message: string;
}

export async function send(command: Command): Promise<Reply> {
  try {
    const { outcome, message } = await post({ ...command, ...signature() });
    return { tone: outcome === 'duplicate' ? 'plain' : 'good', message };
  } catch (error) {
    const { code, message } = error as Problem;
    if (code === 'name-changed' || code === 'viewer') await showIdentityAfresh().catch(() => undefined);
    return { tone: code === 'queued' ? 'waiting' : 'bad', code, message };
  }
}

export const replyNote = ({ tone, message }: Reply) => h('p', `note ${tone}`, withClocks(message));
