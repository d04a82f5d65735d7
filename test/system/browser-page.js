// Runs in the page, bundled with the official clients.
import { SendMessageRequest, StreamResponse, Task } from '@a2a-js/sdk'
import { ClientFactory, JsonRpcTransportFactory, RestTransportFactory } from '@a2a-js/sdk/client'
import * as mcp from '@modelcontextprotocol/client'

const bearer = (token) => (address, init) => {
  const headers = new Headers(init?.headers)
  headers.set('authorization', `Bearer ${token}`)
  return fetch(address, { ...init, headers })
}

globalThis.calls = {
  async a2a({ url, token, transport, request }) {
    const Factory = transport === 'REST' ? RestTransportFactory : JsonRpcTransportFactory
    const client = await new ClientFactory({ transports: [new Factory({ fetchImpl: bearer(token) })] }).createFromUrl(
      url,
    )
    const withId = () => SendMessageRequest.fromJSON({ message: { ...request, messageId: String(Math.random()) } })
    const task = Task.toJSON(await client.sendMessage(withId()))
    const events = []
    for await (const event of client.sendMessageStream(withId())) events.push(StreamResponse.toJSON(event))
    return { task, events }
  },

  async mcp({ url, token }) {
    const seen = []
    const watched = async (address, init) => {
      const response = await bearer(token)(address, init)
      seen.push(`${init.method} ${response.status}`)
      return response
    }
    const transport = new mcp.StreamableHTTPClientTransport(new URL(url), { fetch: watched })
    const client = new mcp.Client({ name: 'page', version: '1.0.0' })
    await client.connect(transport)
    const { sessionId } = transport
    const { content } = await client.callTool({ name: 'read-stock', arguments: { item: 'kettle' } })
    while (!seen.some((one) => one.startsWith('GET'))) await new Promise((resolve) => setTimeout(resolve, 10))
    await transport.terminateSession()
    await client.close()
    return { sessionId, text: content[0].text, seen }
  },

  async discover({ url }) {
    const refusal = await fetch(url, { method: 'POST', headers: { 'content-type': 'application/json' }, body: '{}' })
    const { resourceMetadataUrl, scope } = mcp.extractWWWAuthenticateParams(refusal)
    return { scope, metadata: await mcp.discoverOAuthProtectedResourceMetadata(url, { resourceMetadataUrl }) }
  },

  async raw({ url, ...init }) {
    const response = await fetch(url, init).catch(() => undefined)
    if (!response) return 'blocked'
    return { status: response.status, headers: Object.fromEntries(response.headers), text: await response.text() }
  },
}
