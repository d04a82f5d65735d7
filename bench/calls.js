import { setTimeout as sleep } from 'node:timers/promises'
import { countInstructions, thousands } from './support/instructions.js'
import { openConnection, wrkLoad } from './support/load.js'
import { freePort, LOAD_CORE, median, startPinned } from './support/programs.js'
import { callTool, fillStore, get, QUESTION, send } from './support/requests.js'
import { compare } from './support/rounds.js'
import { AGENT, SERVER, SUPPLIER, smallPolicy, startHopward, token } from './support/site.js'

/** The inventory agent may go on to a supplier, and the storefront may use one tool. */
function delegatingPolicy() {
  const policy = smallPolicy()
  const inventory = policy.agents[AGENT]
  inventory.identity = { oauth: { issuer: 'corp', client: 'inventory' } }
  inventory.skills['check-stock'].mayCall = [SUPPLIER]
  policy.agents[SUPPLIER] = { dispatch: 'by-skill', skills: { 'check-stock': { scopes: ['read'] } } }
  policy.mcpServers = { [SERVER]: { tools: { count: { scopes: ['read'] } } } }
  policy.allow.onward = { from: AGENT, to: SUPPLIER }
  policy.allow.tool = { from: 'retail/storefront', to: SERVER }
  policy.limits = { maxCallsPerChain: 1_000_000, chainLifetime: '1h' }
  return { policy: { 'policy.yaml': policy }, targets: [AGENT, SUPPLIER, SERVER] }
}

/** Sends of the inventory agent, each in a live chain of its own. */
async function delegatedSends({ port }, parts) {
  const own = token('inventory')
  const { call, lastReply, close } = await openConnection(port)
  const requests = []
  while (requests.length < 256) {
    await call(send(token(), { extra: 'X-Bench-Task: unfinished\r\n' }))
    const [, ticket] = /"ticket":"([^"]+)"/.exec(lastReply())
    requests.push(send(own, { target: SUPPLIER, parts, extra: `Hopward-Chain: ${ticket}\r\n` }))
  }
  close()
  return requests
}

const startValkey = (port) =>
  startPinned(LOAD_CORE, port, 'valkey-server', ['--bind', '127.0.0.1', '--port', port, '--save', ''])

export async function kinds(agent) {
  const port = await freePort()
  const valkey = await startValkey(port)
  await fillStore('embedded', 1)
  const embedded = await startHopward('embedded', agent.port, delegatingPolicy())
  const extra = { store: { url: `redis://127.0.0.1:${port}` }, keys: embedded.keysFile }
  const shared = await startHopward('shared', agent.port, { ...delegatingPolicy(), extra })
  const contender = (name, server, requests) => ({
    name,
    server,
    load: wrkLoad(requests),
    against: ['a send'],
    warmUp: 15,
  })
  await compare('Other calls, against a first send', [
    { ...contender('a send', embedded, [send(token())]), against: [] },
    contender('a delegated send', embedded, await delegatedSends(embedded)),
    contender('an MCP tool call', embedded, [callTool(token())]),
    contender('a send, Valkey', shared, [send(token())]),
    contender('delegated, Valkey', shared, await delegatedSends(shared)),
  ])
  await Promise.all([embedded.stop(), shared.stop()])
  await valkey.stop()
}

/** The supplier takes an amount. With `remembering`, each call sets a mark, meets an `after` and adds to a total. */
function payingPolicy(remembering) {
  const site = delegatingPolicy()
  const policy = site.policy['policy.yaml']
  const skill = policy.agents[SUPPLIER].skills['check-stock']
  skill.inputs = { amount: 'number' }
  if (!remembering) return site
  skill.marks = ['untrusted']
  policy.mcpServers[SERVER].tools.count.marks = ['confidential']
  policy.deny = { leak: { from: '*', to: SUPPLIER, after: ['untrusted', 'confidential'] } }
  policy.totals = { spending: { to: SUPPLIER, sum: 'amount', max: 1e12 } }
  return site
}

export async function remembers(agent) {
  const port = await freePort()
  const valkey = await startValkey(port)
  const parts = [{ text: QUESTION }, { data: { amount: 12.34 } }]
  const contenders = []
  let keys
  for (const store of ['embedded', 'Valkey']) {
    for (const remembering of [false, true]) {
      const folder = `remembers-${contenders.length}`
      const extra = store === 'Valkey' && { store: { url: `redis://127.0.0.1:${port}`, prefix: `${folder}:` }, keys }
      const server = await startHopward(folder, agent.port, { ...payingPolicy(remembering), extra })
      keys ??= server.keysFile
      contenders.push({
        name: `${remembering ? 'with' : 'without'}, ${store}`,
        server,
        load: wrkLoad(await delegatedSends(server, parts)),
        against: remembering ? [`without, ${store}`] : [],
        warmUp: 15,
      })
    }
  }
  await compare('A delegated send with marks and a total', contenders)
  await Promise.all(contenders.map(({ server }) => server.stop()))
  await valkey.stop()
}

export async function startup(agent) {
  const times = []
  let idleKiB
  for (let round = 0; round < 5; round++) {
    const request = send(token())
    const server = await startHopward('startup', agent.port)
    const { call, close } = await openConnection(server.port)
    if ((await call(request)) !== 200) throw new Error('the first call was refused')
    times.push(performance.now() - server.startedAt)
    close()
    if (round === 4) idleKiB = await sleep(15_000).then(server.memoryKiB)
    await server.stop()
  }
  console.log(`\nFrom start to the first answered send: ${Math.round(median(times))} ms`)
  console.log(`Memory after 15 s of idling: ${Math.round(idleKiB / 1024)} MiB`)
}

export async function instructions(agent) {
  await fillStore('instructions', 1)
  const counts = await countInstructions('instructions', agent, { SendMessage: send(token()), GetTask: get(token()) })
  console.log('\nInstructions for a call, without those of the kernel')
  for (const [name, count] of Object.entries(counts)) console.log(`  ${name.padEnd(12)} ${thousands(count)}`)
}
