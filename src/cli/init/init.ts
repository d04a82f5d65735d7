import { existsSync, lstatSync, mkdirSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { quote } from '../../core/text.js'
import { ensurePki } from '../pki/folder.js'
import { type CredentialOptions, withCredentials } from './credentials.js'
import { discover } from './discover.js'
import { type Draft, draftGateway, draftPolicy, SCHEMA_FILES } from './drafts.js'
import { jsonSchema } from './json-schema.js'
import { defaultOutboundPort, planOutbound, secretFileOf } from './outbound.js'
import { planParties } from './plan.js'
import { checkName, parseSource } from './source.js'

const TRUST_DOMAIN = 'corp.example'

export interface InitOptions extends CredentialOptions {
  readonly dir: string
  readonly tenant: string
  readonly caller: string
  readonly port: string
  readonly outboundPort?: string
  readonly unsafePlaintext?: boolean
  readonly unsafeObserve?: boolean
}

/** Drafts a deployment that grants nothing, unless it is to observe. It writes only after every URL has been read. */
export async function init(urls: readonly string[], options: InitOptions): Promise<Draft> {
  const { dir, tenant, unsafePlaintext = false, unsafeObserve = false } = options
  checkName(tenant)
  checkName(options.caller)
  const port = parsePort(options.port)
  const firstOutbound = options.outboundPort === undefined ? defaultOutboundPort(port) : parsePort(options.outboundPort)
  const sources = urls.map((url) => parseSource(url, unsafePlaintext))
  const chosen = [options.caller, ...sources.flatMap(({ name }) => name ?? [])]
  const twice = chosen.find((name, at) => chosen.indexOf(name) !== at)
  if (twice) throw new Error(`the name ${twice} is given twice`)
  refuseExisting(dir)

  const caller = `${tenant}/${options.caller}`
  const parties = planParties(await discover(withCredentials(sources, options)), tenant, options.caller)
  const outbound = await planOutbound(parties, firstOutbound, port)
  const draft = { dir, caller, trustDomain: TRUST_DOMAIN, port, parties, outbound, unsafeObserve }
  const files = {
    'gateway.yaml': draftGateway(draft),
    'policy.yaml': draftPolicy(draft),
    [SCHEMA_FILES.gateway]: jsonSchema('gateway'),
    [SCHEMA_FILES.policy]: jsonSchema('policy'),
    ...(!existsSync(join(dir, '.gitignore')) && { '.gitignore': '# Private keys\n/certs/\n/data/\n' }),
  }
  const names = [caller, ...outbound.map(({ name }) => name)]
  ensurePki({ dir: join(dir, 'certs'), trustDomain: TRUST_DOMAIN, hosts: [], names })
  for (const { name, secret } of outbound) {
    if (secret) writeFileSync(join(dir, secretFileOf(name)), `${secret}\n`, { flag: 'wx', mode: 0o600 })
  }
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, name)), { recursive: true })
    writeFileSync(join(dir, name), text, { flag: 'wx' })
  }
  return draft
}

function parsePort(written: string): number {
  const port = Number(written)
  if (/^\d+$/.test(written) && port >= 1 && port <= 65_535) return port
  throw new Error(`${quote(written)} is not a port: use a number from 1 to 65535`)
}

function refuseExisting(dir: string): void {
  const existing = ['gateway.yaml', 'policy.yaml', 'certs', ...Object.values(SCHEMA_FILES)]
    .map((name) => join(dir, name))
    .filter((path) => lstatSync(path, { throwIfNoEntry: false }))
  if (existing.length === 0) return
  throw new Error(`init overwrites nothing, and found ${existing.join(', ')}: choose another folder with --dir`)
}
