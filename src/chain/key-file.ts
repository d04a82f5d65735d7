import { generateKeyPairSync, randomBytes, randomUUID } from 'node:crypto'
import { chmod, chown, link, mkdir, readFile, realpath, rename, rm, stat, writeFile } from 'node:fs/promises'
import { dirname } from 'node:path'
import { z } from 'zod'
import type { SourceFile } from '../core/files/yaml-file.js'

const storedKey = z.strictObject({
  kid: z.string().regex(/^[\w-]+$/),
  /** When it starts to sign and seal. It verifies from the moment it is loaded. */
  activeFrom: z.iso.datetime(),
  signing: z.object({ kty: z.literal('EC'), crv: z.literal('P-256'), x: z.string(), y: z.string(), d: z.string() }),
  secret: z.base64url().length(43),
})
const keyFile = z.strictObject({ version: z.literal(1), keys: z.array(storedKey).min(1) })

export type StoredKey = z.output<typeof storedKey>

function generateKey(activeFrom: Date): StoredKey {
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

/** Writes a new key set. False when the file already exists. */
export async function createKeyFile(path: string): Promise<boolean> {
  await mkdir(dirname(path), { recursive: true, mode: 0o700 })
  try {
    await writeWhole(path, [generateKey(new Date())], link)
    return true
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'EEXIST') return false
    throw error
  }
}

/**
 * Adds a key that starts to sign `after` a delay, by when every gateway must have loaded it. A key that has
 * been out of use for longer than `keep` is dropped.
 */
export async function rotateKeyFile(
  name: string,
  after: number,
  keep: number,
): Promise<{ added: StoredKey; dropped: StoredKey[] }> {
  const path = await realpath(name)
  const now = Date.now()
  const added = generateKey(new Date(now + after))
  const all = [...parseKeyFile({ name, bytes: await readFile(path) }), added]
  const startOf = (key: StoredKey) => Date.parse(key.activeFrom)
  const isOutworn = (key: StoredKey) => all.some((next) => startOf(next) > startOf(key) && startOf(next) <= now - keep)
  // A key from an earlier rotation that is still waiting would otherwise take over from the new one.
  const dropped = all.filter((key) => isOutworn(key) || startOf(key) > startOf(added))
  const { mode, uid, gid } = await stat(path)
  await writeWhole(
    path,
    all.filter((key) => !dropped.includes(key)),
    async (draft) => {
      await chown(draft, uid, gid)
      await chmod(draft, mode)
      await rename(draft, path)
    },
  )
  return { added, dropped }
}

/** A gateway never sees half a key set. */
async function writeWhole(
  path: string,
  keys: readonly StoredKey[],
  install: (draft: string, path: string) => Promise<void>,
) {
  const draft = `${path}.${randomUUID()}`
  try {
    await writeFile(draft, `${JSON.stringify({ version: 1, keys }, null, 2)}\n`, { mode: 0o600, flush: true })
    await install(draft, path)
  } finally {
    await rm(draft, { force: true })
  }
}
