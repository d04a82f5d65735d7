import { expect, onTestFinished, test } from 'vitest'
import { digestSecret, newSecret } from '../../dist/core/credentials.js'
import { walk } from '../support/chains.js'
import { hopward } from '../support/cli.js'
import { message } from '../support/messages.js'
import { shareKeys, startReplica } from '../support/replicas.js'
import { useValkey } from '../support/valkey.js'
import { useWorld } from '../support/world.js'
import { textOf, tile, useBrowser } from './console-browser.js'

const token = newSecret()
const valkey = useValkey()
const world = useWorld({
  config: async (config) => {
    await shareKeys(config, world)
    Object.assign(config, { store: { url: valkey.url }, console: { port: 0, token: digestSecret(token) } })
  },
})
const open = useBrowser()

async function view(replica, name) {
  const { consolePort } = replica.gateway.logs.find((entry) => entry.message === 'listening')
  const page = await open(`http://127.0.0.1:${consolePort}/#token=${token}`)
  await page.getByRole('link', { name }).click()
  return page
}

const decision = (page, name) => page.getByRole('button', { name })

test("each replica's console shows its own decisions, of a chain that began and was revoked at the other", async () => {
  const other = await startReplica(world)
  const [here, there] = [await view(world, 'Decisions'), await view(other, 'Decisions')]
  const { ticket } = await walk(world, ['retail/storefront', 'retail/orders/place-order'])
  const charge = () => other.caller('retail/orders', { ticket }).send('finance/payments', message('charge'))
  const { chainId } = await world.audit.find((await charge()).decision)
  expect(await hopward(['revoke', '--config', world.path('gateway.yaml'), '--chain', chainId])).toMatchObject({
    code: 0,
  })
  await other.expectRefusal('revoked', charge)

  await decision(here, /place-order: allow/).waitFor()
  await decision(there, /charge: allow/).waitFor()
  await decision(there, /charge: revoked/).click()
  await textOf(there.getByLabel('Chosen decision')).toMatch(
    /Earlier calls\s+retail\/storefront → retail\/orders\/place-order/,
  )
  expect(await decision(here, /charge: /).count()).toBe(0)
  expect(await decision(there, /place-order: allow/).count()).toBe(0)
})

test('both consoles say that the store is shared, when it fails, and when it is back', async () => {
  const other = await startReplica(world)
  const pages = [await view(world, 'Status'), await view(other, 'Status')]
  async function bothSay(words) {
    for (const page of pages) await textOf(tile(page, /^Store/)).toMatch(words)
  }
  await bothSay(/Working\s+Shared between replicas/)
  onTestFinished(() => valkey.start())
  await valkey.kill()
  await bothSay(/Failing/)
  await valkey.start()
  await bothSay(/Working\s+Shared between replicas/)
})
