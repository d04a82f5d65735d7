const repeat = (size, open, close, item) => {
  const items = []
  for (let length = 0, at = 0; length < size; at++) length += Buffer.byteLength(items[items.push(item(at)) - 1]) + 1
  return `${open}${items}${close}`
}
const list = (item) => (size) => repeat(size, '{"a":[', ']}', item)
const object = (member) => (size) => repeat(size, '{', '}', member)
const text = (unit) => (size) => `{"a":"${unit.repeat(size / Buffer.byteLength(unit))}"}`

/** JSON objects of about a given size, each hard on a reader in its own way. */
export const SHAPES = {
  'a data frame': (size) => `{"a":${object((at) => `"${at}":${at % 97}.0`)(size)}}`,
  'a million names': object((at) => `"s${at.toString(36)}":0`),
  rows: list((at) => `{"id":${at},"name":"row ${at}","price":${at % 100}.50,"ok":true}`),
  'escaped keys': list((at) => `{"\\u0438\\u043c\\u044f":${at}}`),
  zeros: list(() => '0'),
  'empty objects': list(() => '{}'),
  'deep lists': list(() => `${'['.repeat(100)}${']'.repeat(100)}`),
  'short texts': list(() => '"ab"'),
  base64: text('QUJD'),
  'Japanese text': text('日本語'),
  escapes: text('a\\n\\u00e9\\"'),
  spaces: (size) => `{"a":${' \n'.repeat(size / 2)}0}`,
}

const TURN = `{"taskId":"","parts":[{"text":"${'x'.repeat(30)}"}]},`

/** A task's history, which is made of values that the gateway has to read. */
export const historyOf = (size) => `[${TURN.repeat(size / TURN.length)}{}]`
