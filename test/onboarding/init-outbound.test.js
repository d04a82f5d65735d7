import { existsSync, statSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { createCaller, envelope } from '../support/caller.js'
import { startGateway } from '../support/gateway.js'
import { reservePort } from '../support/loopback.js'
import { message } from '../support/messages.js'
import { startRawAgent, task } from '../support/raw-agent.js'
import { drafted, schemaErrors, stopLater } from './support.js'

const startAgent = async (name) => stopLater(await startRawAgent({ name, skills: ['run'] }))
const ports = async () => ['--port', `${await reservePort()}`, '--outbound-port', `${await reservePort()}`]
const body = () => envelope('SendMessage', { message: message('run') })

test('the printed URLs carry a chain from one drafted agent to another, each under its own secret', async () => {
  const [first, second] = [await startAgent('first'), await startAgent('second')]
  const { cwd, text, data, stdout } = await drafted(first.origin, second.origin, '--unsafe-observe', ...(await ports()))
  const [toSecond, toFirst] = stdout.match(/http:\S+/g).map((url) => new URL(url))
  const secret = toSecond.pathname.split('/')[1]
  expect(text('certs/main/first.secret')).toBe(`${secret}\n`)
  expect(statSync(join(cwd, 'certs/main/first.secret')).mode & 0o077).toBe(0)
  expect(text('gateway.yaml') + text('policy.yaml')).not.toContain(secret)
  expect(schemaErrors(text('schemas/gateway.json'), data('gateway.yaml'))).toEqual([])

  stopLater(await startGateway(join(cwd, 'gateway.yaml')))
  const post = (url, headers) => createCaller({ url: url.origin }).request(url.pathname, { body: body(), headers })
  let onward
  first.answerNext(async ({ result }) => {
    onward = await post(toSecond, { 'hopward-chain': first.requests[0].headers['hopward-chain'] })
    result({ task: task() })
  })
  const [ca, cert, key] = ['corp.example.pem', 'main/caller.pem', 'main/caller.key'].map((one) => text(`certs/${one}`))
  await createCaller({ url: data('gateway.yaml').publicUrl, tls: { ca, cert, key } }).send('main/first', message('run'))
  expect(onward.json.result.task).toBeDefined()
  expect(second.requests).toHaveLength(1)

  expect((await post(new URL(`/${secret}/agents/main/first/`, toFirst))).reason).toBe('unknown_caller')
  expect(first.requests).toHaveLength(1)
})

test('one agent needs no secret, a port in use is passed over, and observing takes an edit', async () => {
  const agent = await startAgent('only')
  const taken = Number(new URL(agent.origin).port)
  const { cwd, text, data, policy, run } = await drafted(agent.origin, '--outbound-port', `${taken}`)
  const { port, ...entry } = data('gateway.yaml').outbound['main/only']
  expect(port).toBeGreaterThan(taken)
  expect(entry).toEqual({ tls: { cert: 'certs/main/only.pem', key: 'certs/main/only.key' } })
  expect(existsSync(join(cwd, 'certs/main/only.secret'))).toBe(false)
  expect(policy.agents['main/only']).toEqual({
    identity: { spiffe: 'spiffe://corp.example/ns/main/sa/only' },
    skills: { run: {} },
  })

  const question = ['explain', '--policies', 'policy.yaml', 'main/caller', 'main/only/run']
  expect((await run(...question)).code).toBe(1)
  writeFileSync(join(cwd, 'policy.yaml'), text('policy.yaml').replaceAll('# unsafeObserve:', 'unsafeObserve:'))
  expect((await run(...question)).code).toBe(0)
})

test('a secret file that is empty is named', async () => {
  const { origin } = await startAgent('twice')
  const { cwd, run } = await drafted(`a=${origin}`, `b=${origin}`)
  writeFileSync(join(cwd, 'certs/main/a.secret'), '\r\n')
  expect((await run('serve', '--dry-run')).stderr).toContain('certs/main/a.secret is empty')
})
