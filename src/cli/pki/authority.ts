// A certificate authority for development and tests. Its defaults issue valid X.509-SVIDs.
import { createPrivateKey, generateKeyPairSync, type KeyObject } from 'node:crypto'
import { commonName, type Signer, signCertificate, subjectOf } from './certificate.js'
import * as extensions from './extensions.js'

const HOUR = 3_600_000
const DAY = 24 * HOUR
const AUTHORITY_DAYS = 3650
const LEAF_DAYS = 90
const SIGNING: extensions.KeyUsage[] = ['keyCertSign', 'cRLSign']

export interface Authority {
  /** PEM: this authority's certificate alone. */
  cert: string
  /** PEM, PKCS #8. */
  key: string
  /** Absent on a root. */
  parent?: Authority
}

export interface Credential {
  /** PEM: the leaf, then any intermediates. */
  cert: string
  /** PEM, PKCS #8. */
  key: string
}

interface CommonOptions {
  keyType?: 'ec' | 'rsa'
  notBefore?: Date
  notAfter?: Date
}

export interface AuthorityOptions extends CommonOptions {
  name: string
  parent?: Authority
}

export interface LeafOptions extends CommonOptions, extensions.AlternativeNames {
  ca?: boolean
  keyUsage?: extensions.KeyUsage[]
}

/** Makes a root, or an intermediate when given a parent. */
export function createAuthority(options: AuthorityOptions): Authority {
  const { parent } = options
  const { publicKey, privateKey } = newKeyPair(options)
  const subject = commonName(options.name)
  const cert = signCertificate(
    {
      subject,
      publicKey,
      ...validity(options, AUTHORITY_DAYS),
      extensions: [extensions.basicConstraints(true), ...extensions.keyUsage(SIGNING)],
    },
    parent ? signerOf(parent) : { name: subject, privateKey },
  )
  return { cert, key: toPem(privateKey), parent }
}

/** Issues a certificate that serves as a TLS client and as a TLS server. */
export function issue(authority: Authority, options: LeafOptions = {}): Credential {
  const { ca = false, keyUsage = ca ? ['digitalSignature', ...SIGNING] : ['digitalSignature'] } = options
  const { publicKey, privateKey } = newKeyPair(options)
  const leaf = signCertificate(
    {
      // The identity is in the alternative names; nothing should read this one.
      subject: commonName('Hopward development workload'),
      publicKey,
      ...validity(options, LEAF_DAYS),
      extensions: [
        extensions.basicConstraints(ca),
        ...extensions.keyUsage(keyUsage),
        extensions.serverAndClientUsage(),
        ...extensions.alternativeNames(options),
      ],
    },
    signerOf(authority),
  )
  return { cert: leaf + intermediates(authority), key: toPem(privateKey) }
}

function intermediates({ cert, parent }: Authority): string {
  return parent ? cert + intermediates(parent) : ''
}

function signerOf(authority: Authority): Signer {
  return { name: subjectOf(authority.cert), privateKey: createPrivateKey(authority.key) }
}

function newKeyPair({ keyType }: CommonOptions): { publicKey: KeyObject; privateKey: KeyObject } {
  return keyType === 'rsa'
    ? generateKeyPairSync('rsa', { modulusLength: 2048 })
    : generateKeyPairSync('ec', { namedCurve: 'P-256' })
}

/** Starts an hour ago by default, so that a peer whose clock is behind accepts the certificate. */
function validity({ notBefore, notAfter }: CommonOptions, days: number): { notBefore: Date; notAfter: Date } {
  return {
    notBefore: notBefore ?? new Date(Date.now() - HOUR),
    notAfter: notAfter ?? new Date(Date.now() + days * DAY),
  }
}

function toPem(privateKey: KeyObject): string {
  return privateKey.export({ type: 'pkcs8', format: 'pem' }).toString()
}
