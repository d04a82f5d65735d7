import { expect, onTestFinished, test } from 'vitest'
import { digestSecret, newSecret } from '../../dist/core/credentials.js'
import { message } from '../support/messages.js'
import { entry, field, join, textValue } from '../support/protobuf.js'
import { task } from '../support/raw-agent.js'
import { frame, rawGrpc } from '../support/raw-grpc.js'
import { startRawGrpcAgent } from '../support/raw-grpc-agent.js'
import { useWorld } from '../support/world.js'

const RAW = 'retail/raw'
const token = newSecret()
const world = useWorld({
  config: (config) => Object.assign(config, { console: { port: 0, token: digestSecret(token) } }),
})
const caller = () => world.caller('retail/storefront')
const completed = ({ result }) => result({ task: task({ status: { state: 'TASK_STATE_COMPLETED' } }) })

async function health() {
  const { consolePort } = world.gateway.logs.find((entry) => entry.message === 'listening')
  const reply = await fetch(`http://127.0.0.1:${consolePort}/api/status`, {
    headers: { authorization: `Bearer ${token}` },
  })
  const { state } = (await reply.json()).upstreams.find(({ name }) => name === RAW)
  return [state, await world.gateway.metric('hopward_unanswered_calls', { target: RAW })]
}

async function recover() {
  world.agents[RAW].answerNext(completed)
  await caller().send(RAW, message('run'))
  expect(await health()).toEqual(['ok', 0])
}

/** A send whose caller leaves once the agent has it. The agent goes on answering the gateway's look-ups. */
async function abandonedSend() {
  const sent = message('run')
  const leaving = new AbortController()
  const arrived = new Promise((resolve) =>
    world.agents[RAW].answerNext((exchange) => {
      world.agents[RAW].answerAlways(({ result }) => result({ tasks: [] }))
      resolve(exchange)
    }),
  )
  const call = caller()
    .send(RAW, sent, { signal: leaving.signal })
    .catch(() => {})
  const exchange = await arrived
  leaving.abort()
  await call
  return exchange
}

const failures = () =>
  world.audit.records().filter(({ reason, callerLeft }) => reason === 'upstream_failed' && !callerLeft)
const counted = () => world.gateway.metric('hopward_decisions_total', { target: RAW, reason: 'upstream_failed' })

test('an agent is not OK while callers have left unanswered, and a late answer clears it', async () => {
  await recover()
  const exchange = await abandonedSend()
  await expect.poll(health).toEqual(['callers_left', 1])
  completed(exchange)
  await expect.poll(health).toEqual(['ok', 0])
  expect(failures()).toEqual([])
})

test('a stream that opens and says nothing is no answer', async () => {
  const leaving = new AbortController()
  world.agents[RAW].answerNext(({ response }) =>
    response.writeHead(200, { 'content-type': 'text/event-stream' }).write(': wait\n\n'),
  )
  const call = caller()
    .rpc(RAW, 'SendStreamingMessage', { message: message('run') }, { signal: leaving.signal })
    .catch(() => {})
  await expect.poll(() => world.gateway.metric('hopward_open_streams')).toBe(1)
  leaving.abort()
  await call
  await expect.poll(health).toEqual(['callers_left', 1])
})

test('an agent that crashes after its caller has left has failed', async () => {
  const { response } = await abandonedSend()
  await expect.poll(health).toEqual(['callers_left', 2])
  response.destroy()
  await expect.poll(failures).toMatchObject([{ status: 502, target: RAW, after: expect.any(String) }])
  expect([await counted(), await health()]).toEqual([1, ['failed', 2]])
})

test('an agent that hangs past its timeout has failed, though its caller has left', async () => {
  await world.changeConfig(({ upstreams }) => Object.assign(upstreams[RAW], { timeout: '1s' }))
  await abandonedSend()
  await expect.poll(() => failures().at(1)).toMatchObject({ status: 504, detail: 'no answer within 1000 ms' })
  expect([await counted(), (await health())[0]]).toEqual([2, 'failed'])
})

test('the headers of a plain gRPC reply are no answer', async () => {
  const agent = await startRawGrpcAgent()
  onTestFinished(agent.stop)
  const cardUrl = `${world.agents[RAW].origin}/.well-known/none.json`
  await world.changeConfig(({ upstreams }) => Object.assign(upstreams[RAW], { cardUrl, grpcUrl: agent.url }))
  const sent = frame(join(field(1, RAW), field(2, field(1, 'id'), field(6, entry('skillId', textValue('run'))))))
  const call = (signal) => rawGrpc(world.url, world.caller('retail/kiosk'), 'SendMessage', sent, {}, signal)
  const unanswered = () => world.gateway.metric('hopward_unanswered_calls', { target: RAW })
  const usual = agent.answer
  for (const count of [1, 2]) {
    const leaving = new AbortController()
    // The headers wait for the end of this turn, and the ping's answer proves that the gateway has read them.
    agent.answer = (one) => setImmediate(({ session }) => session.ping(() => leaving.abort()), one.begin())
    await call(leaving.signal).catch(() => {})
    await expect.poll(unanswered).toBe(count)
  }
  agent.answer = usual
  await call()
  expect(await unanswered()).toBe(0)
})
