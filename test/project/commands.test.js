// Accounts for every command of the manual, checks the `hopward` ones against the CLI, and runs those that no other test runs.
import { cpSync, readFileSync, writeFileSync } from 'node:fs'
import { basename, join } from 'node:path'
import { gzipSync } from 'node:zlib'
import { describe, expect, test } from 'vitest'
import { issue } from '../../dist/cli/pki/authority.js'
import { createProgram } from '../../dist/cli/program.js'
import { newFolder, stopLater } from '../onboarding/support.js'
import { walk } from '../support/chains.js'
import { hopward } from '../support/cli.js'
import { spiffeId } from '../support/company.js'
import { startIssuer } from '../support/issuer.js'
import { blocks, commandsOf, pages, prose, ROOT, read } from '../support/manual.js'
import { toYaml, useWorld } from '../support/world.js'

// A checkpoint's signature is of a text that begins like a command.
const INLINE_COMMAND = /`(hopward (?!audit checkpoint )[^`]+)`/g

const argumentsOf = (line) => (line.match(/"[^"]*"|'[^']*'|\S+/g) ?? []).map((word) => word.replace(/^["']|["']$/g, ''))

/** The arguments of each `hopward` command in a shell script, up to any operator or comment. */
const commandsIn = (script) =>
  [...script.replaceAll('\\\n', ' ').matchAll(/(?:^|^\$ |&& |\| )hopward (.*?)(?= +[&|>#]|$)/gm)].map(([, line]) =>
    argumentsOf(line),
  )

const shellCommands = (page) => blocks(page, 'sh').flatMap(commandsIn)

async function runAll(commands, cwd) {
  const results = []
  for (const args of commands) {
    const { code, output } = await hopward(args, { cwd })
    results.push([code, output])
  }
  return results
}

const printing = (expected) => expected.map(([code, text]) => [code, expect.stringContaining(text)])

describe('names on the pages', async () => {
  const program = await createProgram([])

  function unknownWords(args, command = program) {
    const [name, ...rest] = args
    if (command.commands.length > 0 && name && !name.startsWith('-')) {
      const inner = command.commands.find((one) => one.name() === name)
      return inner ? unknownWords(rest, inner) : [name]
    }
    const flags = ['--help', ...command.options.flatMap(({ long, short }) => [long, short])]
    return args.filter((word) => /^--?[a-z]/.test(word) && !flags.includes(word.split('=')[0]))
  }

  test('a misspelt command or option is found', () => {
    const script = 'hopward chekc\nhopward check && hopward keys old\n$ hopward keys new \\\n  --file k > log # --x'
    expect(commandsIn(script).map((args) => unknownWords(args))).toEqual([['chekc'], [], ['old'], ['--file']])
  })

  test.each(pages)('%s names only real commands, options and npm scripts', (page) => {
    const inline = [...prose(page).matchAll(INLINE_COMMAND)].map(([, line]) => line.replaceAll('\n', ' '))
    const commands = [...blocks(page, '(?:sh|console)'), ...inline].flatMap(commandsIn)
    expect(commands.flatMap((args) => unknownWords(args).map((word) => `${word} in ${args.join(' ')}`))).toEqual([])

    const scripts = [...read(page).matchAll(/npm run (?:-s )?([\w:]+)/g)].map(([, name]) => name)
    expect(Object.keys(JSON.parse(read('package.json')).scripts)).toEqual(expect.arrayContaining(scripts))
  })
})

/** For each page, the exit code of each command and a part of what it prints. */
const IN_A_CLONE = {
  policy: [[0, 'is valid']],
  topologies: [[0, 'is valid']],
  identity: [
    [0, 'apiKey'],
    [0, 'legacy-batch'],
  ],
  replicas: [[0, 'Wrote keys.json']],
  sidecar: [[0, 'Wrote keys.json']],
  ingress: [
    [0, 'is valid'],
    [0, 'Wrote keys.json'],
  ],
  workbench: [
    [1, 'missing_scope'],
    [0, ': allow'],
    [1, 'over_total'],
    [1, 'chain_ended'],
    [0, 'PEOPLE'],
    [0, 'GUARDS'],
  ],
}

/** By page, how a command begins and the test that runs it. The first match counts. */
const HERE = 'project/commands.test.js'
const CLUSTER = 'system/support/cluster-pages.js'
const RUN = [
  ...[...Object.keys(IN_A_CLONE), 'console', 'runbook', 'evidence'].map((page) => [page, /^hopward /, HERE]),
  ['bridges', /^(node --import|hopward init) /, 'system/bridges.test.js'],
  ['engines', /^opa run /, 'system/opa.test.js'],
  ['first-agent', /^(hopward|export|node --require|curl) /, 'system/unchanged/rollout.js'],
  ['first-agent', /^opentelemetry-instrument /, 'interop/unchanged.test.js'],
  ['identity-providers', /^kubectl get --raw /, CLUSTER],
  ['ingress', /^docker build /, 'system/image.test.js'],
  ['ingress', /^(kubectl|helm install) /, CLUSTER],
  ['init', /^(hopward init inventory=|hopward check |curl )/, 'onboarding/init.test.js'],
  ['people', /^hopward /, 'project/docs.test.js'],
  ['runbook', /^kubectl /, CLUSTER],
  ['sidecar', /^kubectl /, CLUSTER],
]

/** Likewise, the commands that no test takes from the page, and why. */
const NOT_RUN = [
  ['README', /^npm test$/, 'it runs this test'],
  ['README', /^npm start$/, 'it installs and builds first; system/demo.test.js runs the demo'],
  ['bridges', /^npm install /, 'these packages are dependencies of the project'],
  ['bridges', /^docker run -i$/, 'it only names an option'],
  ['console', /^kubectl port-forward\b/, 'it needs a running pod'],
  ['meshes', /^kubectl port-forward$/, 'it only names the command'],
  ['evidence', /^curl -o jwks.json /, "the host is the reader's; the test fetches that path from its own gateway"],
  ['first-agent', /^grep /, 'it only reads a file'],
  ['identity-providers', /^hopward whoami /, 'identity.md has the same command'],
  ['ingress', /^helm template$/, 'it only names the command, which system/chart.test.js runs'],
  ['init', /^hopward serve$/, 'first-agent.md has the same command'],
  ['init', /^hopward init stock=https:/, "the server is the reader's; onboarding/init-credentials.test.js has its own"],
  ['learn', /^hopward learn /, 'first-agent.md has the same command'],
  ['performance', /^npm run bench\b/, 'benchmarks take up to 45 minutes'],
]

test('every command of the manual is run by a test, or has a reason why not', () => {
  const entries = [...RUN, ...NOT_RUN]
  const found = pages.flatMap((page) =>
    commandsOf(page).map((line) => ({
      command: `${page}: ${line}`,
      entry: entries.find(([name, start]) => basename(page, '.md') === name && start.test(line)),
    })),
  )
  expect(found.filter(({ entry }) => !entry).map(({ command }) => command)).toEqual([])
  expect(entries.filter((one) => !found.some(({ entry }) => entry === one))).toEqual([])
  for (const [page, , file] of RUN) expect(read(`test/${file}`)).toContain(page)
})

function clone() {
  const folder = newFolder()
  cpSync(join(ROOT, 'policies'), join(folder.cwd, 'policies'), { recursive: true })
  return folder
}

test.each(Object.entries(IN_A_CLONE))('the commands of %s.md run in a clone', async (name, expected) => {
  expect(await runAll(shellCommands(`docs/${name}.md`), clone().cwd)).toEqual(printing(expected))
})

test('the commands of console.md make a token and a report', async () => {
  const { cwd, text, run } = clone()
  // A folder stands in for the revision, so that `npm test` needs no git.
  cpSync(join(cwd, 'policies'), join(cwd, 'main'), { recursive: true })
  const command = (name) => shellCommands('docs/console.md').find(([first]) => first === name)
  expect((await run(...command('secret'))).stdout).toContain('sha256:')
  expect((await run(...command('report'))).code).toBe(0)
  expect(text('report.html')).toContain('retail/orders')
})

describe('beside a gateway', () => {
  const world = useWorld({
    async config(config, { dir }) {
      await runAll(shellCommands('docs/replicas.md'), dir)
      config.keys = 'keys.json'
    },
  })

  // Before the runbook, which drops the key that signed the log.
  test('the commands of evidence.md run', async () => {
    await walk(world, ['retail/storefront', 'retail/inventory/reserve'])
    const lines = readFileSync(world.path('audit.jsonl'), 'utf8').match(/.*\n/g)
    const { chainId } = JSON.parse(lines.findLast((line) => line.includes('"chainId"')))
    const { cwd } = newFolder()
    const jwks = await world.caller().fetch(`${world.url}/.well-known/jwks.json`)
    const [oldest, older, ...rest] = lines
    const files = {
      'jwks.json': await jwks.text(),
      'audit.jsonl.2.gz': gzipSync(oldest),
      'audit.jsonl.1': older,
      'audit.jsonl': rest.join(''),
      'retail.jsonl': rest.join(''),
      'finance.jsonl.1.gz': gzipSync(oldest),
      'finance.jsonl': older,
    }
    for (const [name, content] of Object.entries(files)) writeFileSync(join(cwd, name), content)
    const commands = shellCommands('docs/evidence.md').map((args) =>
      args.map((arg) => arg.replace(/^[\da-f-]{36}$/, chainId)),
    )
    expect(await runAll(commands, cwd)).toEqual(
      printing([
        [0, 'proved'],
        [0, 'retail/inventory/reserve'],
      ]),
    )
  })

  test('the commands of runbook.md run', async () => {
    await walk(world, ['retail/storefront', 'retail/inventory/reserve'])
    const { chainId } = JSON.parse(readFileSync(world.path('audit.jsonl'), 'utf8').match(/^.*"chainId".*$/m)[0])
    const commands = shellCommands('docs/runbook.md').map((args) => args.map((arg) => arg.replace('CHAIN_ID', chainId)))
    expect(await runAll(commands, world.dir)).toEqual(
      printing([
        [0, 'retail/inventory'],
        [0, 'Revoked chain'],
        [0, 'Revoked every chain that "u-1042"'],
        [0, 'Added key'],
        [0, 'Dropped key'],
        [0, 'to owners.jsonl'],
        [0, 'Imported'],
      ]),
    )
  })

  test('whoami prints what identity.md shows', async () => {
    const issuer = stopLater(await startIssuer({ audience: 'hopward' }))
    const { cwd } = newFolder()
    world.write('certs/retail/storefront.pem', issue(world.authority, { uris: [spiffeId('retail/storefront')] }).cert)
    cpSync(world.path('certs'), join(cwd, 'certs'), { recursive: true })
    const corp = { issuer: issuer.url, audience: 'hopward', profile: 'keycloak' }
    const setOf = (groups) => ({ issuer: 'corp', claims: { groups } })
    const files = {
      'gateway.yaml': toYaml({
        ...world.config,
        keys: undefined,
        issuers: { corp },
        upstreams: {},
        policies: 'p.yaml',
      }),
      'p.yaml': toYaml({
        version: 1,
        tenants: ['retail'],
        agents: {
          'retail/storefront': { identity: { spiffe: spiffeId('retail/storefront') }, startsChains: true },
          'retail/portal': {
            identity: { oauth: { issuer: 'corp', client: 'portal', forPeople: true } },
            startsChains: true,
          },
        },
        people: { staff: setOf('staff'), treasury: setOf('treasury') },
      }),
      'token.txt': await issuer.token('portal', [], { typ: 'Bearer', azp: 'portal', aud: 'account' }),
      'signed-in.txt': await issuer.personToken('portal', 'u-1042', ['orders:write'], {
        typ: 'Bearer',
        azp: 'portal',
        groups: ['staff', 'treasury'],
      }),
    }
    for (const [name, text] of Object.entries(files)) writeFileSync(join(cwd, name), text)

    const [session] = blocks('docs/identity.md', 'console')
    const shown = session.replace('https://idp.example.com/realms/corp', issuer.url).split(/^\$ .*\n/m)
    const results = await runAll(commandsIn(session), cwd)
    expect(results.map(([, output]) => output)).toEqual(shown.slice(1))
  })
})
