import { expect, test } from 'vitest'
import { withAdditions, withoutKey } from '../../dist/core/files/yaml-edit.js'
import { YamlFile } from '../../dist/core/files/yaml-file.js'

const additions = new Map([['top', new Map([['a', new Map([['list', ['new']]])]])]])

test.each([
  ['top:\n  a:\n    list:\n    - old\n    gone: true', 'top:\n  a:\n    list:\n    - old\n    - new\n'],
  ['top:\n  a:\n    list: old # one\n    gone:\n      true\n', 'top:\n  a:\n    list: [old, new] # one\n'],
  ['top:\n  a: {gone: true, # why\n    list}\n', 'top:\n  a: { # why\n    list: [new]}\n'],
  ['top: { a: { gone: true } }\n', 'top: { a: { list: [new] } }\n'],
  ['top: { a: { x: } }\n', 'top: { a: { x: , list: [new] } }\n'],
  ['top: { a: { list: [old,], gone: true } }', 'top: { a: { list: [old, new,] } }'],
  [
    'top:\n  a:\n    list: [\n      old # one\n    ]\n',
    'top:\n  a:\n    list: [\n      old, # one\n      new\n    ]\n',
  ],
  ['top:\n  a:\n    x: |\n      text\n\n# end\n', 'top:\n  a:\n    x: |\n      text\n    list: [new]\n\n# end\n'],
  ['top:\n  a: &none\n  b: *none\n', 'top:\n  a: { list: [new] }\n  b: null\n'],
  [
    'top:\n  a: ~\n  b: &b\n    gone: true\n  c: { <<: [*b] }\n',
    'top:\n  a: { list: [new] }\n  b: &b\n    {}\n  c: { <<: [*b] }\n',
  ],
])('an edit of %j keeps its layout', (before, after) => {
  const file = withAdditions(withoutKey({ name: 'a.yaml', bytes: Buffer.from(before) }, ['top'], 'gone'), additions)
  expect(file.bytes.toString()).toBe(after)
  expect(new YamlFile(file).data.top.a.list).toContain('new')
})
