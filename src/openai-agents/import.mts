// The entry point for `import`. Its types are those of index.ts, the entry point for `require`.
import * as sdk from '@openai/agents';
import { wrapperOn } from './wrap-agent.js';

export const wrapAgent = wrapperOn(sdk);
