import { randomUUID } from 'node:crypto'
import type { Command } from 'commander'
import { personKey } from '../../chain/person.js'
import { revokeChain, revokePerson } from '../../chain/state.js'
import { issuerUrls } from '../../config/issuer-urls.js'
import { loadConfig } from '../../config/load.js'
import { isChainId } from '../../core/chain-id.js'
import { unique } from '../../core/collections.js'
import { quote, suggest } from '../../core/text.js'
import { STORE_FORMAT, type Store } from '../../store/store.js'
import { print } from '../output/formats.js'
import { withStore } from '../with-store.js'

interface Options {
  config: string
  chain?: string[]
  person?: string[]
  issuer?: string
}

const repeated = (value: string, all: string[] = []) => [...all, value]

export function registerRevoke(program: Command): void {
  program
    .command('revoke')
    .description("stop a chain, or all of a person's, for good, on every gateway that shares the store")
    .option('-c, --config <file>', 'the configuration', 'gateway.yaml')
    .option('--chain <id>', 'the chainId of one of its audit records; may be repeated', repeated)
    .option('--person <subject>', 'the person.sub of one of their audit records; may be repeated', repeated)
    .option('--issuer <name>', "the person's issuer, by its name in the configuration (default: every issuer)")
    .action(async ({ config, chain = [], person = [], issuer }: Options) => {
      if (chain.length + person.length === 0) throw new Error('say what to revoke, with --chain or --person')
      if (issuer !== undefined && person.length === 0) throw new Error('--issuer goes with --person')
      const ids = chain.map(readChainId)
      const subjects = unique(person.flatMap(readSubject))
      const issuers = subjects.length > 0 ? await issuersMeant(config, issuer) : new Map()
      await withStore(config, { mustExist: true, keepFormat: true }, async (store, name) => {
        if (store.format < STORE_FORMAT)
          throw new Error(`${name} belongs to a gateway of version 0.1, which cannot revoke: upgrade it first`)
        if (ids.length > 0) await stopChains(store, name, ids)
        if (subjects.length > 0) await stopPeople(store, name, subjects, issuers)
      })
    })
}

async function stopChains(store: Store, name: string, ids: readonly string[]): Promise<void> {
  for (const id of ids) {
    const isNews = await revokeChain(store, id)
    print(isNews ? `Revoked chain ${id} in ${name}.` : `Chain ${id} was already revoked in ${name}.`)
  }
  print('Hopward cannot check that such a chain exists, so make sure of the id.')
}

async function stopPeople(store: Store, name: string, subjects: readonly string[], issuers: Map<string, string[]>) {
  const keys = [...issuers.values()].flat().flatMap((url) => subjects.map((subject) => personKey(url, subject)))
  await Promise.all(keys.map((key) => revokePerson(store, key)))

  const names = [...issuers.keys()]
  const where = `${names.length > 1 ? 'issuers' : 'issuer'} ${names.join(', ')}`
  for (const subject of subjects)
    print(`Revoked every chain that ${quote(subject)} of ${where} has started so far, in ${name}.`)
  print('Hopward cannot check that such a person exists, so compare it with person.sub in the audit log.')
  print(
    'Chains that they start from now on will work. To stop those too, save this as a new file in the policy folder,',
  )
  print("or put its entries under the policy's own people and deny:")
  printDeny(unique(subjects.map((subject) => subject.trim())), names)
}

/** A name defined twice keeps the policy from loading, so each incident gets its own. */
function printDeny(subjects: readonly string[], issuers: readonly string[]): void {
  const rule = `revoked-${randomUUID().slice(0, 8)}`
  const sets = issuers.map((_, at) => (issuers.length > 1 ? `${rule}-${at + 1}` : rule))
  print('\npeople:')
  for (const [at, set] of sets.entries())
    print(`  ${set}: { issuer: ${JSON.stringify(issuers[at])}, subjects: ${JSON.stringify(subjects)} }`)
  print('deny:')
  print(`  ${rule}: { from: "*", to: "*", people: [${sets.join(', ')}] }`)
}

/** By their names, the URLs under which the issuers' people are known. */
async function issuersMeant(configFile: string, named: string | undefined): Promise<Map<string, string[]>> {
  const all = Object.entries((await loadConfig(configFile)).issuers)
  if (all.length === 0) throw new Error(`${configFile} has no issuers, so no chain has a person`)
  const meant = all.filter(([name]) => named === undefined || name === named)
  if (named !== undefined && meant.length === 0) {
    const names = all.map(([name]) => name)
    throw new Error(
      `${configFile} has no issuer ${quote(named)}: ${suggest(named, names) ?? `it has ${names.join(', ')}`}`,
    )
  }
  return new Map(meant.map(([name, issuer]) => [name, issuerUrls(issuer)]))
}

/**
 * An empty one is most likely a variable that was not set. Space at an end most likely came with a paste or a CRLF list,
 * but may be part of the identifier, so both readings are revoked.
 */
function readSubject(subject: string): string[] {
  if (subject.trim() === '') throw new Error('--person is empty. Give the person.sub field of an audit record')
  return [subject.trim(), subject]
}

/** The store lists no chains, so an id that cannot be one must not look like a success. */
function readChainId(written: string): string {
  const id = written.trim().toLowerCase()
  if (isChainId(id)) return id
  throw new Error(
    `${quote(written)} is not a chain's id. Give the chainId field of an audit record, not its id, task or traceId. Chains of version 0.1 ended with the upgrade`,
  )
}
