import { existsSync, mkdirSync, symlinkSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { beforeAll, describe, expect, test } from 'vitest'
import { copyOfCheckout } from './support/package-source.js'
import { root, run, SLOW, useFolder } from './support/run.js'

const folder = useFolder()
const source = join(folder, 'source')
beforeAll(() => copyOfCheckout(source))

async function packed() {
  symlinkSync(join(root, 'node_modules'), join(source, 'node_modules'))
  const output = await run('npm', ['pack', '--pack-destination', folder], { cwd: source })
  return join(folder, output.trim().split('\n').at(-1))
}

const agent = (type) => `import { trustGateway } from 'hopward/agent'
const gateway = trustGateway({ publicUrl: 'https://gateway.test', agent: 'retail/orders' })
export const caller: ${type} = (await gateway.verify(new Headers())).caller
`

describe.each([
  ['npm pack', packed],
  ['a git URL', () => `git+${pathToFileURL(source)}`],
])('installed from %s', (_, spec) => {
  const cwd = useFolder()
  const installed = (path) => existsSync(join(cwd, 'node_modules', path))

  beforeAll(async () => {
    writeFileSync(join(cwd, 'package.json'), JSON.stringify({ private: true, type: 'module' }))
    await run('npm', ['install', '--prefer-offline', '--no-audit', await spec()], { cwd })
  }, SLOW)

  test('the demo runs its whole tour', { timeout: SLOW }, async () => {
    const output = await run(join(cwd, 'node_modules/.bin/hopward'), ['demo', '--once'], { cwd })
    expect(output).toContain('chain_too_deep')
  })

  test('hopward/agent imports', async () => {
    const code = "console.log(Object.keys(await import('hopward/agent')).join())"
    expect(await run(process.execPath, ['--input-type=module', '-e', code], { cwd })).toContain('trustGateway')
  })

  test('its types accept a right use and refuse a wrong one', async () => {
    mkdirSync(join(cwd, 'src'))
    const check = (type) => {
      writeFileSync(join(cwd, 'src/agent.ts'), agent(type))
      const flags = ['--noEmit', '--strict', '--module', 'nodenext', '--target', 'es2023']
      return run(join(root, 'node_modules/.bin/tsc'), [...flags, 'src/agent.ts'], { cwd })
    }
    expect(await check('string')).toBe('')
    await expect(check('number')).rejects.toThrow("Type 'string' is not assignable to type 'number'")
  })

  test('it brings the manifests, and neither tests nor build tools', () => {
    const wanted = ['hopward/deploy/chart/templates/_gateway.tpl', 'hopward/deploy/sidecar/plain/gateway.yaml']
    expect([...wanted, 'hopward/test', 'hopward/src', 'typescript', 'vitest'].filter(installed)).toEqual(wanted)
  })
})
