// Runs the commands of docs/bridges.md, with the packages that it installs taken from this project's own.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { readFileSync, symlinkSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { newFolder, serveDraft } from '../onboarding/support.js'
import { reservePort } from '../support/loopback.js'
import { connectMcp } from '../support/mcp-clients.js'
import { root } from './support/run.js'

const page = readFileSync(join(root, 'docs/bridges.md'), 'utf8')
const blocks = (language) =>
  [...page.matchAll(new RegExp(`\`\`\`${language}\n([^]*?)\n\`\`\``, 'g'))].map(([, text]) => text)
const [install, stdioBridge, sseBridge, init] = blocks('sh')

const LOOPBACK = '0100007F'
const FOR_CAPABLE_CLIENTS = [
  'get-roots-list',
  'trigger-sampling-request',
  'trigger-sampling-request-async',
  'trigger-elicitation-request',
  'trigger-elicitation-request-async',
  'trigger-url-elicitation',
]

/** The addresses at which the kernel says that a port is open. */
function listeningAt(port) {
  const rows = ['tcp', 'tcp6'].flatMap((table) => readFileSync(`/proc/net/${table}`, 'utf8').split('\n'))
  return rows.flatMap((row) => {
    const [, address, hex] = /^\s*\d+: (\w+):(\w+) \S+ 0A /.exec(row) ?? []
    return Number.parseInt(hex, 16) === port ? [address] : []
  })
}

async function start(command, port, options) {
  const child = spawn('sh', ['-c', `exec ${command}`], { ...options, stdio: ['pipe', 'ignore', 'ignore'] })
  const closed = once(child, 'close')
  onTestFinished(() => child.kill() && closed)
  await expect.poll(() => listeningAt(port), { timeout: 60_000 }).toEqual([LOOPBACK])
}

test('the page installs the bridge that is tested', () => {
  const { version } = JSON.parse(readFileSync(join(root, 'node_modules/supergateway/package.json'), 'utf8'))
  expect(install).toContain(`supergateway@${version.replace(/\.\d+$/, '')} `)
})

test.each([
  ['stdio', stdioBridge],
  ['SSE', sseBridge],
])(
  'a server on %s is drafted whole, and called through the bridge and the gateway',
  { timeout: 180_000 },
  async (kind, bridge) => {
    const folder = newFolder()
    const { cwd, run, data } = folder
    symlinkSync(join(root, 'node_modules'), join(cwd, 'node_modules'))
    writeFileSync(join(cwd, 'loopback.mjs'), blocks('js')[0])
    const ports = { 9001: await reservePort(), 9002: await reservePort() }
    const withPorts = (command) => command.replace(/900[12]/g, (port) => ports[port])

    if (kind === 'SSE') {
      const server = 'node --import ./loopback.mjs node_modules/.bin/mcp-server-everything sse'
      await start(server, ports[9001], { cwd, env: { ...process.env, PORT: ports[9001] } })
      const { stderr } = await run('init', withPorts('http://127.0.0.1:9001/sse'))
      expect(stderr).toMatch(/transport of 2024.*docs\/bridges.md/)
    }
    await start(withPorts(bridge), ports[9002], { cwd })
    const { code, output } = await run(...withPorts(init).split(' ').slice(1), '--port', `${await reservePort()}`)
    expect(code, output).toBe(0)
    expect(output).not.toMatch(/left out|not read|read only/)
    const { tools } = data('policy.yaml').mcpServers['main/tools']
    expect(Object.keys(tools)).toEqual(expect.arrayContaining(['echo', ...FOR_CAPABLE_CLIENTS]))

    const caller = await serveDraft(folder, 'main/tools')
    for (const sdk of ['1.x', '2.x']) {
      const client = await connectMcp(sdk, caller, `${caller.url}/mcp/main/tools`)
      expect(await client.call('echo', { message: 'over the bridge' })).toContain('over the bridge')
      expect(await client.read('demo://resource/dynamic/text/1')).toContain('Resource 1')
      expect((await client.lists()).tools).toContain('trigger-elicitation-request')
    }
  },
)
