import { expect, onTestFinished, test } from 'vitest'
import { webOrigin } from '../../dist/config/web-origins.js'
import { STOCK, useMcpWorld, WITH_SESSIONS } from '../support/mcp-world.js'
import { message } from '../support/messages.js'

const APP = 'https://app.test'
const EXACT = [
  'chrome-extension://abcdefghijklmnopabcdefghijklmnop',
  'vscode-file://vscode-app',
  'app://.',
  'tauri://localhost',
  'capacitor://localhost',
  'http://intranet.test:8080',
  'http://[::1]:3000',
]
const PATTERNS = ['moz-extension://*', 'vscode-webview://*', 'http://localhost:*', 'https://*.preview.test']
const CARD = '/agents/retail/inventory/.well-known/agent-card.json'
const PUBLISHED = [CARD, '/.well-known/jwks.json', `/.well-known/oauth-protected-resource/mcp/${STOCK}`]

const world = useMcpWorld(WITH_SESSIONS, (config) => {
  config.allowedOrigins = ['https://App.test:443/', ...EXACT, ...PATTERNS]
})

const from = (origin, name) => world.caller(name, { headers: { origin } })
const checkStock = (caller) => caller.send('retail/inventory', message('check-stock'))
const corsOf = ({ headers }) => Object.keys(headers).filter((name) => name.startsWith('access-control-'))
const preflight = (origin, path, headers) =>
  from(origin).request(path, { method: 'OPTIONS', headers: { 'access-control-request-method': 'POST', ...headers } })

function expectReadable({ headers }, origin = APP) {
  expect(headers).toMatchObject({ 'access-control-allow-origin': origin, 'access-control-allow-credentials': 'true' })
  expect(headers.vary).toMatch(/\bOrigin\b/)
  const exposed = headers['access-control-expose-headers'].toLowerCase().split(', ')
  const own = Object.keys(headers).filter((name) => /^(?:hopward-|mcp-|a2a-|www-|etag|retry-)/.test(name))
  expect(exposed).toEqual(expect.arrayContaining(own))
}

test('a preflight needs no credential, reaches no agent, and is the same at every address', async () => {
  const before = world.requestCount()
  const asked = {
    'access-control-request-headers': 'authorization,mcp-param-region',
    'access-control-request-private-network': 'true',
  }
  const paths = ['/agents/retail/orders/', '/agents/no/one/', `/mcp/${STOCK}`, '/mcp/no/one', '/', ...PUBLISHED]
  const replies = await Promise.all(paths.map((path) => preflight(APP, path, asked)))
  expect(replies[0].headers).toMatchObject({
    'access-control-allow-origin': APP,
    'access-control-allow-methods': 'POST',
    'access-control-allow-headers': 'authorization,mcp-param-region',
    'access-control-allow-private-network': 'true',
  })
  for (const { status, headers } of replies) {
    expect({ status, ...headers, date: 0 }).toEqual({ status: 204, ...replies[0].headers, date: 0 })
  }
  expect(world.requestCount()).toBe(before)
})

test.each([
  ...EXACT,
  'moz-extension://5f1c-77',
  'vscode-webview://0a1b',
  'http://localhost:5173',
  'https://a.b.preview.test',
])('%s may call', async (origin) => {
  const reply = await checkStock(from(origin, 'retail/batch'))
  expect(reply.json.result).toBeDefined()
  expectReadable(reply, origin)
})

test.each([
  'null',
  'file://',
  'unsafe-null',
  'http://app.test',
  'https://app.test:8443',
  'https://app.test.evil.test',
  'https://preview.test',
  'https://evilpreview.test',
  'https://evil.test/.preview.test',
  'https://*.preview.test',
  'http://localhost.evil.test',
  'chrome-extension://another',
])('%s gets nothing', async (origin) => {
  for (const call of [() => preflight(origin, CARD), () => checkStock(from(origin, 'retail/batch'))]) {
    const refusal = await world.expectRefusal('not_allowed', call)
    expect(corsOf(refusal)).toEqual([])
    expect(refusal.record.detail).toContain(origin)
  }
})

test('refusals, sessions and streams are readable', async () => {
  expectReadable(await world.expectRefusal('unauthenticated', () => checkStock(from(APP))))
  expectReadable(await from(APP, 'retail/batch').request('/nothing'))
  expectReadable(await from(APP).request('/.well-known/oauth-protected-resource'))
  const raw = await world.ready('retail/batch', { headers: { origin: APP } })
  expectReadable(await raw.post('tools/list'))
  expectReadable(await raw.request({ method: 'DELETE' }))
})

test.each(PUBLISHED)('%s may be cached, and varies by origin for everyone', async (path) => {
  expectReadable(await from(APP).request(path))
  for (const caller of [world.caller(), from('https://elsewhere.test')]) {
    const reply = await caller.request(path)
    expect([reply.status, corsOf(reply)]).toEqual([200, []])
    expect(reply.headers.vary).toMatch(path === CARD ? /A2A-Version.*Origin/ : /^Origin$/)
  }
})

test('a card that has not changed is readable', async () => {
  const { etag } = (await from(APP).request(CARD)).headers
  const reply = await from(APP).request(CARD, { headers: { 'if-none-match': etag } })
  expect(reply.status).toBe(304)
  expectReadable(reply)
})

test("only an origin that is listed in full may call with the browser's certificate alone", async () => {
  expect((await checkStock(from(APP, 'retail/kiosk'))).json.result).toBeDefined()
  const headers = { origin: 'moz-extension://any' }
  await world.expectRefusal('not_allowed', () => checkStock(world.caller('retail/kiosk', { headers })))
  const token = world.issuers.lab.token('nobody', [])
  await world.expectRefusal('not_allowed', () => checkStock(world.caller('retail/kiosk', { headers, token })))
})

test('unsafe-null lets the origin null in, as a pattern', async () => {
  onTestFinished(() => world.changeConfig())
  await world.changeConfig((config) => Object.assign(config, { allowedOrigins: ['unsafe-null'] }))
  expectReadable(await checkStock(from('null', 'retail/batch')), 'null')
  await world.expectRefusal('not_allowed', () => checkStock(from('null', 'retail/kiosk')))
  await world.expectRefusal('not_allowed', () => checkStock(from(APP, 'retail/batch')))
})

test.each([
  'null',
  '*',
  'https://*',
  'https://*.com',
  'https://a*.b.test',
  'https://a.test/page',
  'a.test',
  'app://a*',
])('%s cannot be listed', (written) =>
  expect(webOrigin.safeParse(written).error.message).toMatch(/unsafe-null|expected an origin/),
)
