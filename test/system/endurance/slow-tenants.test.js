import { expect, test } from 'vitest'
import { envelope } from '../../support/caller.js'
import { service } from '../../support/company.js'
import { message } from '../../support/messages.js'
import { task } from '../../support/raw-agent.js'
import { useWorld } from '../../support/world.js'
import { AGENT, callerOver } from './protocols.js'

const MIB = 1024 * 1024
const THIRD = 'finance/auditor'
const SLOW = ['retail/kiosk', 'acme/buyer']
const filler = 'x'.repeat(MIB - 2048)

const world = useWorld({
  policy(policy) {
    policy.agents = Object.fromEntries([...SLOW, AGENT].map((name) => [name, policy.agents[name]]))
    policy.agents[THIRD] = { identity: service(THIRD, {}).identity, startsChains: true }
    policy.allow = { all: { from: [...SLOW, THIRD], to: [AGENT], crossTenant: true } }
    policy.require = {}
  },
  config(config) {
    config.limits = { maxBodyBytes: MIB, maxReplyBytes: MIB, maxBufferedBytes: 3 * MIB }
    config.upstreams[AGENT].timeout = '1h'
  },
})

test("two tenants whose largest events stall do not hold up a third's large reply until their timeout", async () => {
  const agent = world.agents[AGENT]
  const large = () => ({ task: task({ metadata: { filler } }) })
  const post = async (name) =>
    (await callerOver('HTTP/1.1', world, name)).post(envelope('SendMessage', { message: message('run') }))
  let cut = 0
  for (const name of SLOW) {
    agent.answerNext(({ event }) => event(large(), ''))
    const { sink, head } = (await callerOver('HTTP/1.1', world, name)).begin()
    sink.end(envelope('SendStreamingMessage', { message: message('run') }))
    const { body } = await head
    body.on('error', () => cut++).resume()
  }
  agent.answerAlways(({ result }) => result(large()))
  // Once the gateway has read both events, this reply has no room until one of them is ended.
  while (cut === 0) expect(JSON.parse((await post(THIRD)).text).result.task.metadata.filler).toBe(filler)
}, 60_000)
