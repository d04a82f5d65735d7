import { readFileSync } from 'node:fs'
import { expect, test } from 'vitest'

const docs = new URL('../../docs/', import.meta.url)
const page = readFileSync(new URL('threat-model.md', docs), 'utf8')
const citations = [...page.matchAll(/\[([^\]]+)\]\((\.\.\/test\/[^)]+\.test\.js)\)/g)]

// The title in `test(…)` or `describe(…)`, or after the table of an `.each(…)`.
const TITLE = /(?:\btest|\bdescribe|\.concurrent|\))\(\s*(['"])(.+?)\1,/g
const titlesIn = (file) =>
  [...readFileSync(new URL(file, docs), 'utf8').matchAll(TITLE)].map((match) => match[2].replace(/%[sio]/g, '…'))

test('every test that the threat model cites exists', () => {
  expect(citations.length).toBeGreaterThan(0)
  const missing = citations.filter(([, title, file]) => !titlesIn(file).includes(title))
  expect(missing.map(([link]) => link)).toEqual([])
})

test('every row of the threat model cites a test', () => {
  const rows = page.replace(/^\|.*\n\|---.*$/gm, '').match(/^\|.*/gm)
  expect(rows.filter((row) => !citations.some(([link]) => row.includes(link)))).toEqual([])
})
