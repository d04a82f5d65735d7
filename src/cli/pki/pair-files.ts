// A certificate and its key on disk: STEM.pem and STEM.key.
import { createPrivateKey, X509Certificate } from 'node:crypto'
import { existsSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs'
import { dirname } from 'node:path'
import type { Credential } from './authority.js'

export interface StoredPair extends Credential {
  certificate: X509Certificate
}

/** Gives nothing when neither file exists. Half a pair, or a broken one, is an error: it may be someone's only copy. */
export function readPair(stem: string): StoredPair | undefined {
  const [hasCert, hasKey] = [existsSync(`${stem}.pem`), existsSync(`${stem}.key`)]
  if (!hasCert && !hasKey) return undefined
  if (!hasKey) throw new Error(`${stem}.pem has no ${stem}.key beside it; restore the key or remove the certificate`)
  if (!hasCert) throw new Error(`${stem}.key has no ${stem}.pem beside it; restore the certificate or remove the key`)

  const [cert, certificate] = readAs(`${stem}.pem`, 'certificate', (pem) => new X509Certificate(pem))
  const [key, privateKey] = readAs(`${stem}.key`, 'private key', createPrivateKey)
  if (!certificate.checkPrivateKey(privateKey)) throw new Error(`${stem}.key is not the key of ${stem}.pem`)
  return { cert, key, certificate }
}

export function writePair(stem: string, { cert, key }: Credential): void {
  mkdirSync(dirname(stem), { recursive: true })
  replaceFile(`${stem}.key`, key, 0o600)
  replaceFile(`${stem}.pem`, cert, 0o644)
}

function readAs<T>(file: string, kind: string, parse: (pem: string) => T): [string, T] {
  const pem = readFileSync(file, 'utf8')
  try {
    return [pem, parse(pem)]
  } catch (cause) {
    throw new Error(`${file} is not a PEM ${kind}`, { cause })
  }
}

/** A mode applies only to a new file, and a running gateway must never read half of one. */
function replaceFile(file: string, text: string, mode: number): void {
  const draft = `${file}.new`
  rmSync(draft, { force: true })
  writeFileSync(draft, text, { mode, flag: 'wx' })
  renameSync(draft, file)
}
