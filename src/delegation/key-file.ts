import { generateKeyPairSync, randomBytes, randomUUID } from 'node:crypto'
import { link, mkdir, rm, writeFile } from 'node:fs/promises'
import { dirname } from 'node:path'
import { z } from 'zod'
import type { SourceFile } from '../files/yaml-file.js'

const storedKey = z.strictObject({
  kid: z.string().regex(/^[\w-]+$/),
  /** When it starts to sign and seal. It verifies from the moment it is loaded. */
  activeFrom: z.iso.datetime(),
  signing: z.object({ kty: z.literal('EC'), crv: z.literal('P-256'), x: z.string(), y: z.string(), d: z.string() }),
  secret: z.base64url().length(43),
})
const keyFile = z.strictObject({ version: z.literal(1), keys: z.array(storedKey).min(1) })

export type StoredKey = z.output<typeof storedKey>

export function generateKey(activeFrom: Date): StoredKey {
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' })
  return storedKey.parse({
    kid: randomBytes(6).toString('hex'),
    activeFrom: activeFrom.toISOString(),
    signing: privateKey.export({ format: 'jwk' }),
    secret: randomBytes(32).toString('base64url'),
  })
}

export function parseKeyFile({ name, bytes }: SourceFile): StoredKey[] {
  try {
    return keyFile.parse(JSON.parse(new TextDecoder().decode(bytes))).keys
  } catch {
    // The parser's own message could quote a secret.
    throw new Error(`${name} is not a version 1 key set; make one with \`hopward keys new --out FILE\``)
  }
}

/** Writes a new key set whole or not at all. False when the file already exists. */
export async function createKeyFile(path: string): Promise<boolean> {
  await mkdir(dirname(path), { recursive: true, mode: 0o700 })
  const draft = `${path}.${randomUUID()}`
  const content = `${JSON.stringify({ version: 1, keys: [generateKey(new Date())] }, null, 2)}\n`
  try {
    await writeFile(draft, content, { mode: 0o600, flush: true })
    await link(draft, path)
    return true
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'EEXIST') return false
    throw error
  } finally {
    await rm(draft, { force: true })
  }
}
