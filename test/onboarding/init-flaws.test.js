import { expect, test } from 'vitest'
import { envelope } from '../support/caller.js'
import { reservePort } from '../support/loopback.js'
import { drafted, mcpRoute, newFolder, serveDraft, serveJson } from './support.js'

const CARD = '/.well-known/agent-card.json'
const tool = (name) => ({ name, inputSchema: { type: 'object' } })
const oneTool = { 'tools/list': () => ({ tools: [tool('good')] }) }

async function draftedServer(answers, ...args) {
  const { origin } = await serveJson({ '/mcp': mcpRoute(answers) })
  const result = await drafted(`it=${origin}/mcp`, ...args)
  return { ...result, server: result.policy.mcpServers['main/it'] }
}

test.each([
  ['a list that fails', { 'prompts/list': () => ({ code: -32603, message: 'Broken' }) }, /prompts\/list .*Broken/],
  ['a list that is none', { 'prompts/list': () => ({ prompts: 7 }) }, /no list of prompts/],
  ['nameless entries', { 'tools/list': () => ({ tools: [null, { name: 7 }, tool('good')] }) }, /no text for a name/],
  ['a bad name', { 'tools/list': () => ({ tools: [tool('a*'), tool('good')] }) }, /cannot hold the name: "a\*"/],
  ['paging that loops', { 'tools/list': () => ({ tools: [tool('good')], nextCursor: 'again' }) }, /in a loop/],
  [
    'a second page that fails',
    {
      'tools/list': ({ cursor }) =>
        cursor ? { code: 1, message: 'Gone' } : { tools: [tool('good')], nextCursor: '2' },
    },
    /tools\/list was not read to its end: .*Gone/,
  ],
  ['an odd URI', { 'resources/list': () => ({ resources: [{ uri: 'db://*' }] }) }, /fits it: "db:\/\/\*"/],
])('a server with %s is drafted, with a note', async (_, answers, note) => {
  const { server, stdout, text } = await draftedServer({ ...oneTool, ...answers })
  expect(server.tools).toEqual({ good: {} })
  expect(stdout).toMatch(note)
  expect(text('policy.yaml')).toMatch(note)
})

test.each([
  ['2025', {}],
  [
    '2026',
    { 'server/discover': () => ({ ...complete, supportedVersions: ['2026-07-28'], capabilities: { tools: {} } }) },
  ],
])('a tool with a bad schema is drafted like any other, in a revision of %s', async (year, handshake) => {
  const tools = [{ name: 'bare' }, { name: 'odd', inputSchema: { type: 'text' }, description: 7 }, tool('good')]
  const list = (_, { headers }) => headers['mcp-protocol-version'].startsWith(year) && { ...complete, tools }
  const { server } = await draftedServer({ ...handshake, 'tools/list': list })
  expect(Object.keys(server.tools)).toEqual(['bare', 'odd', 'good'])
})
const complete = { resultType: 'complete', ttlMs: 0, cacheScope: 'private' }

test('tools that depend on what the client can do are all drafted', async () => {
  let declared
  const { server } = await draftedServer({
    initialize({ capabilities }) {
      declared = Object.keys(capabilities)
      return { protocolVersion: '2025-11-25', capabilities: { tools: {} }, serverInfo: { name: 'it', version: '1' } }
    },
    'tools/list': () => ({ tools: (declared.length > 0 ? declared : ['fallback']).map(tool) }),
  })
  expect(Object.keys(server.tools).sort()).toEqual(['elicitation', 'fallback', 'roots', 'sampling', 'tasks'])
})

test('resources of any form get entries, and can be read through the gateway', async () => {
  const listed = ['code://branch/fix%2Flogin', 'shelves/mine', 'shelf://town/books', 'repo://acme/site/readme']
  const templates = ['shelf://town/books{?title}', 'repo://{owner}/{name}/{+path}', 'db://rows?id={id}']
  const draft = await draftedServer(
    {
      'resources/list': () => ({ resources: listed.map((uri) => ({ name: uri, uri })) }),
      'resources/templates/list': () => ({ resourceTemplates: templates.map((uriTemplate) => ({ uriTemplate })) }),
      'resources/read': ({ uri }) => ({ contents: [{ uri, text: `read ${uri}` }] }),
    },
    '--port',
    `${await reservePort()}`,
  )
  expect(Object.values(draft.server.resources)).toEqual([
    { uri: 'code://branch/fix%2Flogin' },
    { uri: 'shelves/mine' },
    { under: 'shelf://town/books' },
    { under: 'repo://' },
    { under: 'db://rows' },
  ])
  expect(draft.stdout).toContain('under: "repo://" covers more than the template')
  expect(draft.stdout).toContain('"repo://acme/site/readme" has no entry of its own')

  const caller = await serveDraft(draft, 'main/it')
  const headers = { accept: 'application/json, text/event-stream', 'mcp-protocol-version': '2025-06-18' }
  for (const uri of [...listed, 'shelf://town/books?title=x', 'repo://a/b/src/c.ts', 'db://rows?id=1']) {
    const reply = await caller.request('/mcp/main/it', { body: envelope('resources/read', { uri }), headers })
    expect(reply.text).toContain(`"read ${uri}"`)
  }
})

test.each([
  ['/mcp', '/mcp/', 307],
  ['/mcp/', '/mcp', 308],
])('a redirect from %s to %s is followed', async (from, to, status) => {
  const { origin } = await serveJson({
    [from]: (response) => response.writeHead(status, { location: to }).end(),
    [to]: mcpRoute(oneTool),
  })
  expect((await drafted(origin + from)).upstreams).toEqual({ 'main/plain': { url: origin + to } })
})

test.each([
  ['/other', 307],
  ['/mcp/', 302],
])('a redirect from /mcp to %s with %i is not', async (location, status) => {
  const { origin, asked } = await serveJson({ '/mcp': (response) => response.writeHead(status, { location }).end() })
  expect((await newFolder().run('init', `${origin}/mcp`)).stderr).toContain(`answered ${status}: give "${location}"`)
  expect(asked).not.toContain(location)
})

test('a server of the 2024 transport is named as one', async () => {
  const { origin } = await serveJson({
    '/sse'(response, { method }) {
      if (method !== 'GET') return response.writeHead(405).end()
      response.writeHead(200, { 'content-type': 'text/event-stream' }).write('event: endpoint\r\ndata: /post\r\n\r\n')
    },
  })
  expect((await newFolder().run('init', `${origin}/sse`)).stderr).toMatch(
    /HTTP\+SSE transport of 2024.*docs\/bridges.md/,
  )
})

test.each([
  ['a bad skill', { skills: [{ name: 'no id' }, { id: 'ask' }] }, 'skill 1, as it has no text for an id'],
  ['no name', { name: undefined }, 'an agent with 1 skill'],
  ['no endpoint', { url: undefined }, 'no usable endpoint'],
  ['an address that is no URL', { url: 'localhost:9' }, 'the address "localhost:9"'],
  ['an unknown transport', { preferredTransport: 'SMTP' }, 'the interface "SMTP 0.3"'],
])('a card with %s is drafted', async (_, fields, note) => {
  const { origin } = await serveJson({ [CARD]: { name: 'it', url: '/rpc', skills: [{ id: 'ask' }], ...fields } })
  const { policy, stdout } = await drafted(`it=${origin}`)
  expect(policy.agents['main/it'].skills).toEqual({ ask: {} })
  expect(stdout).toContain(note)
})

test("an agent's card beside its endpoint comes before its neighbour's, and REST is HTTP+JSON", async () => {
  const { origin } = await serveJson({
    [CARD]: { name: 'neighbour', url: '/rpc' },
    [`/team${CARD}`]: { name: 'own', url: '/team/api', preferredTransport: 'REST' },
  })
  expect((await drafted(`${origin}/team/api`)).upstreams).toEqual({
    'main/own': { url: origin, restUrl: `${origin}/team/api`, cardUrl: `${origin}/team${CARD}` },
  })
})
