import { setTimeout as sleep } from 'node:timers/promises'
import { openConnection, wrkLoad } from './support/load.js'
import { startPatientAgent } from './support/patient-agent.js'
import { median } from './support/programs.js'
import { fillStore, get, send } from './support/requests.js'
import { measure } from './support/rounds.js'
import { startHopward, token } from './support/site.js'

const STREAMS = 5000
const MEGABYTE = 1_000_000
const mebibytes = (kibibytes) => Math.round(kibibytes / 1024)

export async function streams() {
  const agent = await startPatientAgent()
  const server = await startHopward('streams', agent.port, { extra: { limits: { maxConnections: 6000 } } })
  await wrkLoad([send(token())])(server.port, 3)
  await sleep(2000)
  const before = server.memoryKiB()
  const request = send(token(), { method: 'SendStreamingMessage' })
  const open = []
  while (open.length < STREAMS) {
    const batch = await Promise.all(Array.from({ length: 50 }, () => openConnection(server.port)))
    await Promise.all(batch.map(({ call }) => call(request)))
    open.push(...batch)
  }
  await sleep(3000)
  if ((await server.metric(/^hopward_open_streams/)) !== STREAMS) throw new Error('not every stream is open')
  const after = server.memoryKiB()
  console.log(
    `\n${STREAMS} idle streams: ${((after - before) / STREAMS).toFixed(1)} KiB each (${mebibytes(before)} to ${mebibytes(after)} MiB)`,
  )
  for (const { close } of open) close()
  await server.stop()
  agent.stop()
}

export async function sizes() {
  const agent = await startPatientAgent()
  const server = await startHopward('sizes', agent.port)
  const { call, close } = await openConnection(server.port)
  const row = { sku: 'kettle-0001', price: 19.5, tags: ['kitchen', 'steel'] }
  const kinds = {
    'a file': (bytes) => ({ raw: 'A'.repeat(bytes) }),
    'JSON rows': (bytes) => ({ data: { rows: Array(Math.floor(bytes / (JSON.stringify(row).length + 1))).fill(row) } }),
  }
  console.log('\nA 10 MB message against a 1 MB one')
  for (const [name, part] of Object.entries(kinds)) {
    const requests = [1, 10].map((size) => Buffer.from(send(token(), { parts: [part(size * MEGABYTE)] })))
    const times = [[], []]
    for (let round = 0; round < 15; round++) {
      for (const [at, request] of requests.entries()) {
        const start = performance.now()
        if ((await call(request)) !== 200) throw new Error('a large message was refused')
        times[at].push(performance.now() - start)
      }
    }
    const [small, large] = times.map(median)
    console.log(
      `  ${name.padEnd(10)} ${small.toFixed(1)} ms and ${large.toFixed(1)} ms: ${(large / small).toFixed(1)} ×`,
    )
  }
  close()
  await server.stop()
  agent.stop()
}

export async function soak(agent) {
  await fillStore('soak', 1)
  const server = await startHopward('soak', agent.port)
  const load = wrkLoad(Array.from({ length: 1000 }, () => token()).flatMap((each) => [send(each), get(each)]))
  console.log('\nSoak: sends and gets in turn, with 1,000 tokens. Memory leaves out mapped files')
  for (let minute = 1; minute <= 10; minute++) {
    const { rate } = await measure({ name: 'soak', server, load }, 60)
    console.log(`  minute ${String(minute).padStart(2)}: ${mebibytes(server.memoryKiB())} MiB, ${Math.round(rate)} /s`)
  }
  await server.stop()
}
