import { existsSync, lstatSync, mkdirSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { quote } from '../../core/text.js'
import { ensurePki } from '../pki/folder.js'
import { type CredentialOptions, withCredentials } from './credentials.js'
import { discover } from './discover.js'
import { draftGateway, draftPolicy, SCHEMA_FILES } from './drafts.js'
import { jsonSchema } from './json-schema.js'
import { type Planned, planParties } from './plan.js'
import { checkName, parseSource } from './source.js'

const TRUST_DOMAIN = 'corp.example'

export interface InitOptions extends CredentialOptions {
  readonly dir: string
  readonly tenant: string
  readonly caller: string
  readonly port: string
  readonly unsafePlaintext?: boolean
}

/** Drafts a deployment that grants nothing. It writes only after every URL has been read. */
export async function init(urls: readonly string[], options: InitOptions): Promise<Planned[]> {
  const { dir, tenant, unsafePlaintext = false } = options
  checkName(tenant)
  checkName(options.caller)
  const port = Number(options.port)
  if (!/^\d+$/.test(options.port) || port < 1 || port > 65_535) {
    throw new Error(`${quote(options.port)} is not a port: use a number from 1 to 65535`)
  }
  const sources = urls.map((url) => parseSource(url, unsafePlaintext))
  const chosen = [options.caller, ...sources.flatMap(({ name }) => name ?? [])]
  const twice = chosen.find((name, at) => chosen.indexOf(name) !== at)
  if (twice) throw new Error(`the name ${twice} is given twice`)
  refuseExisting(dir)

  const caller = `${tenant}/${options.caller}`
  const parties = planParties(await discover(withCredentials(sources, options)), tenant, options.caller)
  const draft = { dir, caller, trustDomain: TRUST_DOMAIN, port, parties }
  const files = {
    'gateway.yaml': draftGateway(draft),
    'policy.yaml': draftPolicy(draft),
    [SCHEMA_FILES.gateway]: jsonSchema('gateway'),
    [SCHEMA_FILES.policy]: jsonSchema('policy'),
    ...(!existsSync(join(dir, '.gitignore')) && { '.gitignore': '# Private keys\n/certs/\n/data/\n' }),
  }
  ensurePki({ dir: join(dir, 'certs'), trustDomain: TRUST_DOMAIN, hosts: [], names: [caller] })
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, name)), { recursive: true })
    writeFileSync(join(dir, name), text, { flag: 'wx' })
  }
  return parties
}

function refuseExisting(dir: string): void {
  const existing = ['gateway.yaml', 'policy.yaml', 'certs', ...Object.values(SCHEMA_FILES)]
    .map((name) => join(dir, name))
    .filter((path) => lstatSync(path, { throwIfNoEntry: false }))
  if (existing.length === 0) return
  throw new Error(`init overwrites nothing, and found ${existing.join(', ')}: choose another folder with --dir`)
}
