// `revoke --person` as it is used in an incident: with a pasted identifier, and more than once.
import { expect, test } from 'vitest'
import { walk } from '../support/chains.js'
import { hopward } from '../support/cli.js'
import { message } from '../support/messages.js'
import { addPeople, PATH, revokePerson, someone } from '../support/people-world.js'
import { toYaml, useWorld } from '../support/world.js'

const world = useWorld({ policy: addPeople })

test('an identifier from a CRLF list stops its person', async () => {
  const who = someone()
  const { ticket } = await walk(world, PATH.slice(0, 2), who)
  const { stdout } = await revokePerson(world, { person: `${who.person}\r` })
  expect(stdout).toContain(`subjects: ["${who.person}"]`)
  const payments = world.client('retail/orders', 'finance/payments', { ticket })
  await world.expectRefusal('revoked', () => payments.send(message('charge')))
})

test('the rules that two incidents print load side by side', async () => {
  world.write('incidents/company.yaml', toYaml(world.editedPolicy(() => {})))
  for (const name of ['first', 'second']) {
    const { stdout } = await revokePerson(world, someone())
    world.write(`incidents/${name}.yaml`, stdout.slice(stdout.indexOf('\npeople:')))
  }
  const { code, output } = await hopward(['check', world.path('incidents')])
  expect(output).toContain('is valid: 3 files')
  expect(code).toBe(0)
})
