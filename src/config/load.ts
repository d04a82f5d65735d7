import { readFileSync } from 'node:fs'
import { readFile } from 'node:fs/promises'
import { dirname, resolve } from 'node:path'
import type { Path } from '../core/files/schema-issues.js'
import { type SourceFile, YamlFile } from '../core/files/yaml-file.js'
import { isObject } from '../core/json.js'
import { ProblemsError } from '../core/problem.js'
import { errorMessage } from '../core/text.js'
import { crossCheck } from './cross-checks.js'
import { type Config, configSchema } from './schema.js'

export const loadConfig = async (name: string) => parseConfig({ name, bytes: await readFile(name) })

export function parseConfig(source: SourceFile): Config {
  const { name } = source
  const file = new YamlFile(source)
  const folder = dirname(resolve(name))
  const expanded = expand(file.data ?? {}, [], file, folder)
  const config = file.problems.length === 0 ? file.read(configSchema(folder), expanded) : undefined
  if (config) crossCheck(config, file)
  if (!config || file.problems.length > 0) throw new ProblemsError(file.problems)
  return config
}

/** Reads the environment and files after parsing, so that their text can never become structure. */
function expand(value: unknown, path: Path, file: YamlFile, folder: string): unknown {
  if (Array.isArray(value)) return value.map((item, at) => expand(item, [...path, at], file, folder))
  if (isObject(value)) {
    return Object.fromEntries(
      Object.entries(value).map(([key, item]) => [key, expand(item, [...path, key], file, folder)]),
    )
  }
  if (typeof value !== 'string') return value
  return value.replace(/\$\{([^}]*)\}/g, (_, name: string) => {
    try {
      return name.startsWith('file:') ? fileText(resolve(folder, name.slice('file:'.length))) : variable(name)
    } catch (error) {
      file.report(path, errorMessage(error))
      return ''
    }
  })
}

function variable(name: string): string {
  const text = process.env[name]
  if (!text) throw new Error(`the environment variable ${name} is empty or not set`)
  return text
}

function fileText(path: string): string {
  const text = readFileSync(path, 'utf8').trim()
  if (!text) throw new Error(`${path} is empty`)
  return text
}
