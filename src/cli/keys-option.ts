import { readFile, stat } from 'node:fs/promises'
import { Option } from 'commander'
import type { TextKeys } from '../analysis/recorded-texts.js'
import { parseKeyFile } from '../chain/key-file.js'
import { KeySet } from '../chain/key-set.js'
import { quote } from '../core/text.js'

export const keysOption = () =>
  new Option(
    '--keys <file>',
    "the gateway's key set, to test recorded texts against the policy's lists; may repeat",
  ).argParser((path: string, earlier: string[] = []) => [...earlier, path])

const MAX_NAMED_KEYS = 10

/** The keys of the `--keys` files. It notes each key that a record named and they lack. */
export class GivenKeys implements TextKeys {
  readonly #missing = new Set<string>()

  constructor(private readonly keys: KeySet | undefined) {}

  named(kid: string): ReturnType<TextKeys['named']> {
    const key = this.keys?.named(kid)
    if (!key && this.#missing.size < MAX_NAMED_KEYS) this.#missing.add(kid)
    return key
  }

  /** What to do about the texts that could not be tested. */
  get advice(): string {
    if (!this.keys) return 'Give the key set that the gateway had at the time with --keys FILE.'
    const missing = [...this.#missing].map(quote).join(' or ')
    if (!missing) return 'The --keys files do not settle it.'
    return `No --keys file has key ${missing}, which the log names. Add the key set that the gateway had at the time, such as a copy from before a rotation.`
  }
}

export const loadKeySet = async (paths: readonly string[]) =>
  new KeySet((await Promise.all(paths.map(readKeys))).flat())

export const loadKeys = async (paths: readonly string[] = []) =>
  new GivenKeys(paths.length > 0 ? await loadKeySet(paths) : undefined)

async function readKeys(name: string) {
  if ((await stat(name)).isDirectory()) throw new Error(`${name} is a folder. --keys needs the key set's own file`)
  const bytes = await readFile(name)
  try {
    return parseKeyFile({ name, bytes })
  } catch {
    // A gateway is told to make a new set, which would be of no use here.
    throw new Error(
      `${name} is not a gateway's key set. --keys needs the private file that the gateway ran with, and not its public JWKS`,
    )
  }
}
