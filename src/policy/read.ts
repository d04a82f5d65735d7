import { readdir, stat } from 'node:fs/promises'
import { join } from 'node:path'
import { readFiles } from '../core/files/reloading.js'
import type { SourceFile } from '../core/files/yaml-file.js'

/** Hidden names are editors' swap files and a mounted ConfigMap's own folders. */
export const isPolicyFile = (name: string) => /^[^.#~].*\.(?:ya?ml|json)$/i.test(name)

/** One file, or the policy files directly inside a folder. */
export async function readPolicyFiles(path: string): Promise<SourceFile[]> {
  if (!(await stat(path)).isDirectory()) return readFiles([path])
  const names = (await readdir(path)).filter(isPolicyFile).sort()
  if (names.length === 0) throw new Error(`${path} holds no .yaml, .yml or .json file`)
  return readFiles(names.map((name) => join(path, name)))
}

/** Policy files one folder down, which are not read although whoever put them there may think so. */
export async function unreadPolicyFiles(path: string): Promise<string[]> {
  const namesIn = (folder: string) => readdir(folder).catch(() => [])
  const folders = (await namesIn(path)).filter((name) => !name.startsWith('.') && name !== 'examples')
  const found = folders.map(async (name) =>
    (await namesIn(join(path, name))).filter(isPolicyFile).map((file) => join(path, name, file)),
  )
  return (await Promise.all(found)).flat()
}
