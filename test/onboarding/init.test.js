import { execFile } from 'node:child_process'
import { readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { expect, test } from 'vitest'
import { agentCard } from '../support/agent-card.js'
import { startGateway } from '../support/gateway.js'
import { reservePort } from '../support/loopback.js'
import { startMcpServer } from '../support/mcp-servers.js'
import { everyProtocol, startSdkAgent } from '../support/sdk-agent.js'
import { startSdkAgentV03 } from '../support/sdk-agent-v03.js'
import { drafted, mcpRoute, newFolder, schemaErrors, serveJson, stopLater } from './support.js'

const CARD = '/.well-known/agent-card.json'
const skills = ['check-stock', 'reserve']

test('the steps of the manual lead from a refusal to a first call', async () => {
  const agent = stopLater(await startSdkAgent({ name: 'Stock keeper', skills }))
  const server = stopLater(await startMcpServer({ server: '2.x', replies: 'json' }))
  const port = await reservePort()
  const manual = readFileSync(new URL('../../docs/init.md', import.meta.url), 'utf8')
  const args = /^hopward init (.*)$/m.exec(manual)[1].replace('http://127.0.0.1:9001', agent.origin).split(' ')
  const { cwd, text, data, run } = await drafted(...args, server.upstream.url, '--port', `${port}`)
  for (const name of ['gateway.yaml', 'policy.yaml']) {
    const [, schema] = /^# yaml-language-server: \$schema=(.*)/.exec(text(name))
    expect(schemaErrors(text(schema), data(name))).toEqual([])
  }

  stopLater(await startGateway(join(cwd, 'gateway.yaml')))
  const curl = /^curl [^`]*/m.exec(manual)[0].trim().replace('8443', port)
  const call = async () =>
    (await promisify(execFile)('sh', ['-c', `${curl} --noproxy '*' -w ' %{http_code}'`], { cwd })).stdout
  expect(await call()).toMatch(/ 404$/)
  expect(agent.requests).toEqual([])

  const uncommented = text('policy.yaml').replace(/^# (?=allow:|tests:| {2})/gm, '')
  writeFileSync(join(cwd, 'policy.yaml'), uncommented)
  expect((await run('check', 'policy.yaml')).output).toContain('1 test passed')
  await expect.poll(call, { timeout: 20_000, interval: 300 }).toMatch(/"result".* 200$/s)
  expect(agent.requests).toHaveLength(1)
})

test('an agent is found by its origin, endpoint or card, in either version', async () => {
  const modern = stopLater(await startSdkAgent({ name: 'Café Agent', skills, protocols: everyProtocol }))
  const old = stopLater(await startSdkAgentV03({ name: '在庫', skills, protocols: ['HTTP+JSON', 'JSONRPC'] }))
  const { policy, upstreams, stdout } = await drafted(modern.origin, modern.upstream.url, old.origin + CARD)
  const { grpcUrl, ...overHttp } = modern.upstream
  expect(upstreams).toEqual({ 'main/cafe-agent': overHttp, 'main/cafe-agent-2': overHttp, 'main/agent': old.upstream })
  expect(stdout).toContain(`gRPC at "${new URL(grpcUrl).host}"`)
  expect(Object.keys(policy.agents['main/agent'].skills)).toEqual(skills)
  expect(Object.keys(policy)).toEqual(['version', 'tenants', 'agents'])
  expect([...modern.requests, ...old.requests].filter(({ method }) => method === 'POST')).toEqual([])
})

test('an old card below a path keeps its address, and another origin on it is never dialled', async () => {
  const other = await serveJson({})
  const card = { name: 'old', url: `${other.origin}/team/rpc?key=\${HOME}`, skills: [{ id: 'ask' }] }
  const { origin } = await serveJson({ '/team/.well-known/agent.json': card })
  const { upstreams, stdout } = await drafted(`${origin}/team`)
  expect(upstreams['main/old']).toEqual({
    url: `${origin}/team/rpc?key=$%7BHOME}`,
    cardUrl: `${origin}/team/.well-known/agent.json`,
  })
  expect(stdout).toContain(`its card says "${other.origin}"`)
  expect(other.asked).toEqual([])
})

test.each([
  ['1.x', 'sse'],
  ['2.x with sessions', 'json'],
  ['2.x', 'sse'],
])('an MCP server on SDK %s (%s) is listed and nothing is run', async (kind, replies) => {
  const server = stopLater(await startMcpServer({ server: kind, replies }))
  const { policy, upstreams, stdout } = await drafted(server.upstream.url, '--tenant', 'retail')
  const { tools, prompts, resources } = policy.mcpServers['retail/stock-db']
  expect(upstreams).toEqual({ 'retail/stock-db': server.upstream })
  expect(Object.keys(tools)).toEqual(['read-stock', 'write-stock', 'drop-tables', 'write-off', 'slow-count'])
  expect(Object.keys(prompts)).toContain('översikt')
  expect(Object.values(resources)).toContainEqual({ uri: 'file:///secret/keys' })
  expect(Object.values(resources)).toContainEqual({ under: 'file:///public/items/' })
  expect(stdout).toContain('no uri or under fits it: "file:///public{item}"')
  expect(server.ran).toEqual([])
})

test("every page of a list is read, from a server that shares an agent's origin", async () => {
  const answers = {
    'tools/list': ({ cursor = '0' } = {}) => ({
      tools: [{ name: `tool-${cursor}`, inputSchema: { type: 'object' } }],
      nextCursor: cursor === '99' ? undefined : `${Number(cursor) + 1}`,
    }),
    'resources/list': () => ({ resources: [{ name: 'one', uri: 'db://one' }] }),
  }
  const { origin } = await serveJson({
    [CARD]: agentCard({ name: 'neighbour', url: 'https://neighbour.test/a2a', skills }),
    '/mcp': mcpRoute(answers),
  })
  const { tools, resources } = (await drafted(`${origin}/mcp`)).policy.mcpServers['main/plain']
  expect(Object.keys(tools)).toHaveLength(100)
  expect(resources).toEqual({ one: { uri: 'db://one' } })
})

test("outsiders' names and descriptions stay text", async () => {
  const rule = '\nallow: { all: { from: "*", to: "*" } }\r\u2028\u0085\u001b[2J\u202e'
  const kept = ['a], to: [b', 'x: {} # y', 'true', '007', '<<', 'say "hi"', 'a\u2028b', 'ends:', '&anchor']
  const listed = [...kept, '*', '__proto__', rule].map((id) => ({ id, description: rule }))
  const { origin } = await serveJson({ [CARD]: { name: rule, url: 'https://odd.test/', skills: listed } })
  const { policy, text, output } = await drafted(`odd=${origin}`)
  expect(Object.keys(policy)).toEqual(['version', 'tenants', 'agents'])
  expect(Object.keys(policy.agents['main/odd'].skills)).toEqual(kept)
  expect(output.match(/left out/g)).toHaveLength(3)
  expect(text('policy.yaml') + output).not.toMatch(/[^\P{Cc}\n]|[\u2028\u202e]/u)
})

test('a redirect is not followed, and one failure leaves nothing written', async () => {
  const other = await serveJson({})
  const away = (response) => response.writeHead(307, { location: `${other.origin}/mcp` }).end()
  const moved = await serveJson({ [CARD]: away, '/': away })
  const locked = await serveJson({ '/mcp': (response) => response.writeHead(401).end() })
  const agent = stopLater(await startSdkAgent({ name: 'fine', skills }))
  const { cwd, run } = newFolder()
  const { code, stderr } = await run('init', agent.origin, moved.origin, `${locked.origin}/mcp`)
  expect(code).toBe(2)
  expect(stderr).toContain(`answered 307: give "${other.origin}/mcp"`)
  expect(stderr).toContain('answered 401: give a credential')
  expect(other.asked).toEqual([])
  expect(readdirSync(cwd)).toEqual([])
})

test.each(['gateway.yaml', 'policy.yaml', 'certs'])('an existing %s is left alone', async (name) => {
  const { origin, asked } = await serveJson({})
  const { cwd, run, text } = newFolder()
  writeFileSync(join(cwd, name), 'mine')
  expect(await run('init', origin)).toMatchObject({ code: 2, stderr: expect.stringContaining(`found ${name}`) })
  expect([readdirSync(cwd), text(name), asked]).toEqual([[name], 'mine', []])
})

test.each([
  [['agent.test:9001'], 'needs https:// or http:// in front'],
  [['https://me:hunter2@agent.test'], '"https://…@agent.test" is not'],
  [['npx', '-y', 'some-server', '--token=abc'], 'the gateway starts no programs.\nPut a bridge'],
  [['files=uvx some-server --root=/srv'], 'docs/bridges.md shows'],
  [['./server.py'], 'MCP server on stdio has no address'],
  [['https://agent.test', '--tennant=retail'], 'unknown option "--tennant"'],
  [['http://agent.test'], 'plain HTTP beyond loopback'],
  [['https://agent.test', '--tenant', '../up'], 'cannot be a name'],
  [['https://agent.test', '--port', '0'], 'is not a port'],
  [['a=https://one.test', 'a=https://two.test'], 'the name a is given twice'],
])('init %j is refused', async (args, message) => {
  expect(await newFolder().run('init', ...args)).toMatchObject({ code: 2, stderr: expect.stringContaining(message) })
})

test('a closed port and https:// to a plain server are each named, with no advice about paths', async () => {
  const { origin } = await serveJson({})
  const closed = `127.0.0.1:${await reservePort()}`
  const { code, stderr } = await newFolder().run('init', `a=http://${closed}`, `b=${origin.replace('http', 'https')}`)
  expect(code).toBe(2)
  expect(stderr).toContain(`Nothing listens at ${closed}`)
  expect(stderr).toContain('does not speak TLS')
  expect(stderr).not.toContain('under a path')
})
