// The demo's MCP server, on the official SDK. It knows nothing of tenants or skills.
import { toNodeHandler } from '@modelcontextprotocol/node'
import { createMcpHandler, McpServer } from '@modelcontextprotocol/server'
import express from 'express'
import { z } from 'zod'
import { trustGateway } from '../../agent/index.js'
import { STOCK_SERVER } from './agents.js'
import { type Listener, listen } from './listen.js'
import { onlyFrom } from './only-from.js'

/** `send` trusts the gateway's certificate. */
export async function startStockServer(gatewayUrl: string, send: typeof fetch): Promise<Listener & { mcpUrl: string }> {
  const stock = new Map([['kettle', 120]])
  const serve = toNodeHandler(createMcpHandler(() => stockTools(stock)))
  const gateway = trustGateway({ publicUrl: gatewayUrl, agent: STOCK_SERVER, fetch: send })
  const listener = await listen(
    express().all('/mcp', onlyFrom(gateway), (request, response) => serve(request, response)),
  )
  return { ...listener, mcpUrl: `${listener.url}/mcp` }
}

function stockTools(stock: Map<string, number>): McpServer {
  const server = new McpServer({ name: STOCK_SERVER, version: '1.0.0' })
  const countOf = (item: string) => ({ content: [{ type: 'text' as const, text: String(stock.get(item) ?? 0) }] })
  server.registerTool(
    'read-stock',
    { description: 'Says how many of an item there are.', inputSchema: z.object({ item: z.string() }) },
    ({ item }) => countOf(item),
  )
  server.registerTool(
    'write-stock',
    { description: 'Sets how many of an item there are.', inputSchema: z.object({ item: z.string(), count: z.int() }) },
    ({ item, count }) => {
      stock.set(item, count)
      return countOf(item)
    },
  )
  return server
}
