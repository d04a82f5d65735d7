import { setTimeout as sleep } from 'node:timers/promises'
import { largePolicy, starter, worker } from './large-policy.js'
import { latenciesAt, wrkLoad } from './support/load.js'
import { median, quantile } from './support/programs.js'
import { fillStore, get, send } from './support/requests.js'
import { measure } from './support/rounds.js'
import { startHopward, token, write } from './support/site.js'

const ms = (value) => `${value.toFixed(2)} ms`

export async function latency(agent) {
  await fillStore('latency', 1)
  const server = await startHopward('latency', agent.port)
  console.log('\nLatency added at a quarter of full load')
  for (const [name, request] of Object.entries({ SendMessage: send(token()), GetTask: get(token()) })) {
    const contender = { name, server, load: wrkLoad([request]) }
    await measure(contender, 5)
    const rate = (await measure(contender, 3)).rate / 4
    const direct = await latenciesAt(agent.port, request, rate, 4)
    const through = await latenciesAt(server.port, request, rate, 10)
    const added = (share) => ms(quantile(through, share) - quantile(direct, share))
    console.log(`  ${name.padEnd(12)} at ${Math.round(rate)} /s: median ${added(0.5)}, p99 ${added(0.99)}`)
  }
  await server.stop()
}

export async function reload(agent) {
  const policy = largePolicy()
  const target = worker(0, 0)
  const server = await startHopward('reload', agent.port, { policy, targets: [target] })
  const request = send(token(starter(0, 0)), { target, skill: 'skill-0' })
  await wrkLoad([request])(server.port, 4)
  const calm = await latenciesAt(server.port, request, 200, 6)
  const change = sleep(500).then(() =>
    write('reload/policies/extra.yaml', { deny: { new: { from: worker(3, 3), to: '*' } } }),
  )
  const during = await latenciesAt(server.port, request, 200, 8)
  await change
  if ((await server.metric(/^hopward_reloads_total.*success/)) !== 1)
    throw new Error('the policy was not reloaded in time')
  const summary = (all) => `median ${ms(median(all))}, p99 ${ms(quantile(all, 0.99))}, longest ${ms(Math.max(...all))}`
  console.log(
    `\nSendMessage at 200 /s, with 1,000 agents\n  no reload   ${summary(calm)}\n  one reload  ${summary(during)}`,
  )
  await server.stop()
}
