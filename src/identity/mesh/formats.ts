import { X509Certificate } from 'node:crypto'
import type { MeshConfig } from '../../config/schema.js'
import { parsePemCertificates } from '../spiffe/certificate.js'
import { MAX_CHAIN_LENGTH } from '../spiffe/svid.js'
import { parseXfcc } from './xfcc.js'

/** What a proxy says of its client. */
export interface Assertion {
  /** The certificate, leaf first. Without it there is an `id`. */
  readonly chain?: readonly X509Certificate[]
  readonly id?: string
  readonly thumbprint?: string | undefined
}

export interface MeshFormat {
  /** The first one carries the identity. */
  readonly headers: readonly [string, ...string[]]
  /** Undefined when the headers name no caller. Throws when they cannot be read. */
  read(values: readonly (string | undefined)[], config: MeshConfig): Assertion | undefined
}

function fromBase64(items: readonly string[]): Assertion {
  if (items.length > MAX_CHAIN_LENGTH) throw new Error(`it holds over ${MAX_CHAIN_LENGTH} certificates`)
  const chain = items.map((item) => {
    const der = Buffer.from(item, 'base64')
    const certificate = /^[A-Za-z0-9+/]+=*$/.test(item) ? new X509Certificate(der) : undefined
    if (!certificate?.raw.equals(der)) throw new Error('it is not base64 DER')
    return certificate
  })
  return { chain }
}

function readXfcc([header = '']: readonly (string | undefined)[], { proxies }: MeshConfig): Assertion | undefined {
  const elements = parseXfcc(header)
  if (!elements) throw new Error('it has a stray quote or separator')
  for (const element of elements.reverse()) {
    const [id, ...more] = element.get('uri') ?? []
    if (!id || more.length > 0) throw new Error('its element has no URI, or several')
    if (proxies.includes(id)) continue
    const [hash, ...hashes] = element.get('hash') ?? []
    const usable = hash !== undefined && hashes.length === 0 && /^[0-9a-f]{64}$/i.test(hash)
    return { id, thumbprint: usable ? Buffer.from(hash, 'hex').toString('base64url') : undefined }
  }
  return undefined
}

const MAX_LINKERD_NAME = 253

/** Linkerd's name for a service account, as the SPIFFE ID that other meshes give it. */
function readLinkerd([header = '']: readonly (string | undefined)[]): Assertion {
  if (header.startsWith('spiffe://')) return { id: header }
  if (header.length > MAX_LINKERD_NAME) throw new Error('it is longer than a DNS name')
  const [, account, namespace, domain] =
    /^([a-z0-9.-]+)\.([a-z0-9-]+)\.serviceaccount\.identity\.[a-z0-9-]+\.([a-z0-9.-]+)$/.exec(header) ?? []
  if (!domain) throw new Error("it is not a service account's name")
  return { id: `spiffe://${domain}/ns/${namespace}/sa/${account}` }
}

export const MESH_FORMATS: Record<MeshConfig['header'], MeshFormat> = {
  xfcc: { headers: ['x-forwarded-client-cert'], read: readXfcc },
  linkerd: { headers: ['l5d-client-id'], read: readLinkerd },
  nginx: {
    headers: ['ssl-client-cert', 'ssl-client-verify'],
    read([pem = '', verdict]) {
      if (verdict !== 'SUCCESS') throw new Error('ssl-client-verify is not SUCCESS')
      const chain = parsePemCertificates(decodeURIComponent(pem))
      if (chain.length !== 1) throw new Error('it is not one PEM certificate')
      return { chain }
    },
  },
  traefik: {
    headers: ['x-forwarded-tls-client-cert'],
    // Older releases escape the value.
    read: ([header = '']) => fromBase64(decodeURIComponent(header).split(',')),
  },
  rfc9440: {
    headers: ['client-cert', 'client-cert-chain'],
    read([leaf = '', chain]) {
      const items = [leaf, ...(chain?.split(',') ?? [])]
      return fromBase64(items.map((item) => /^:(.*):$/.exec(item.trim())?.[1] ?? ''))
    },
  },
}
