import { execFileSync } from 'node:child_process'
import { createServer } from 'node:http'
import { fileURLToPath } from 'node:url'
import { build } from 'esbuild'
import { chromium } from 'playwright-core'
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest'
import { envelope } from '../support/caller.js'
import { listen } from '../support/loopback.js'
import { STOCK, useMcpWorld, WITH_SESSIONS } from '../support/mcp-world.js'
import { message, stateOf } from '../support/messages.js'
import { startSdkAgent } from '../support/sdk-agent.js'

const PAGE = '<!doctype html><script src="page.js"></script>'
const ARGS = [
  '--disable-gpu',
  '--disable-quic',
  '--disable-background-networking',
  '--host-resolver-rules=MAP *.test 127.0.0.1, MAP localhost 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1',
]
const executablePath = execFileSync('sh', ['-c', 'command -v chromium'], { encoding: 'utf8' }).trim()

let script
let site
let browser
const at = (host) => site.origin.replace('127.0.0.1', host)

const world = useMcpWorld(WITH_SESSIONS, async (config, { agents }) => {
  const entryPoints = [fileURLToPath(new URL('browser-page.js', import.meta.url))]
  script = (await build({ entryPoints, bundle: true, write: false })).outputFiles[0].text
  site = await listen(
    createServer(({ url }, response) => {
      const [type, body] = url === '/page.js' ? ['text/javascript', script] : ['text/html', PAGE]
      response.writeHead(200, { 'content-type': `${type}; charset=utf-8` }).end(body)
    }),
  )
  config.allowedOrigins = [site.origin, at('app.test'), 'http://localhost:*', 'chrome-extension://*']

  const name = 'retail/inventory'
  await agents[name].stop()
  agents[name] = await startSdkAgent({ name, skills: ['check-stock', 'reserve'], protocols: ['JSONRPC', 'HTTP+JSON'] })
  config.upstreams[name] = { ...agents[name].upstream }
})

beforeAll(async () => {
  browser = await chromium.launch({ executablePath, args: ARGS })
})
afterAll(() => Promise.all([browser?.close(), site?.stop()]))

const callsOf = (frame) => (name, input) => frame.evaluate(([name, input]) => calls[name](input), [name, input])

async function open(origin, options) {
  const page = await browser.newPage({ ignoreHTTPSErrors: true, ...options })
  onTestFinished(() => page.close())
  await page.goto(origin)
  return Object.assign(callsOf(page), { page })
}

const token = () => world.caller('retail/batch').token
const agent = () => `${world.url}/agents/retail/inventory/`
const server = () => `${world.url}/mcp/${STOCK}`
const send = (headers) => ({
  url: agent(),
  method: 'POST',
  headers: { 'content-type': 'application/json', 'a2a-version': '1.0', ...headers },
  body: envelope('SendMessage', { message: message('check-stock') }),
})

test.each(['JSON-RPC', 'REST'])('the A2A client reads a card, sends and streams over %s', async (transport) => {
  const call = await open(at('app.test'))
  const { task, events } = await call('a2a', {
    url: agent(),
    token: await token(),
    transport,
    request: message('check-stock'),
  })
  expect([stateOf(task), stateOf(events.at(-1))]).toEqual(['COMPLETED', 'COMPLETED'])
})

test('the MCP client opens a session and its stream, calls a tool and ends the session', async () => {
  const call = await open(at('localhost'))
  const { sessionId, text, seen } = await call('mcp', { url: server(), token: await token() })
  expect([typeof sessionId, text]).toEqual(['string', '12 of kettle'])
  expect(seen).toEqual(expect.arrayContaining(['GET 200', 'DELETE 200']))
})

test('a page with no token finds out where to get one, and reads the keys and the refusal', async () => {
  const call = await open(at('app.test'))
  const { scope, metadata } = await call('discover', { url: server() })
  expect(scope).toContain('inventory:read')
  expect([metadata.resource, metadata.authorization_servers[0]]).toEqual([server(), world.issuers.corp.url])
  expect((await call('raw', { url: `${world.url}/.well-known/jwks.json` })).text).toContain('"keys"')
  const { status, headers } = await call('raw', send())
  expect([status, headers['hopward-reason']]).toEqual([401, 'unauthenticated'])
  expect(await world.audit.find(headers['hopward-decision'])).toMatchObject({ decision: 'deny' })
})

test("the browser's cache does not give one origin's card to another", async () => {
  const call = await open(at('app.test'))
  const card = { url: `${agent()}.well-known/agent-card.json` }
  await call.page.goto(card.url)
  for (const [origin, expected] of [
    [at('app.test'), 200],
    [at('localhost'), 200],
    [at('other.test'), undefined],
  ]) {
    await call.page.goto(origin)
    expect((await call('raw', card)).status).toBe(expected)
  }
})

test('another origin, and a sandboxed frame of an allowed one, reach nothing', async () => {
  const before = world.requestCount()
  const request = send({ authorization: `Bearer ${await token()}` })
  expect(await (await open(at('other.test')))('raw', request)).toBe('blocked')
  const { page } = await open(at('app.test'))
  await page.setContent('<iframe sandbox="allow-scripts" src="/"></iframe>')
  expect(await callsOf(page.frames()[1])('raw', request)).toBe('blocked')
  expect(world.requestCount()).toBe(before)
})

test('a client certificate works from an origin that is listed in full, and not from a pattern', async () => {
  const { cert, key } = world.caller('retail/kiosk').tls
  const clientCertificates = [{ origin: world.url, cert: Buffer.from(cert), key: Buffer.from(key) }]
  const call = await open(site.origin, { clientCertificates })
  const request = { ...send(), credentials: 'include' }
  expect(stateOf(JSON.parse((await call('raw', request)).text).result)).toBe('COMPLETED')
  await call.page.goto(at('localhost'))
  expect((await call('raw', request)).headers['hopward-reason']).toBe('not_allowed')
})

test("an extension's page uses an MCP server", async () => {
  const manifest = { manifest_version: 3, name: 'test', version: '1', background: { service_worker: 'worker.js' } }
  const files = { 'manifest.json': JSON.stringify(manifest), 'worker.js': '', 'page.html': PAGE, 'page.js': script }
  for (const [name, text] of Object.entries(files)) world.write(`extension/${name}`, text)
  const context = await chromium.launchPersistentContext(world.path('profile'), {
    executablePath,
    ignoreHTTPSErrors: true,
    ignoreDefaultArgs: ['--disable-extensions'],
    args: [...ARGS, `--load-extension=${world.path('extension')}`],
  })
  onTestFinished(() => context.close())
  const worker = context.serviceWorkers()[0] ?? (await context.waitForEvent('serviceworker'))
  const page = await context.newPage()
  await page.goto(worker.url().replace('worker.js', 'page.html'))
  expect((await callsOf(page)('mcp', { url: server(), token: await token() })).text).toBe('12 of kettle')
})
