// The reasons that only work can get, as each binding and each era of MCP carries them.
import { afterAll, describe, expect, test } from 'vitest'
import { addApprovals, approvalsConfig, approver } from '../support/approvals.js'
import { startAuthzen } from '../support/authzen.js'
import { bindings } from '../support/bindings/index.js'
import { ERAS, STOCK, useMcpWorld } from '../support/mcp-world.js'
import { message } from '../support/messages.js'
import { PORTAL, someone } from '../support/people-world.js'
import { toYaml, useWorld } from '../support/world.js'
import { run } from '../workbench/commands.js'

const pdp = await startAuthzen()
pdp.answer = ({ action }) => ({ 13: false, 14: 'perhaps' })[action.properties.inputs.count] ?? true
afterAll(() => pdp.stop())

function addRules(policy, to) {
  addApprovals(policy)
  delete policy.require['four-eyes']
  policy.require.own = { to, equal: { item: 'person.sub' } }
  policy.require.risk = { to, ask: 'pdp' }
  policy.require.large = { to, when: { count: { above: 100 } }, approval: { by: 'treasury' } }
  policy.totals = { all: { to, sum: 'count', max: 500, per: 'person', every: '36500d' } }
}

function configure(config) {
  config.engines = { pdp: { kind: 'authzen', url: pdp.url, timeout: '1m' } }
  approvalsConfig({ hold: '0s' })(config)
}

/** `connect(who)` gives a function that makes the call with these inputs. */
function refusals(world, connect) {
  test('each refusal has its reason and spends nothing, and replay needs no engine or approver', async () => {
    const [who, boss] = [someone(), approver(world)]
    const call = await connect(who)
    const refused = (reason, count, item = who.person) => world.expectRefusal(reason, () => call({ item, count }))
    const request = async () => (await boss.find(who.person)).id

    await refused('bad_input', -1)
    await refused('not_matching', 1, 'u-0')
    await refused('over_total', 501)
    await refused('vetoed', 13)
    await refused('unavailable', 14)
    await refused('approval_pending', 499)
    await boss.reject(await request())
    await refused('approval_rejected', 499)
    await refused('approval_pending', 500)
    await boss.approve(await request())
    await call({ item: who.person, count: 500 })
    await refused('over_total', 1)

    const asked = pdp.asked.length
    const replay = async (edit) => {
      const files = { 'audit.jsonl': world.audit.text(), 'policy.yaml': toYaml(world.editedPolicy(edit)) }
      const { changes } = (await run(files, 'replay audit.jsonl --json --policies policy.yaml')).json
      return changes.map(({ before, after, count }) => `${count} ${before} → ${after}`).sort()
    }
    expect(await replay()).toEqual([])
    expect(await replay(({ tenants }) => tenants.push('spare'))).toEqual([])
    expect(await replay(({ require }) => (require.large.approval.by = 'staff'))).toEqual([])
    expect(await replay(({ require }) => delete require.large)).toEqual([
      '1 allow → over_total',
      '1 approval_pending → allow',
      '1 approval_pending → over_total',
      '1 approval_rejected → over_total',
      '1 over_total → cannot_tell',
    ])
    expect(await replay(({ require }) => (require.risk.ask = 'other'))).toContain('1 allow → cannot_tell')
    expect(pdp.asked).toHaveLength(asked)
  })
}

describe.each(bindings)('$name', (binding) => {
  const world = useWorld({
    binding,
    config: configure,
    policy(policy) {
      policy.agents['retail/orders'].skills['place-order'].inputs = {
        amount: 'number',
        item: 'string',
        count: 'number',
      }
      addRules(policy, 'retail/orders/place-order')
    },
  })
  refusals(world, (who) => (inputs) => {
    const data = { amount: 1, ...inputs }
    return world.client(PORTAL, 'retail/orders', who).send(message('place-order', { data }))
  })
})

describe.each(ERAS)('MCP: $name', (setup) => {
  const world = useMcpWorld({ ...setup, policy: (policy) => addRules(policy, `${STOCK}/write-stock`) }, configure)
  refusals(world, async (who) => {
    const mcp = await world.mcp('retail/desktops', who)
    return (inputs) => mcp.call('write-stock', inputs)
  })
})
