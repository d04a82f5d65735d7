import { readFileSync } from 'node:fs'
import { parse } from 'yaml'
import { hopwardWith } from '../support/policy-files.js'
import { toYaml } from '../support/world.js'

export const demoText = readFileSync(new URL('../../policies/demo.yaml', import.meta.url), 'utf8')

/** The demo's policy after `edit`, as YAML. */
export function demo(edit) {
  const policy = parse(demoText)
  edit?.(policy)
  return toYaml(policy)
}

/** Runs a command beside these files. A string is split at its spaces. */
export async function run(files, command) {
  const result = await hopwardWith(files, typeof command === 'string' ? command.split(' ') : command)
  return Object.defineProperty(result, 'json', { get: () => JSON.parse(result.stdout) })
}

/** Runs a command that takes `--policies` on the demo's policy. */
export const ask = (command, edit) =>
  run({ 'policy.yaml': edit ? demo(edit) : demoText }, `${command} --policies policy.yaml`)

export const pathsIn = (access) => access.map(({ path }) => path.join(' > '))

/** Lets Acme reserve stock, and so reach the stock database's writes and, two hops on, the supplier payments. */
export function letAcmeReserve({ allow }) {
  allow['acme-checks-stock'].to = ['retail/inventory']
  allow['inventory-restocks'].for = ['acme']
  allow['purchasing-pays'].for = ['acme']
}

export const ACME_PAYS =
  'acme/buyer > retail/inventory/reserve > retail/purchasing/restock > finance/payments/pay-supplier'
