import fc from 'fast-check'

const SPELLINGS = [
  (key) => key.replace(/[A-Z]/g, (capital) => `_${capital.toLowerCase()}`),
  (key) => key.toUpperCase(),
  (key) => key.replace('s', 'ſ').replace('k', '\u212a'),
  (key) => `${key}\0`,
  (key) => ` ${key}`,
]

/** A JSON object as a list of entries, so that a key can come twice. */
class Entries extends Array {}

function toTree(value) {
  if (Array.isArray(value)) return value.map(toTree)
  if (typeof value !== 'object' || value === null) return value
  return Entries.from(Object.entries(value), ([key, inner]) => [key, toTree(inner)])
}

function objectsIn(node) {
  if (node instanceof Entries) return [node, ...[...node].flatMap(([, inner]) => objectsIn(inner))]
  return Array.isArray(node) ? node.flatMap(objectsIn) : []
}

function write(node, escaping) {
  const key = (text) => JSON.stringify(text).replace('a', escaping ? '\\u0061' : 'a')
  if (node instanceof Entries) return `{${node.map(([name, inner]) => `${key(name)}:${write(inner, escaping)}`)}}`
  return Array.isArray(node) ? `[${node.map((item) => write(item, escaping))}]` : JSON.stringify(node)
}

const CHANGES = {
  append: (object, { key, spell, value }) => object.push([spell(key), value]),
  prepend: (object, { key, spell, value }) => object.unshift([spell(key), value]),
  twin: (object, { entry, spell, like }) => object.push([spell(entry[0]), like]),
  replace: (_, { entry, like }) => entry.splice(1, 1, like),
  retype: (_, { entry, value }) => entry.splice(1, 1, value),
  respell: (_, { entry, spell }) => entry.splice(0, 1, spell(entry[0])),
  wrap: (_, { entry }) => entry.splice(1, 1, [entry[1]]),
  extend: (_, { entry, like }) => Array.isArray(like) && entry.splice(1, 1, [entry[1], like].flat()),
  remove: (object, { entry }) => object.splice(object.indexOf(entry), 1),
}

/**
 * Functions that give a JSON value as mutated text. `vocabulary` has telling values for each key. `neighbours` has,
 * for a key, others that would mean something beside it; most changes are aimed there.
 */
export function mutations(vocabulary, neighbours = {}) {
  const index = fc.nat(9999)
  const change = fc.noBias(
    fc.record({
      kind: fc.constantFrom(...Object.keys(CHANGES), 'append', 'append', 'replace', 'replace'),
      key: fc.constantFrom(...Object.keys(vocabulary)),
      // Snake case comes most often, since protobuf's JSON parsers accept it.
      spelling: fc.oneof(fc.constant(0), fc.nat(SPELLINGS.length - 1), fc.constant(SPELLINGS.length)),
      aimed: fc.nat(2),
      where: index,
      which: index,
      choice: index,
    }),
  )
  return fc.record({ changes: fc.array(change, { minLength: 1, maxLength: 3 }), escaping: fc.boolean() }).map((plan) =>
    Object.assign((json) => mutate(json, plan, vocabulary, neighbours), {
      [fc.toStringMethod]: () => JSON.stringify(plan),
    }),
  )
}

function mutate(json, { changes, escaping }, vocabulary, neighbours) {
  const pick = (list, at) => list[at % list.length]
  const tree = toTree(json)
  for (const { kind, key: anyKey, aimed, spelling, where, which, choice } of changes) {
    const objects = objectsIn(tree)
    const beside = (object) =>
      [...object].flatMap(([name]) => (Object.hasOwn(neighbours, name) ? neighbours[name] : []))
    const places = aimed ? objects.flatMap((object) => beside(object).map((key) => [object, key])) : []
    const [object, key] = pick(places, where) ?? [pick(objects, where), anyKey]
    const entry = pick(object, which) ?? [key, null]
    const valueFor = (name) => toTree(pick(Object.hasOwn(vocabulary, name) ? vocabulary[name] : [null, '', 7], choice))
    const spell = SPELLINGS[spelling] ?? String
    CHANGES[kind](object, { entry, key, spell, value: valueFor(key), like: valueFor(entry[0]) })
  }
  return write(tree, escaping)
}
