import { randomBytes } from 'node:crypto'
import { setTimeout as sleep } from 'node:timers/promises'
import { expect, test } from 'vitest'
import { createAuthority, issue } from '../../../dist/cli/pki/authority.js'
import { hopward } from '../../support/cli.js'
import { service } from '../../support/company.js'
import { serialOf, servedSerial } from '../../support/load.js'
import { task } from '../../support/raw-agent.js'
import { shareKeys, startReplica } from '../../support/replicas.js'
import { toYaml, useWorld } from '../../support/world.js'
import { expectAudited, onlyRawAgent, outcomesOf, sendBody, trusting, underLoad } from './mixed-load.js'
import { AGENT, callerOver } from './protocols.js'

const world = useWorld({ policy: onlyRawAgent, config: shareKeys })
const agent = () => world.agents[AGENT]

test('kill -9, three times', async () => {
  const load = await underLoad(world, async ({ served }) => {
    for (let round = 0; round < 3; round++) {
      await world.restart()
      await served()
    }
  })
  expect(outcomesOf(load)).toContain('disconnected')
  expectAudited(load, world.audit.text().split('\n'))
})

test('a new policy, certificate, bundle and signing key every second fail no call', async () => {
  const signingKeys = async () => (await world.caller().request('/.well-known/jwks.json')).json.keys.length
  const load = await underLoad(world, async () => {
    for (let round = 1; round <= 4; round++) {
      const second = sleep(1000)
      const server = issue(world.authority, { ips: ['127.0.0.1'] })
      const keys = await signingKeys()
      const rotation = hopward(['keys', 'rotate', '--file', world.path('keys.json'), '--after', '0s'])
      world.write('certs/gateway.pem', server.cert)
      world.write('certs/gateway.key', server.key)
      world.write('certs/corp.test.pem', world.authority.cert + createAuthority({ name: `root ${round}` }).cert)
      await world.changePolicy(({ limits }) => Object.assign(limits, { maxCallsPerChain: 100 + round }))
      expect((await rotation).code).toBe(0)
      await expect.poll(() => servedSerial(world), { interval: 100 }).toBe(serialOf(server))
      await expect.poll(signingKeys, { interval: 100 }).toBe(keys + 1)
      await second
    }
  })
  expect(load.failures).toEqual([])
})

test('a large policy is reloaded, and fails no call', async () => {
  const large = world.editedPolicy(({ agents, allow }) => {
    for (let at = 0; at < 1000; at++) {
      agents[`finance/a${at}`] = service(`finance/a${at}`, { run: {} })
      allow[`rule-${at}`] = { from: [`finance/a${at}`], to: [`finance/a${(at + 1) % 1000}/run`] }
    }
  })
  const text = toYaml(large)
  const policyInForce = async () => (await world.gateway.metrics()).match(/^hopward_policy_info.* 1$/m)[0]
  const before = await policyInForce()
  const load = await underLoad(world, async () => {
    world.write('policies/company.yaml', text)
    await expect.poll(policyInForce, { interval: 100 }).not.toBe(before)
  })
  expect(load.failures).toEqual([])
  await world.changePolicy()
})

test('an agent that hangs, resets or answers garbage', async () => {
  const replica = await startReplica(world, (config) => {
    config.upstreams[AGENT].timeout = '2s'
    config.limits = { ...config.limits, lateReplyTimeout: '2s' }
  })
  const json = { 'content-type': 'application/json' }
  const load = await underLoad(replica, async ({ refused, tasks }) => {
    // Half the calls get no answer, and the others half of one.
    let calls = 0
    agent().answerAlways(({ response }) => calls++ % 2 && response.writeHead(200, json).write('{"jsonrpc":'))
    await refused('upstream_failed')

    const faults = [
      ({ response }) => response.socket.resetAndDestroy(),
      ({ response }) => response.writeHead(200, json).write('{"jsonrpc":', () => response.destroy()),
      ({ response }) => response.socket.end('not HTTP at all\r\n\r\n'),
      ({ response }) => response.writeHead(200, json).end(randomBytes(2000)),
      ({ result }) => result({ task: { id: 7 } }),
    ]
    for (const fault of faults) {
      agent().answerAlways(fault)
      // The first may still be the doing of the fault before.
      await refused('upstream_failed', 2)
    }

    // Each owner is handed the other's task as its new one.
    agent().answerAlways(({ body, result }) => {
      const caller = body.params.message.parts[0].text
      result({ task: task({ id: tasks.find(({ owner }) => owner !== caller).id }) })
    })
    await refused('upstream_failed', 2)
    agent().answerAlways(trusting)
  })
  expect(outcomesOf(load)).toEqual(['upstream_failed'])
  await expect.poll(() => agent().requests.filter(({ closed }) => !closed)).toEqual([])
})

test("an issuer's outage stops its own callers alone, once its keys are too old", async () => {
  const replica = await startReplica(world, ({ issuers }) =>
    Object.assign(issuers.lab, { refreshKeys: '1s', maxKeyAge: '2s' }),
  )
  const { lab } = world.issuers
  const batch = await callerOver('HTTP/1.1', replica, 'retail/batch')
  const load = await underLoad(replica, async ({ note, tasks }) => {
    lab.failing = true
    await expect.poll(async () => note(batch.name, await batch.post(sendBody())), { interval: 100 }).toBe('unavailable')
    const before = tasks.length
    await expect.poll(() => tasks.length).toBeGreaterThan(before + 20)
    expect(new Set(tasks.slice(-10).map(({ owner }) => owner))).toEqual(new Set(['retail/kiosk']))
    lab.failing = false
  })
  expect(outcomesOf(load)).toEqual(['unavailable'])
  expect(load.failures.filter(({ owner }) => owner !== batch.name)).toEqual([])
})

test('a blocked audit sink lets no call through without its record', async () => {
  const replica = await startReplica(world, (config) => delete config.audit)
  const { child, stdout } = replica.gateway
  const load = await underLoad(replica, async ({ refused }) => {
    child.stdout.pause()
    try {
      await refused('unavailable')
      const before = world.requestCount()
      await refused('unavailable')
      expect(world.requestCount()).toBe(before)
    } finally {
      child.stdout.resume()
    }
  })
  expect(outcomesOf(load)).toEqual(['unavailable'])
  await replica.gateway.stop('SIGTERM')
  expectAudited(load, stdout)
})
