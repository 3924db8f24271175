import { z } from 'zod';
import type { HoldpointClient } from '../client';

export const clientSchema = z.custom<HoldpointClient>(
  (client) => typeof (client as Partial<HoldpointClient> | undefined)?.task === 'function',
  'expected the client that createClient() gives',
);
