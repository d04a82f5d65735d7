import { execFile } from 'node:child_process'
import { readdirSync, readFileSync } from 'node:fs'
import { fileURLToPath } from 'node:url'
import { promisify } from 'node:util'
import { expect, test } from 'vitest'
import { hopward, main } from '../support/cli.js'
import { message } from '../support/messages.js'
import { startReplica } from '../support/replicas.js'
import { useWorld } from '../support/world.js'

const world = useWorld()

/** V8's coverage report names every script that the process ran. */
const scriptsIn = (folder) =>
  readdirSync(folder).flatMap((file) => JSON.parse(readFileSync(`${folder}/${file}`)).result.map(({ url }) => url))
const commandsAmong = (scripts) => scripts.flatMap((url) => /\/dist\/cli\/commands\/(.+)\.js$/.exec(url)?.[1] ?? [])

test('`serve` loads nothing of the demo, `init`, the development PKI or another command', async () => {
  const folder = world.path('serve')
  const replica = await startReplica(world, undefined, { NODE_V8_COVERAGE: folder })
  expect((await replica.caller('retail/kiosk').send('retail/inventory', message('check-stock'))).status).toBe(200)
  await replica.gateway.stop('SIGTERM')

  const scripts = scriptsIn(folder)
  expect(commandsAmong(scripts)).toEqual(['serve'])
  // Not node-forge: the gateway reads the extensions of certificates with it.
  const unwanted = /\/node_modules\/(express|@modelcontextprotocol)\/|\/dist\/cli\/(demo|init|pki)\//
  expect(scripts.filter((url) => unwanted.test(url))).toEqual([])
})

test("`check` loads none of the server's libraries", async () => {
  const folder = world.path('check')
  const policies = fileURLToPath(new URL('../../policies', import.meta.url))
  await promisify(execFile)(process.execPath, [main, 'check', policies], { env: { NODE_V8_COVERAGE: folder } })

  const scripts = scriptsIn(folder)
  expect(commandsAmong(scripts)).toEqual(['check'])
  const unwanted = /\/node_modules\/(hono|undici|lmdb|ioredis|prom-client|node-forge|express|@grpc|@a2a-js)\//
  expect(scripts.filter((url) => unwanted.test(url))).toEqual([])
})

test('help lists a command from every module', async () => {
  const { stdout } = await hopward(['--help'])
  // A subcommand's module is named after its group.
  for (const file of readdirSync(new URL('../../src/cli/commands', import.meta.url)))
    expect(stdout).toMatch(new RegExp(`^  ${file.split(/[-.]/)[0]}\\b`, 'm'))
})
