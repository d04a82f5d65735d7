import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { json } from 'node:stream/consumers'
import { busyAgent } from '../test/support/busy-agent.js'
import { AGENT, startHopward, token } from './support/site.js'

const OWN = 1200
const OTHERS = 100_000

/** A new gateway in front of a new agent. */
async function withSite(name, measure) {
  const agent = busyAgent()
  const server = createServer(async (request, response) => {
    if (request.method !== 'POST') return response.writeHead(404).end()
    const body = await json(request)
    response.end(JSON.stringify({ jsonrpc: '2.0', id: body.id, ...agent.answer(body) }))
  }).listen(0, '127.0.0.1')
  await once(server, 'listening')
  const gateway = await startHopward(name, server.address().port)
  const headers = { authorization: `Bearer ${token()}`, 'a2a-version': '1.0', 'content-type': 'application/json' }

  async function call(method, params) {
    const before = agent.calls
    const body = JSON.stringify({ jsonrpc: '2.0', id: 1, method, params })
    const reply = await fetch(`http://127.0.0.1:${gateway.port}/agents/${AGENT}/`, { method: 'POST', headers, body })
    const { result, error } = await reply.json()
    if (error) throw new Error(`${method} failed: ${error.message}`)
    return { ...result, calls: agent.calls - before }
  }
  const parts = [{ text: 'COMPLETED' }]
  const message = { messageId: 'm-1', role: 'ROLE_USER', parts, metadata: { skillId: 'check-stock' } }
  const peakMiB = () => Math.round(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${gateway.pid}/status`, 'utf8'))[1] / 1024)
  try {
    const send = async () => (await call('SendMessage', { message })).task
    await measure({ agent, send, list: (params) => call('ListTasks', params), peakMiB })
  } finally {
    await gateway.stop()
    server.close().closeAllConnections()
  }
}

export async function listCalls() {
  console.log(`\nAgent calls for a page of ten, with ${OWN} tasks of the caller's and ${OTHERS} of others'`)
  await withSite('list-calls', async ({ agent, send, list }) => {
    const report = async (name) => {
      const first = await list({ pageSize: 10 })
      const second = await list({ pageSize: 10, pageToken: first.nextPageToken })
      console.log(`  ${name.padEnd(14)} ${first.calls} for the first page, ${second.calls} for the second`)
    }
    const own = []
    while (own.length < OWN) {
      own.push((await send()).id)
      agent.addOthers(OTHERS / OWN)
    }
    await report('evenly spread')
    for (const id of [...agent.tasks.keys()]) if (!own.includes(id)) agent.update(id)
    await report('at the end')

    for (const id of own) agent.tasks.delete(id)
    const pages = [await list({ pageSize: 10 })]
    while (pages.at(-1).nextPageToken) pages.push(await list({ pageSize: 10, pageToken: pages.at(-1).nextPageToken }))
    const most = Math.max(...pages.map(({ calls }) => calls))
    console.log(`  all purged     at most ${most} for each of ${pages.length} pages, then ${(await list({})).calls}`)
  })
}

export async function listMemory() {
  console.log('\nPeak memory of ListTasks over 50 tasks with 16 MB artifacts')
  const artifacts = [{ artifactId: 'report', parts: [{ text: 'x'.repeat(16_000_000) }] }]
  const history = [{ messageId: 'm-1', role: 'ROLE_USER', parts: [{ text: 'Write the report.' }] }]
  for (const includeArtifacts of [false, true]) {
    await withSite(`list-memory-${includeArtifacts}`, async ({ agent, send, list, peakMiB }) => {
      for (let at = 0; at < 50; at++) Object.assign(agent.tasks.get((await send()).id), { artifacts, history })
      const before = peakMiB()
      const { tasks, calls } = await list({ includeArtifacts })
      const name = includeArtifacts ? 'with them' : 'without them'
      console.log(
        `  ${name.padEnd(14)} ${before} to ${peakMiB()} MiB, for ${tasks.length} tasks and ${calls} agent calls`,
      )
    })
  }
}
