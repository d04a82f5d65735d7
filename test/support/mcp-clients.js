import * as v2 from '@modelcontextprotocol/client'
import { ClientCredentialsProvider } from '@modelcontextprotocol/sdk/client/auth-extensions.js'
import { Client } from '@modelcontextprotocol/sdk/client/index.js'
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js'
import { ElicitRequestSchema, ResourceUpdatedNotificationSchema } from '@modelcontextprotocol/sdk/types.js'
import { onTestFinished, vi } from 'vitest'

const v1 = {
  Client,
  StreamableHTTPClientTransport,
  ClientCredentialsProvider,
  elicit: ElicitRequestSchema,
  updated: ResourceUpdatedNotificationSchema,
  callTool: (client, params, options) => client.callTool(params, undefined, options),
  finishAuth: (transport, callback) => transport.finishAuth(callback.get('code')),
}
const current = {
  ...v2,
  elicit: 'elicitation/create',
  updated: 'notifications/resources/updated',
  callTool: (client, params, options) => client.callTool(params, options),
  finishAuth: (transport, callback) => transport.finishAuth(callback),
}
const KINDS = {
  '1.x': v1,
  '2.x': { ...current, options: { versionNegotiation: { mode: 'auto' } } },
  '2.x by default': current,
}

/**
 * Connects an official client, until the test ends. A call that fails rejects with the gateway's
 * `reason`, `decision` and `status`, and with the client's own error as `cause`.
 * With `credentials`, the client gets its own token. With `signIn`, from `desktopApp`, it gets its person's.
 */
export async function connectMcp(kind, caller, url, { credentials, signIn } = {}) {
  const sdk = KINDS[kind]
  const seen = []
  async function fetch(address, init = {}) {
    const response = await caller.fetch(address, { ...init, headers: Object.fromEntries(new Headers(init.headers)) })
    seen.push({
      url: String(address),
      method: init.method ?? 'GET',
      status: response.status,
      headers: response.headers,
    })
    return response
  }
  const explained = (promise) =>
    promise.catch((cause) => {
      const { status, headers } = seen.findLast(({ method }) => method === 'POST') ?? {}
      const refusal = { status, reason: headers?.get('hopward-reason'), decision: headers?.get('hopward-decision') }
      throw Object.assign(new Error(cause.message, { cause }), refusal)
    })

  const client = new sdk.Client(
    { name: 'test', version: '1.0.0' },
    { capabilities: { elicitation: { form: {} } }, ...sdk.options },
  )
  const updates = []
  client.setRequestHandler(sdk.elicit, () => ({ action: 'accept', content: { why: 'broken' } }))
  client.setNotificationHandler(sdk.updated, ({ params }) => void updates.push(params.uri))
  const authProvider = signIn ?? (credentials && new sdk.ClientCredentialsProvider(credentials))
  const newTransport = () => new sdk.StreamableHTTPClientTransport(new URL(url), { fetch, authProvider })
  if (signIn) {
    // The first attempt ends when the client sends its person to the browser.
    const first = newTransport()
    const refused = await new sdk.Client({ name: 'test', version: '1.0.0' }, sdk.options).connect(first).catch((e) => e)
    if (!signIn.callback) throw refused
    await sdk.finishAuth(first, signIn.callback)
  }
  const transport = newTransport()
  onTestFinished(() => client.close())
  await explained(client.connect(transport))
  const stateless = client.getProtocolEra?.() === 'modern'
  // The client opens its stream in the background, which must not count as a later call's request.
  if (!stateless) await vi.waitUntil(() => seen.some((each) => each.method === 'GET' && each.url === url), 20_000)

  return {
    client,
    transport,
    authProvider,
    seen,
    updates,
    call: async (name, input = {}, options) =>
      (await explained(sdk.callTool(client, { name, arguments: input }, options))).content[0].text,
    prompt: async (name) =>
      (await explained(client.getPrompt({ name, arguments: { item: 'kettle' } }))).messages[0].content.text,
    read: async (uri) => (await explained(client.readResource({ uri }))).contents[0].text,
    complete: async (ref) =>
      (await explained(client.complete({ ref, argument: { name: 'item', value: 'k' } }))).completion.values,
    subscribe: (uri) =>
      explained(stateless ? client.listen({ resourceSubscriptions: [uri] }) : client.subscribeResource({ uri })),
    lists: async () => ({
      tools: (await client.listTools()).tools.map(({ name }) => name),
      prompts: (await client.listPrompts()).prompts.map(({ name }) => name),
      resources: (await client.listResources()).resources.map(({ uri }) => uri),
      templates: (await client.listResourceTemplates()).resourceTemplates.map(({ uriTemplate }) => uriTemplate),
    }),
  }
}
