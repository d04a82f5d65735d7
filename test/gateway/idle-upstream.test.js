import { createServer } from 'node:http'
import { setTimeout as sleep } from 'node:timers/promises'
import { expect, test } from 'vitest'
import { Connections } from '../../dist/gateway/upstream/connections.js'
import { listen } from '../support/loopback.js'

/** A server that gives no `Keep-Alive` hint by itself. `answer` is told how long the connection had been idle. */
async function startServer({ onTestFinished }, answer) {
  const requests = []
  const server = createServer({ keepAliveTimeout: 0 }, (request, response) => {
    const { socket } = request
    const idle = socket.answeredAt === undefined ? undefined : performance.now() - socket.answeredAt
    requests.push({ socket, idle })
    request.resume().on('end', () => {
      socket.answeredAt = performance.now()
      answer({ response, socket, idle })
    })
  })
  const { origin, stop } = await listen(server)
  const connections = new Connections()
  onTestFinished(() => connections.end('destroy').then(stop))
  const call = (method = 'POST', options) =>
    new Promise((resolve) => {
      connections.pool(origin).dispatch(
        { origin, method, path: '/', body: method === 'POST' ? '{}' : undefined, ...options },
        {
          onRequestStart() {},
          onResponseStart() {},
          onResponseData() {},
          onResponseEnd: () => resolve('answered'),
          onResponseError: () => resolve('failed'),
        },
      )
    })
  return { requests, call }
}

const hinting = (response, seconds) => response.setHeader('keep-alive', `timeout=${seconds}`)

test.concurrent('without a hint, a connection is not used at an age near a second', async (context) => {
  const { call } = await startServer(context, ({ response, socket, idle }) =>
    idle > 900 ? socket.destroy() : response.end(),
  )
  await call()
  await sleep(950)
  expect(await call()).toBe('answered')
})

test.concurrent.for([
  [30, true],
  [1, false],
])('after a hint of %i s, that a connection is used again is %s', async ([seconds, reused], context) => {
  const { call, requests } = await startServer(context, ({ response }) => hinting(response, seconds).end())
  await call()
  await sleep(700)
  expect(await call()).toBe('answered')
  expect(requests[1].socket === requests[0].socket).toBe(reused)
})

test.concurrent('a close that comes before its hint is learnt from', async (context) => {
  const { call, requests } = await startServer(context, ({ response }) => hinting(response, 30).end())
  await call()
  await sleep(300)
  const idleAtClose = performance.now() - requests[0].socket.answeredAt
  requests[0].socket.destroy()
  await sleep(50)
  await call()
  await sleep(idleAtClose)
  expect(await call()).toBe('answered')
  expect(requests.map(({ idle }) => idle)).toEqual([undefined, undefined, undefined])
})

test.concurrent.for([
  ['work is never sent again', 'POST', {}, 'failed', 2],
  ['a GET is sent again', 'GET', {}, 'answered', 3],
  ['a POST that only reads is sent again', 'POST', { idempotent: true }, 'answered', 3],
])('when a used connection is closed under a request, %s', async ([, method, options, outcome, count], context) => {
  const { call, requests } = await startServer(context, ({ response, socket, idle }) =>
    idle === undefined ? hinting(response, 30).end() : socket.destroy(),
  )
  await call()
  await sleep(100)
  expect(await call(method, options)).toBe(outcome)
  expect(requests).toHaveLength(count)
})

test.concurrent('work that had not been written when its connection was reset goes once, on a new one', async (context) => {
  const { call, requests } = await startServer(context, ({ response }) => hinting(response, 30).end())
  await call()
  await sleep(100)
  requests[0].socket.resetAndDestroy()
  expect(await call()).toBe('answered')
  expect(requests).toHaveLength(2)
})
