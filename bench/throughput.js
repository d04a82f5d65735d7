import { Reach } from '../dist/analysis/reach.js'
import { compileOrThrow } from '../dist/policy/compile.js'
import { largePolicy } from './large-policy.js'
import { openConnection, socketLoad, wrkLoad } from './support/load.js'
import { fillStore, get, send } from './support/requests.js'
import { startHaproxy, startPassthrough, startPlainNginx } from './support/rivals.js'
import { compare } from './support/rounds.js'
import { clientTls, smallPolicy, startHopward, token } from './support/site.js'

const MILLION = 1_000_000
const range = (length) => Array.from({ length }, (_, at) => at)
const stopAll = (...servers) => Promise.all(servers.map((server) => server.stop()))

/** A contender that let everything through would win unfairly. */
async function proveChecks(name, { port }) {
  const { call, close } = await openConnection(port)
  const forged = token().replace(/.{8}$/, 'AAAAAAAA')
  const statuses = [await call(send(token())), await call(send(token('storefront', 'other')))]
  close()
  const second = await openConnection(port)
  statuses.push(await second.call(send(forged)))
  second.close()
  if (statuses.join() !== '200,403,401') throw new Error(`${name} answered ${statuses}`)
}

export async function rivals(agent) {
  await fillStore('rivals', 1)
  const [nginx, haproxy, bare, hopward] = [
    await startPlainNginx(agent.port),
    await startHaproxy(agent.port),
    await startPassthrough(agent.port),
    await startHopward('rivals', agent.port),
  ]
  await proveChecks('HAProxy', haproxy)
  await proveChecks('Hopward', hopward)
  const expected = await hopward.refusals()
  const server = { ...hopward, refusals: async () => (await hopward.refusals()) - expected }
  for (const [title, request] of Object.entries({ SendMessage: send(token()), GetTask: get(token()) })) {
    const load = wrkLoad([request])
    await compare(title, [
      { name: 'nginx', server: nginx, load },
      { name: 'HAProxy', server: haproxy, load },
      { name: 'Node, no checks', server: bare, load, against: ['HAProxy'] },
      { name: 'Hopward', server, load, against: ['HAProxy', 'nginx'], warmUp: 15 },
    ])
  }
  await stopAll(nginx, haproxy, bare, hopward)
}

export async function mtls(agent) {
  const [plain, secure] = [
    await startHopward('plain', agent.port),
    await startHopward('mtls', agent.port, { mtls: true }),
  ]
  const request = send(token())
  await compare('SendMessage on kept-alive connections', [
    { name: 'plain', server: plain, load: socketLoad(request), warmUp: 15 },
    { name: 'mTLS', server: secure, load: socketLoad(request, clientTls), against: ['plain'], warmUp: 15 },
  ])
  await stopAll(plain, secure)
}

/** Every first call that the large policy allows, each with its caller's own token. */
function everyFirstCall(files) {
  const policy = compileOrThrow(
    Object.entries(files).map(([name, it]) => ({ name, bytes: Buffer.from(JSON.stringify(it)) })),
  )
  const reach = new Reach(policy, Date.now())
  const requests = reach.firstCallers.flatMap(({ name }) => {
    const own = token(name)
    const direct = [...reach.from(name).values()].filter(
      ({ length, node }) => length === 1 && node.party.kind === 'agent',
    )
    const onePerAgent = new Map(direct.map(({ node }) => [node.party.name, node.skills[0].id]))
    return [...onePerAgent].map(([target, skill]) => send(own, { target, skill }))
  })
  return { requests, targets: [...policy.parties.keys()] }
}

export async function scale(agent) {
  const policy = largePolicy()
  const { requests, targets } = everyFirstCall(policy)
  const one = token()
  const plainSend = wrkLoad([send(one)])
  const withConsole = { extra: { console: { port: 0, token: `sha256:${'0'.repeat(64)}` } } }
  const contender = async (name, load, options) => ({
    name,
    load,
    against: name === 'small' ? [] : ['small'],
    warmUp: 15,
    server: await startHopward(name.replace(/\W/g, ''), agent.port, options),
  })
  const contenders = [
    await contender('small', plainSend),
    await contender('10,000 tokens', wrkLoad(range(10_000).map(() => send(token())))),
    await contender('1,000 agents', wrkLoad(requests), { policy, targets }),
    await contender('console on', plainSend, withConsole),
  ]
  await compare('SendMessage at scale', contenders)
  await stopAll(...contenders.map(({ server }) => server))
}

/** Each person has a token of their own, and is judged by a set, counted by a rate limit and named to the agent. */
export async function people(agent) {
  const policy = smallPolicy()
  policy.agents['retail/storefront'].identity.oauth.forPeople = true
  policy.people = { staff: { issuer: 'corp', claims: { groups: 'staff' } } }
  policy.allow.storefront.people = 'staff'
  policy.rateLimits = { each: { from: 'retail/storefront', per: 'person', requests: MILLION, every: '1s' } }
  const tokenOf = (at) => token('storefront', 'read write', { sub: `u-${at}`, groups: ['staff'] })
  const contender = async (name, count, against) => ({
    name,
    against,
    load: wrkLoad(range(count).map((at) => send(tokenOf(at)))),
    warmUp: 15,
    server: await startHopward(`people-${count}`, agent.port, { policy: { 'policy.yaml': policy } }),
  })
  const contenders = [await contender('one person', 1), await contender('10,000 people', 10_000, ['one person'])]
  await compare('SendMessage for people', contenders)
  await stopAll(...contenders.map(({ server }) => server))
}

export async function store(agent) {
  const one = token()
  await fillStore('few', 1)
  await fillStore('million', MILLION)
  const [few, million] = [await startHopward('few', agent.port), await startHopward('million', agent.port)]
  const scattered = wrkLoad(range(50_000).map((at) => get(one, at * 20)))
  await compare('GetTask from a full store', [
    { name: 'small', server: few, load: wrkLoad([get(one)]), warmUp: 15 },
    { name: 'a million tasks', server: million, load: scattered, against: ['small'], warmUp: 15 },
  ])
  const load = wrkLoad([send(one)])
  await compare('SendMessage into a full store', [
    { name: 'small', server: few, load },
    { name: 'a million tasks', server: million, load, against: ['small'] },
  ])
  await stopAll(few, million)
}
