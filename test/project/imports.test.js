import { readdirSync, readFileSync } from 'node:fs'
import { dirname, join, relative, sep } from 'node:path'
import { fileURLToPath } from 'node:url'
import { expect, test } from 'vitest'

const SRC = fileURLToPath(new URL('../../src', import.meta.url))
const architecture = readFileSync(new URL('../../docs/architecture.md', import.meta.url), 'utf8')

// The table in the manual is the rule, so the two cannot drift apart.
const layerOf = new Map(
  [...architecture.matchAll(/^\| (\d+) \| (.*?) \|/gm)].flatMap(([, layer, cell]) =>
    [...cell.matchAll(/`([\w.]+)\/?`/g)].map(([, folder]) => [folder, Number(layer)]),
  ),
)

const topOf = (path) => path.split(sep)[0]
const imports = readdirSync(SRC, { recursive: true })
  .filter((file) => /\.tsx?$/.test(file))
  .flatMap((file) =>
    [...readFileSync(join(SRC, file), 'utf8').matchAll(/(?:from|import\(?) ?'([^'\s]+)'/g)].map(([, name]) => ({
      file,
      name,
      path: name.startsWith('.') ? join(dirname(file), name) : undefined,
      to: name.startsWith('.') ? topOf(relative(SRC, join(SRC, dirname(file), name))) : undefined,
    })),
  )

test('the manual gives every folder a layer', () => {
  expect([...layerOf.keys()].sort()).toEqual(readdirSync(SRC).sort())
})

test('a folder imports only from lower layers', () => {
  const across = imports.filter(({ file, to }) => to && to !== topOf(file))
  expect(across.length).toBeGreaterThan(100)
  expect(across.filter(({ file, to }) => !(layerOf.get(to) < layerOf.get(topOf(file))))).toEqual([])
})

test('no imports go round in a circle, among files or among the folders that hold them', () => {
  const graph = new Map()
  for (const { file, path } of imports.filter((one) => one.path)) {
    const [from, to] = [file, path].map((name) => name.replace(/\.\w+$/, '').split(sep))
    // Between the two entries of the folder in which the paths part.
    const depth = from.findIndex((part, at) => part !== to[at]) + 1
    const [importer, imported] = [from, to].map((parts) => parts.slice(0, depth).join('/'))
    graph.set(importer, [...(graph.get(importer) ?? []), imported])
  }
  expect(graph.size).toBeGreaterThan(100)
  for (let size; size !== graph.size; ) {
    size = graph.size
    for (const [name, needs] of graph) if (!needs.some((need) => graph.has(need))) graph.delete(name)
  }
  expect([...graph.keys()]).toEqual([])
})

test('`hopward/agent` needs nothing but jose and Node', () => {
  const foreign = ({ name, to }) => (to ? to !== 'agent' : name !== 'jose' && !name.startsWith('node:'))
  expect(imports.filter((one) => topOf(one.file) === 'agent' && foreign(one))).toEqual([])
})

test('the policy code does no I/O, apart from reading its files', () => {
  const doesIo = ({ name }) => /^node:(?:fs|net|http|tls|child_process)|^undici|^hono/.test(name)
  const readsFiles = join('policy', 'read.ts')
  expect(imports.filter((one) => topOf(one.file) === 'policy' && one.file !== readsFiles && doesIo(one))).toEqual([])
})
