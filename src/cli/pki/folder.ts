// The development PKI in a folder: one authority, the gateway's certificate, and one for each workload.
import { X509Certificate } from 'node:crypto'
import { isIP } from 'node:net'
import { join } from 'node:path'
import { type Authority, type Credential, createAuthority, issue } from './authority.js'
import { checkHost, checkTrustDomain, type Workload, workloadFor } from './names.js'
import { readPair, writePair } from './pair-files.js'

const LOOPBACK_HOSTS = ['localhost', '127.0.0.1', '::1']
const RENEW_WITHIN_MS = 30 * 86_400_000

export interface PkiRequest {
  dir: string
  trustDomain: string
  /** Names of the gateway, besides loopback. */
  hosts: string[]
  /** Each is `tenant/agent` or a SPIFFE ID. */
  names: string[]
}

export interface PkiEntry {
  role: 'authority' | 'gateway' | 'workload'
  action: 'created' | 'kept' | 'reissued'
  id: string
  certFile: string
  keyFile: string
  hosts: string[]
}

interface Planned extends Workload, Pick<PkiEntry, 'role' | 'action' | 'hosts'> {
  pair: Credential
}

/** Makes what is missing and keeps what is good. Nothing is written unless the whole request can be met. */
export function ensurePki({ dir, trustDomain, hosts, names }: PkiRequest): PkiEntry[] {
  checkTrustDomain(trustDomain)
  hosts.forEach(checkHost)
  const inDir = ({ id, stem }: Workload): Workload => ({ id, stem: join(dir, stem) })
  const workloads = new Map(names.map((name) => workloadFor(name, trustDomain)).map((each) => [each.id, inDir(each)]))

  const authority = planAuthority(inDir({ id: `spiffe://${trustDomain}`, stem: trustDomain }), trustDomain)
  const gateway = inDir({ id: `spiffe://${trustDomain}/gateway`, stem: 'gateway' })
  const plan = [
    authority,
    planLeaf('gateway', gateway, [...new Set([...LOOPBACK_HOSTS, ...hosts])], authority),
    ...[...workloads.values()].map((workload) => planLeaf('workload', workload, [], authority)),
  ]
  refuseSharedFiles(plan)

  return plan.map(({ stem, pair, ...entry }) => {
    if (entry.action !== 'kept') writePair(stem, pair)
    return { ...entry, certFile: `${stem}.pem`, keyFile: `${stem}.key` }
  })
}

function planAuthority(place: Workload, trustDomain: string): Planned {
  const stored = readPair(place.stem)
  if (stored && !stored.certificate.ca) throw new Error(`${place.stem}.pem is not a certificate authority`)
  if (stored && timeLeft(stored.certificate) <= 0) {
    throw new Error(`${place.stem}.pem has expired; remove it, its key and what it issued to start again`)
  }
  const pair: Authority = stored ?? createAuthority({ name: `${trustDomain} development CA` })
  return { ...place, role: 'authority', action: stored ? 'kept' : 'created', hosts: [], pair }
}

function planLeaf(role: Planned['role'], workload: Workload, wantedHosts: string[], authority: Planned): Planned {
  const issued = (action: Planned['action'], hosts: string[]): Planned => {
    const names = { uris: [workload.id], dnsNames: hosts.filter((host) => !isIP(host)), ips: hosts.filter(isIP) }
    return { ...workload, role, action, hosts, pair: issue(authority.pair, names) }
  }
  const stored = readPair(workload.stem)
  if (!stored) return issued('created', wantedHosts)

  const { certificate } = stored
  const file = `${workload.stem}.pem`
  if (!certificate.verify(new X509Certificate(authority.pair.cert).publicKey)) {
    throw new Error(
      `${file} was not issued by ${authority.stem}.pem. A folder holds one trust domain: ` +
        'name it with --trust-domain, choose another --dir, or remove that certificate and its key',
    )
  }
  if (!namesIn(certificate, 'URI').includes(workload.id)) {
    throw new Error(`${file} holds another identity than ${workload.id}; remove it and its key, or use another --dir`)
  }
  // Hosts are only ever added, so that a later run without --host takes none away.
  const hosts = [...namesIn(certificate, 'DNS'), ...namesIn(certificate, 'IP Address').map(shortAddress)]
  const missing = wantedHosts.filter((host) => !(isIP(host) ? certificate.checkIP(host) : certificate.checkHost(host)))
  return missing.length === 0 && timeLeft(certificate) > RENEW_WITHIN_MS
    ? { ...workload, role, action: 'kept', hosts, pair: stored }
    : issued('reissued', [...hosts, ...missing])
}

function refuseSharedFiles(plan: Planned[]): void {
  const owners = new Map<string, string>()
  for (const { id, stem } of plan) {
    // Some file systems ignore letter case.
    const other = owners.get(stem.toLowerCase())
    if (other) throw new Error(`${other} and ${id} would share ${stem}.pem`)
    owners.set(stem.toLowerCase(), id)
  }
}

const timeLeft = (certificate: X509Certificate): number => Date.parse(certificate.validTo) - Date.now()

const shortAddress = (ip: string): string => (isIP(ip) === 6 ? new URL(`https://[${ip}]`).hostname.slice(1, -1) : ip)

const namesIn = (certificate: X509Certificate, kind: string): string[] =>
  (certificate.subjectAltName ?? '')
    .split(', ')
    .filter((entry) => entry.startsWith(`${kind}:`))
    .map((entry) => entry.slice(kind.length + 1))
