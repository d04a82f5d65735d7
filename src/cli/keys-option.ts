import { readFile } from 'node:fs/promises'
import { Option } from 'commander'
import { parseKeyFile } from '../chain/key-file.js'
import { KeySet } from '../chain/key-set.js'

export const keysOption = () =>
  new Option(
    '--keys <file>',
    "the gateway's key set, to test recorded texts against the policy's lists; may repeat",
  ).argParser((path: string, earlier: string[] = []) => [...earlier, path])

export const KEYS_ADVICE = 'Give the key set that the gateway had at the time with --keys FILE.'

export async function loadKeys(paths: readonly string[] = []): Promise<KeySet> {
  const files = await Promise.all(paths.map(async (name) => ({ name, bytes: await readFile(name) })))
  return new KeySet(files.flatMap(parseKeyFile))
}
