// Calls tools through the gateway with the official MCP client.
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client'
import { splitName } from '../../core/names.js'
import { throwingRefusals } from './caller.js'

/** Calls `tenant/server/tool`, and gives the text of its result. */
export type ToolCaller = (
  target: string,
  input: Record<string, unknown>,
  headers: Record<string, string>,
) => Promise<string>

/** `send` holds the caller's certificate. */
export function createToolCaller(gatewayUrl: string, send: typeof fetch): ToolCaller {
  const clients = new Map<string, Client>()

  // A handshake needs no ticket, so one client serves every chain, and each call brings its own.
  async function connect(server: string): Promise<Client> {
    const client = new Client({ name: 'hopward-demo', version: '1.0.0' }, { versionNegotiation: { mode: 'auto' } })
    const url = new URL(`${gatewayUrl}/mcp/${server}`)
    await client.connect(new StreamableHTTPClientTransport(url, { fetch: throwingRefusals(send) }))
    clients.set(server, client)
    return client
  }

  return async (target, input, headers) => {
    const { agent: server, skill: name = '' } = splitName(target)
    const client = clients.get(server) ?? (await connect(server))
    const { content, isError } = await client.callTool({ name, arguments: input }, { headers })
    const text = content.flatMap((block) => (block.type === 'text' ? block.text : [])).join(' ')
    if (isError) throw new Error(text)
    return text
  }
}
