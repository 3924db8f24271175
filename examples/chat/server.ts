import express from 'express';
import { createChat } from 'holdpoint/chat';
import type { HoldpointClient } from 'holdpoint/client';
import { support } from './agent';

export function shopSite(client: HoldpointClient, page: string) {
  const chat = createChat({
    client,
    agent: support,
    // Here everyone is the same customer. Read your own session instead.
    authenticate: () => ({ name: 'customer' }),
    budget: { cents: 1_00 },
  });
  return express().use('/api/chat', chat).use(express.static(page));
}
