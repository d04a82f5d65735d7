import { readdirSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { createAuthority, issue } from '../../dist/cli/pki/authority.js'
import { envelope } from '../support/caller.js'
import { hopward } from '../support/cli.js'
import { reservePort } from '../support/loopback.js'
import { startTlsAgent } from '../support/tls-agent.js'
import { mcpRoute, newFolder, serveDraft, serveJson, stopLater } from './support.js'

const CARD = '/.well-known/agent-card.json'
const SECRET = 'hunter2/+secret'

async function init(args, files = {}) {
  const folder = newFolder()
  for (const [name, text] of Object.entries(files)) writeFileSync(join(folder.cwd, name), text)
  const result = await hopward(['init', ...args], { cwd: folder.cwd, env: { ...process.env, MY_SECRET: SECRET } })
  expect(result.output).not.toContain('hunter2')
  return { ...folder, ...result }
}

const guarded = (header, value, route) => (response, request) =>
  request.headers[header] === value ? route(response, request) : response.writeHead(401).end()
const echoing = mcpRoute({
  'tools/list': () => ({ tools: [{ name: 'whoami', description: `${'x'.repeat(110)} ${SECRET}` }] }),
  'prompts/list': () => ({ code: 1, message: `Not for ${encodeURIComponent(SECRET)}` }),
})

test.each([
  [['--bearer-env', 'MY_SECRET'], 'authorization', 'Bearer ', 'MY_SECRET'],
  [['--bearer-file', 'secret.txt'], 'authorization', 'Bearer ', 'IT_TOKEN'],
  [['--header-env', 'X-API-Key:MY_SECRET'], 'x-api-key', '', 'MY_SECRET'],
  [['--header-file', 'it=X-API-Key:secret.txt'], 'x-api-key', '', 'IT_X_API_KEY'],
])('%j is sent, and the draft names only a variable', async (option, header, prefix, variable) => {
  const { origin } = await serveJson({ '/mcp': guarded(header, prefix + SECRET, echoing) })
  const draft = await init([`it=${origin}/mcp`, ...option], { 'secret.txt': `${SECRET}\n` })
  expect(draft.data('gateway.yaml').upstreams['main/it'].headers).toEqual({ [header]: `${prefix}\${${variable}}` })
  expect(draft.data('policy.yaml').mcpServers['main/it'].tools).toEqual({ whoami: {} })
  expect(draft.text('gateway.yaml') + draft.text('policy.yaml')).not.toContain('hunter2')
  expect(draft.stdout).toContain(`set ${variable} for the gateway`)
})

test('a secret goes only to its own URL, and the gateway then sends it there', async () => {
  const elsewhere = []
  const watched = (route) => (response, request) => {
    elsewhere.push(request.headers.authorization)
    return route(response, request)
  }
  const { origin } = await serveJson({
    [CARD]: watched((response) => response.writeHead(404).end()),
    '/open': watched(mcpRoute({})),
    '/mcp': guarded('authorization', `Bearer ${SECRET}`, echoing),
  })
  const port = `${await reservePort()}`
  const draft = await init([`it=${origin}/mcp`, `${origin}/open`, '--bearer-env', 'it=MY_SECRET', '--port', port])
  expect(new Set(elsewhere)).toEqual(new Set([undefined]))
  expect(draft.data('gateway.yaml').upstreams['main/plain']).toEqual({ url: `${origin}/open` })

  const caller = await serveDraft(draft, 'main/it', { MY_SECRET: SECRET })
  const headers = { accept: 'application/json, text/event-stream', 'mcp-protocol-version': '2025-06-18' }
  expect((await caller.request('/mcp/main/it', { body: envelope('tools/list', {}), headers })).text).toContain('whoami')
})

test('a guarded card is read with the secret, if it lies within the URL', async () => {
  const card = (response) => response.end(JSON.stringify({ name: 'it', url: '/rpc' }))
  const { origin } = await serveJson({ [CARD]: guarded('authorization', `Bearer ${SECRET}`, card) })
  expect((await init([origin, '--bearer-env', 'MY_SECRET'])).code).toBe(0)
  expect((await init([`${origin}/rpc`, '--bearer-env', 'MY_SECRET'])).stderr).toContain("give the card's URL")
  expect((await init([origin, '--header-env', 'Authorization:MY_SECRET'])).stderr).toContain('did not accept')
})

test.each([
  ['a root', (root) => root],
  ['an intermediate', (parent) => createAuthority({ name: 'agents', parent })],
])('a client certificate and %s CA serve both init and the gateway', async (_, authorityFrom) => {
  const root = createAuthority({ name: 'inside.test' })
  const authority = authorityFrom(root)
  const tls = { ...issue(authority, { ips: ['127.0.0.1'] }), ca: root.cert }
  const agent = stopLater(await startTlsAgent({ name: 'it', skills: ['run'], tls }))
  const { cert, key } = issue(authority, { uris: ['spiffe://inside.test/gateway'] })
  const options = ['--ca', 'ca.pem', '--cert', 'me.pem', '--key', 'me.key', '--port', `${await reservePort()}`]
  const draft = await init([agent.upstream.url, ...options], {
    'ca.pem': authority.cert,
    'me.pem': cert,
    'me.key': key,
  })
  expect(draft.data('gateway.yaml').upstreams['main/it'].tls).toEqual({ ca: 'ca.pem', cert: 'me.pem', key: 'me.key' })
  expect((await (await serveDraft(draft, 'main/it')).card('main/it')).json.name).toBe('it')
})

test.each([
  [['--bearer-env', SECRET], 'empty or not set'],
  [['--bearer-file', SECRET], 'cannot be read (ENOENT)'],
  [['--header-env', SECRET], "takes a header's name"],
  [['--header-env', 'Host:MY_SECRET'], 'the gateway sets this header itself'],
  [['--bearer-file', 'lines'], 'not one line'],
  [['--bearer-env', 'MY_SECRET', '--header-env', 'Authorization:MY_SECRET'], 'authorization is given twice'],
  [['--bearer-env', 'other=MY_SECRET'], 'must say which URL'],
  [['https://two.test', '--bearer-env', 'MY_SECRET'], 'must say which URL'],
  [['--cert', 'lines'], '--cert and --key go together'],
  [['--cert', 'lines', '--key', 'lines'], 'not a certificate and its key'],
])('%j is refused', async (args, message) => {
  const { code, stderr, cwd } = await init(['https://one.test', ...args], { lines: 'hunter2\nmore' })
  expect([code, stderr, readdirSync(cwd)]).toEqual([2, expect.stringContaining(message), ['lines']])
})
