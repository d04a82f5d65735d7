// Runs the manual's examples. Those of first-agent.md, init.md, meshes.md and ingress.md run with the features that they show.
import { execFile } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { existsSync, mkdirSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { promisify } from 'node:util'
import { decodeJwt } from 'jose'
import { describe, expect, test } from 'vitest'
import { parse } from 'yaml'
import { issue } from '../../dist/cli/pki/authority.js'
import { newFolder, schemaErrors } from '../onboarding/support.js'
import { walk } from '../support/chains.js'
import { service, spiffeId } from '../support/company.js'
import { blocks, pages, prose, ROOT, read } from '../support/manual.js'
import { message } from '../support/messages.js'
import { useWorld } from '../support/world.js'

test.each(pages)('every link of %s leads somewhere', (page) => {
  const slug = ([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-')
  const broken = [...prose(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)].filter(([, path, anchor]) => {
    const target = path ? join(dirname(page), path) : page
    if (!existsSync(join(ROOT, target))) return true
    return anchor && ![...prose(target).matchAll(/^#+ (.*)/gm)].map(slug).includes(anchor)
  })
  expect(broken.map(([link]) => link)).toEqual([])
})

describe('YAML examples', () => {
  const schemas = ['policy', 'gateway'].map((format) => read(`docs/schemas/${format}.json`))
  const filledIn = (text) => text.replace(/\w*TENANT_ID/g, randomUUID()).replace('sha256:…', `sha256:${'0'.repeat(64)}`)
  const examples = pages
    .filter((page) => page !== 'docs/ingress.md')
    .flatMap((page) => blocks(page, 'yaml').map((text) => ({ page, data: parse(filledIn(text)) })))
    .map(({ page, data }) => ({ page, data: page.includes('identity-providers') ? { issuers: data } : data }))
    // Settings of Envoy, ingress-nginx and Traefik, and a lone comment.
    .filter(({ data }) => data && !Object.keys(data).some((key) => /^(?:forward_client|nginx\.|http$)/.test(key)))

  test.each(examples)('$page: example %# is part of a valid policy or gateway.yaml', ({ data }) => {
    const wholes = [
      { version: 1, ...data },
      { publicUrl: 'https://gateway.test', upstreams: {}, ...data },
    ]
    const errors = schemas.map((schema, at) => schemaErrors(schema, wholes[at]))
    expect(errors).toContainEqual([])
  })
})

test("the people page's policy passes check, and its commands run", async () => {
  const folder = newFolder()
  writeFileSync(join(folder.cwd, 'policy.yaml'), blocks('docs/people.md', 'yaml')[0])
  expect((await folder.run('check')).output).toMatch(/is valid: .* 2 tests passed/)
  const commands = blocks('docs/people.md', 'sh')[0].trim().split('\n')
  const results = await Promise.all(commands.map((command) => folder.run(...command.split(' ').slice(1))))
  expect(results.map(({ stdout }) => stdout)).toEqual(
    ['staff and not leavers', 'missing_person', 'place-order'].map((text) => expect.stringContaining(text)),
  )
})

test("the totals page's policy passes check", async () => {
  const folder = newFolder()
  writeFileSync(join(folder.cwd, 'policy.yaml'), blocks('docs/totals.md', 'yaml')[0])
  expect((await folder.run('check')).output).toContain('is valid')
})

describe('the workbench page', () => {
  const page = 'docs/workbench.md'
  const review = read(page).split(/^## (?:Review|Incident)$/m)[1]
  const examples = blocks(page, 'console')
    .map((text) => {
      const [, command, output] = /^\$ hopward (.*?)\n(.*)$/s.exec(text)
      return { command, output, inReview: review.includes(text) }
    })
    // These two need the demo's log: see test/system/workbench-page.test.js.
    .filter(({ command }) => !command.includes('audit.jsonl'))

  function checkout(widened) {
    const folder = newFolder()
    const save = (name, text) => {
      mkdirSync(join(folder.cwd, name))
      writeFileSync(join(folder.cwd, name, 'demo.yaml'), text)
    }
    const policy = read('policies/demo.yaml')
    // A folder stands in for the revision, so that `npm test` needs no git.
    save('main', policy)
    save('policies', widened ? policy.replace('to: [retail/inventory/check-stock]', 'to: [retail/inventory]') : policy)
    return folder
  }

  test.each(examples)('hopward $command', async ({ command, output, inReview }) => {
    expect((await checkout(inReview).run(...command.split(' '))).output).toBe(output)
  })

  test('the graph', async () => {
    const { stdout } = await checkout().run('reach', 'acme/buyer', '--format', 'mermaid')
    expect(stdout).toBe(blocks(page, 'mermaid')[0])
  })
})

describe('the delegation page', () => {
  const world = useWorld({
    policy({ agents }) {
      agents['retail/purchasing'] = service('retail/purchasing', { restock: {} })
      agents['retail/inventory'].skills.reserve.mayCall = ['retail/purchasing/restock']
    },
  })

  test('its agent code carries the chain onward', async () => {
    const { cert, key } = issue(world.authority, { uris: [spiffeId('retail/inventory')] })
    world.write('certs/corp.example.pem', world.authority.cert)
    world.write('certs/retail/inventory.pem', cert)
    world.write('certs/retail/inventory.key', key)
    const { headers } = await walk(world, ['retail/storefront', 'retail/inventory/reserve'])
    const program = `${blocks('docs/delegation.md', 'js')[0].replace('https://127.0.0.1:8443', world.url)}
      import { Message } from '@a2a-js/sdk'
      import { RequestContext, ServerCallContext } from '@a2a-js/sdk/server'
      const context = new ServerCallContext()
      context.state.set('headers', ${JSON.stringify(headers)})
      const request = { message: Message.fromJSON(${JSON.stringify(message('restock'))}) }
      await restock(new RequestContext(request, 'task', 'context', context), request)
      await dispatcher.close()`
    // Imports resolve from the project, and the certificates from the deployment.
    const code = `process.chdir(${JSON.stringify(world.dir)})\n${program}`
    await promisify(execFile)(process.execPath, ['--input-type=module', '-e', code], { cwd: ROOT })

    const identity = decodeJwt(world.received('retail/purchasing').headers['hopward-identity'])
    expect(identity.chain).toEqual(['retail/storefront', 'retail/inventory'])
  })
})
