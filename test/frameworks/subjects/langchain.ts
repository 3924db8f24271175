import { setTimeout as sleep } from 'node:timers/promises';
import { MemorySaver } from '@langchain/langgraph';
import { MultiServerMCPClient } from '@langchain/mcp-adapters';
import { ChatOpenAI, tools as hosted } from '@langchain/openai';
import { wrapAgent } from 'holdpoint/langchain';
import { createAgent, createMiddleware, humanInTheLoopMiddleware, tool, toolRetryMiddleware } from 'langchain';
import { z } from 'zod';
import { Order, shopClient } from '../../../examples/services/shop-client';
import { MCP_SERVER, type Build } from '../subject';

export const build: Build = async ({ variant, options, ...spec }, onEnd) => {
  const shop = shopClient(spec.shop);
  const model = new ChatOpenAI({ model: spec.model, apiKey: 'test', configuration: { baseURL: spec.provider } });
  const tools = [
    tool(({ sku }) => shop.quote(sku), { name: 'quote', schema: z.object({ sku: z.string() }) }),
    tool((order, { signal }) => shop.buy(order, undefined, signal), { name: 'purchase', schema: Order }),
  ];
  const review = humanInTheLoopMiddleware({
    interruptOn: {
      purchase: {
        allowedDecisions: ['approve', 'edit', 'reject'],
        when: ({ toolCall }) => toolCall.args.cents > 50_00,
      },
    },
  });
  const systemPrompt = `Buy with care. It is ${new Date().toISOString()}.`;
  const agent = (settings = {}) =>
    createAgent({ model, tools, systemPrompt, middleware: [review], checkpointer: new MemorySaver(), ...settings });

  switch (variant) {
    case 'timers': {
      const impatient = createMiddleware({
        name: 'impatient',
        wrapToolCall: (request, handler) =>
          Promise.race([handler(request), sleep(100).then(() => Promise.reject(new Error('Timed out.')))]),
      });
      const retry = toolRetryMiddleware({ maxRetries: 1, initialDelayMs: 1 });
      return wrapAgent(agent({ middleware: [review, retry, impatient] }).withConfig({ timeout: 100 }), options);
    }
    case 'output':
      return wrapAgent(agent({ responseFormat: z.object({ bought: z.int() }) }), options);
    case 'hosted':
      return wrapAgent(agent({ tools: [...tools, hosted.webSearch()] }), options);
    case 'subagent': {
      const inner = agent();
      const buyer = tool(async ({ input }) => (await inner.invoke({ messages: [input] })).messages.at(-1)!.text, {
        name: 'buyer',
        schema: z.object({ input: z.string() }),
      });
      const child = wrapAgent(inner, { ...options, name: 'buyer' });
      return wrapAgent(createAgent({ model, tools: [buyer] }), { ...options, tools: { buyer: { agent: child } } });
    }
    case 'mcp': {
      const client = new MultiServerMCPClient({ notes: { ...MCP_SERVER, args: [...MCP_SERVER.args, spec.mcpLog!] } });
      onEnd(() => client.close());
      const tools = (await client.getTools()).filter(({ name }) => /(publish|report)$/.test(name));
      return wrapAgent(agent({ tools }), options);
    }
    default:
      return wrapAgent(agent(), options);
  }
};
