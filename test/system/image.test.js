import { chownSync, existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { reservePort } from '../support/loopback.js'
import { commandsOf } from '../support/manual.js'
import { checkStock } from '../support/spiffe.js'
import { toYaml, useWorld } from '../support/world.js'
import { minimal, render } from './support/helm.js'
import { buildBase } from './support/image-base.js'
import { copyOfCheckout } from './support/package-source.js'
import { root, run, SLOW, serve, useFolder } from './support/run.js'

const folder = useFolder()
const storage = ['--root', join(folder, 'store'), '--runroot', join(folder, 'run'), '--storage-driver', 'vfs']
const buildah = (...args) => run('buildah', [...storage, ...args])
const inside = (command, flags = []) => ['run', '--isolation', 'chroot', ...flags, 'gateway', '--', ...command]
const evaluate = async (code) => JSON.parse(await buildah(...inside(['node', '-p', `JSON.stringify(${code})`])))
const manifest = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'))
// buildah takes the arguments of `docker build`.
const [, ...build] = commandsOf('docs/ingress.md')
  .find((line) => line.startsWith('docker build '))
  .split(' ')
const tag = build[build.indexOf('-t') + 1]
let image
let files

beforeAll(async () => {
  const source = await copyOfCheckout(join(folder, 'source'))
  for (const file of ['keys.json', 'policies/company.yaml']) writeFileSync(join(source, file), 'private')
  await buildBase(buildah, 'localhost/base')
  const cache = (await run('npm', ['config', 'get', 'cache'])).trim()
  const offline = [
    ...['--isolation', 'chroot', '--pull-never', '--build-arg', 'BASE_IMAGE=localhost/base'],
    ...['--volume', `${cache}:/root/.npm`],
  ]
  await run('buildah', [...storage, ...build.toSpliced(1, 0, ...offline)], { cwd: source })
  image = JSON.parse(await buildah('inspect', '--type', 'image', tag)).OCIv1.config
  await buildah('from', '--pull-never', '--name', 'gateway', tag)
  files = (await buildah('mount', 'gateway')).trim()
}, SLOW)

test('the manual tags the image with the version that the chart asks for', async () => {
  expect(await render(minimal)).toContain(tag)
})

test('the image runs Node 24, as a user whose number Kubernetes can check', async () => {
  expect(image.User).toBe('65532:65532')
  const seen = await evaluate('[process.getuid(), process.getgid(), process.version]')
  expect(seen).toEqual([65532, 65532, expect.stringMatching(/^v24\./)])
})

test('it holds the program and its production dependencies, and nothing else of the checkout', () => {
  const list = (path) => readdirSync(join(files, path)).sort()
  expect(list('app')).toEqual(['LICENSE', 'dist', 'node_modules', 'package.json', 'policies'])
  expect(list('app/policies')).toEqual(['demo-people.yaml', 'demo.yaml'])
  const installed = (names) => names.filter((name) => existsSync(join(files, 'app/node_modules', name)))
  expect(installed(Object.keys(manifest.dependencies))).toEqual(Object.keys(manifest.dependencies))
  expect(installed(['typescript', 'vitest', 'tsx', '@biomejs/biome', 'oidc-provider'])).toEqual([])
})

test('its user can write to the data folder alone', async () => {
  const writable = await run('find', [
    ...[files, '!', '-type', 'l', '(', '-uid', '65532', '-o', '-gid', '65532', '-o', '-perm', '-o=w', ')'],
    ...['-printf', '/%P\n'],
  ])
  expect(writable).toBe('/var/lib/hopward\n')
})

describe('its default command, with a configuration and a data volume', () => {
  const world = useWorld()
  const data = join(folder, 'data')
  let container
  let admin

  beforeAll(async () => {
    await world.gateway.stop()
    admin = { port: await reservePort() }
    world.write('gateway.yaml', toYaml({ ...world.config, admin, dataDir: '/var/lib/hopward', audit: {} }))
    mkdirSync(data)
    for (const path of [world.dir, data]) chownSync(path, 65532, 65532)
    const volumes = ['--volume', `${world.dir}:/etc/hopward:ro`, '--volume', `${data}:/var/lib/hopward`]
    // buildah does not hand signals on, so a shell prints the id that the gateway then takes over.
    const command = ['sh', '-c', 'echo "pid $$"; exec "$@"', 'sh', ...image.Entrypoint, ...image.Cmd]
    const args = [...storage, ...inside(command, volumes)]
    container = await serve('buildah', args, (output) => output.includes('"listening"'))
  }, SLOW)
  afterAll(() => container?.stop())

  test('serves a known caller, and audits to standard output', async () => {
    expect((await fetch(`http://127.0.0.1:${admin.port}/readyz`)).status).toBe(200)
    const reply = await checkStock(world.caller('retail/kiosk'))
    expect(reply.json.result.task.status.state).toBe('TASK_STATE_COMPLETED')
    await expect.poll(container.output).toContain(reply.decision)
    expect(readdirSync(data)).toContain('keys.json')
  })

  test('refuses a stranger', async () => {
    const before = world.requestCount()
    expect((await checkStock(world.caller())).reason).toBe('unauthenticated')
    expect(world.requestCount()).toBe(before)
  })

  test('exits 0 on SIGTERM', async () => {
    const pid = Number(/^pid (\d+)/m.exec(container.output())[1])
    expect(readFileSync(`/proc/${pid}/cmdline`, 'utf8')).toContain('/app/dist/main.js')
    process.kill(pid, 'SIGTERM')
    await expect.poll(container.exitCode).toBe(0)
    expect(container.output()).toContain('"stopping"')
  })
})
