import { readFile } from 'node:fs/promises'
import { dirname, resolve } from 'node:path'
import type { Path } from '../core/files/schema-issues.js'
import { type SourceFile, YamlFile } from '../core/files/yaml-file.js'
import { isObject } from '../core/json.js'
import { ProblemsError } from '../core/problem.js'
import { crossCheck } from './cross-checks.js'
import { type Config, configSchema } from './schema.js'

export const loadConfig = async (name: string) => parseConfig({ name, bytes: await readFile(name) })

export function parseConfig(source: SourceFile): Config {
  const { name } = source
  const file = new YamlFile(source)
  const expanded = expand(file.data ?? {}, [], file)
  const config = file.problems.length === 0 ? file.read(configSchema(dirname(resolve(name))), expanded) : undefined
  if (config) crossCheck(config, file)
  if (!config || file.problems.length > 0) throw new ProblemsError(file.problems)
  return config
}

/** Reads the environment after parsing, so that a variable's text can never become structure. */
function expand(value: unknown, path: Path, file: YamlFile): unknown {
  if (Array.isArray(value)) return value.map((item, at) => expand(item, [...path, at], file))
  if (isObject(value)) {
    return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, expand(item, [...path, key], file)]))
  }
  if (typeof value !== 'string') return value
  return value.replace(/\$\{([^}]*)\}/g, (_, name: string) => {
    if (!process.env[name]) file.report(path, `the environment variable ${name} is empty or not set`)
    return process.env[name] ?? ''
  })
}
