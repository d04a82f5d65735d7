// Stands in for `node:crypto` in the gateway's modules that run in the browser.
import { sha256 } from '@noble/hashes/sha2.js'
import { bytesToHex, randomBytes, utf8ToBytes } from '@noble/hashes/utils.js'

export { randomBytes }

export const hash = (_algorithm: 'sha256', text: string, _encoding: 'base64url') =>
  btoa(String.fromCharCode(...sha256(utf8ToBytes(text))))
    .replaceAll('+', '-')
    .replaceAll('/', '_')
    .replaceAll('=', '')

/** Used only as an unguessable mark. The browser's own is missing on plain HTTP. */
export const randomUUID = () => bytesToHex(randomBytes(16))
