import { readFileSync, renameSync, writeFileSync } from 'node:fs'
import { gzipSync } from 'node:zlib'
import { expect, test } from 'vitest'
import { hopward } from '../support/cli.js'
import { message } from '../support/messages.js'
import { shareKeys, startReplica } from '../support/replicas.js'
import { useWorld } from '../support/world.js'

const world = useWorld({ config: shareKeys })

const send = (gateway) => gateway.caller('retail/kiosk').send('retail/inventory', message('check-stock'))
const verify = (...args) => hopward(['audit', 'verify', ...args], { cwd: world.path('.') })
const lastHead = ({ logs }) => logs.findLast(({ message }) => message === 'audit checkpoint').head

/** The public part of the key set, as an editor on Windows saves it. */
function saveJwks(name) {
  const { keys } = JSON.parse(readFileSync(world.path('keys.json')))
  const published = keys.map(({ kid, signing: { d: _, ...key } }) => ({ kid, ...key }))
  world.write(name, `\ufeff${JSON.stringify({ keys: published })}\r\n`)
}

test('a log verifies across rotation, kill -9 and new keys, and each edit is named by its line', async () => {
  const replica = await startReplica(world, (config) => Object.assign(config.audit, { file: 'own.jsonl' }))
  saveJwks('old.json')
  await send(replica)
  renameSync(world.path('own.jsonl'), world.path('own.jsonl.1'))
  await send(replica)
  await replica.gateway.stop('SIGKILL')
  writeFileSync(world.path('own.jsonl.1.gz'), gzipSync(readFileSync(world.path('own.jsonl.1'))))
  await hopward(['keys', 'new', '--out', world.path('next.json')])
  renameSync(world.path('next.json'), world.path('keys.json'))
  saveJwks('new.json')
  replica.gateway = await world.startGateway(replica.configFile)
  const { decision } = await send(replica)
  await send(replica)
  await replica.gateway.stop('SIGTERM')

  const keys = ['--jwks', 'old.json', '--jwks', 'new.json']
  const head = ['--head', lastHead(replica.gateway)]
  const whole = await verify('own.jsonl.1.gz', 'own.jsonl', ...keys, ...head)
  expect(whole).toMatchObject({ code: 0, stdout: expect.stringMatching(/unclean stop.*\n.*a clean stop/) })
  const keyless = await verify('own.jsonl.1.gz', 'own.jsonl', '--jwks', 'new.json')
  expect(keyless.code).toBe(1)
  expect(keyless.stdout).toMatch(/^own.jsonl.1.gz:1: unsigned: no --jwks file has key.*\nNot verified: [^\n]*\n$/s)
  const afterLast = ({ stdout }) => /After the last checkpoint.*/.exec(stdout)?.[0]
  expect(afterLast(keyless)).toBe(afterLast(whole))

  const lines = readFileSync(world.path('own.jsonl'), 'utf8').trim().split('\n')
  const at = lines.findIndex((line) => line.includes(`"id":"${decision}"`))
  const check = (edited, ...more) => {
    world.write('edited.jsonl', edited.join('\r\n'))
    return verify('own.jsonl.1', 'edited.jsonl', ...keys, ...more)
  }
  for (const [edited, found] of [
    [lines.with(at, lines[at].replace('retail/kiosk', 'acme/buyer')), `${at + 1}: changed`],
    [lines.toSpliced(at, 1), `${at + 1}: removed`],
    [lines.toSpliced(at, 0, '{"decision":"allow"}'), `${at + 1}: added`],
    [lines.toSpliced(at, 2, lines[at + 1], lines[at]), `${at + 2}: moved`],
  ]) {
    const { code, stdout } = await check(edited)
    expect([code, stdout]).toEqual([1, expect.stringMatching(new RegExp(`^edited.jsonl:${found}.*1 problem in`, 's'))])
  }

  const cut = lines.slice(0, at + 1)
  expect(JSON.parse((await check(cut, '--json')).stdout)).toMatchObject({
    problems: [],
    runs: [{ end: 'unclean stop' }, { end: 'open', unproved: 1 }],
  })
  expect(await check(cut)).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/^Partly verified: \d+ records proved, [1-9]\d* not proved\.$/m),
  })
  expect(await check(cut, ...head)).toMatchObject({ code: 1, stdout: expect.stringContaining(`:${at + 1}: removed`) })
})

test('the hash chain goes on across restarts on standard output, so a removed run is found', async () => {
  const replica = await startReplica(world, (config) => delete config.audit)
  saveJwks('jwks.json')
  const runs = []
  for (let run = 0; run < 3; run++) {
    if (run > 0) replica.gateway = await world.startGateway(replica.configFile)
    await send(replica)
    await replica.gateway.stop('SIGTERM')
    runs.push([...replica.gateway.stdout, JSON.stringify(replica.gateway.logs.at(-1))])
  }
  const check = (lines) => verify(world.write('out.jsonl', lines.flat().join('\n')), '--jwks', 'jwks.json')
  expect(await check(runs)).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/a clean stop\.\nVerified: \d+ records proved\.\n$/),
  })
  const uncheckpointed = runs[0].filter((line) => !/"event":"(interval|stop)"/.test(line))
  const unproved = uncheckpointed.filter((line) => line.includes('"seq":')).length - 1
  expect((await check(uncheckpointed)).stdout).toContain(`Partly verified: 1 record proved, ${unproved} not proved.`)
  expect(await check(runs.slice(1))).toMatchObject({ code: 0, stdout: expect.stringContaining('Earlier records') })
  expect(await check([runs[0], runs[2]])).toMatchObject({ code: 1, stdout: expect.stringContaining('removed: run') })
})

test.each([
  ['empty.jsonl --jwks jwks.json', 'no line of empty.jsonl'],
  ['missing.jsonl --jwks jwks.json', 'cannot read missing.jsonl'],
  ['empty.jsonl --jwks keys.json', "keys.json is not a gateway's JWKS"],
  ['empty.jsonl --jwks jwks.json --head 12', 'RUN:SEQ:HASH'],
])('audit verify %s cannot run', async (args, error) => {
  saveJwks('jwks.json')
  world.write('empty.jsonl', '')
  expect(await verify(...args.split(' '))).toMatchObject({ code: 2, stderr: expect.stringContaining(error) })
})
