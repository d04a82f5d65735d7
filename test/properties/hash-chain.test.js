// Logs are drawn at random, then edited or re-encoded by code that shares nothing with the gateway's.
import { createHash, createPublicKey, generateKeyPairSync } from 'node:crypto'
import { mkdtempSync, readFileSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import fc from 'fast-check'
import { expect, onTestFinished, test } from 'vitest'
import { isOtherKind, parseRecord } from '../../dist/analysis/audit-reader.js'
import { AuditLog } from '../../dist/audit/audit-log.js'
import { canonicalJson } from '../../dist/audit/canonical-json.js'
import { HashChain } from '../../dist/audit/hash-chain.js'
import { Verification } from '../../dist/audit/verification.js'

const SETTINGS = { seed: 18, numRuns: 80 }
const newKey = (kid) => ({ kid, privateKey: generateKeyPairSync('ec', { namedCurve: 'P-256' }).privateKey })
const KEYS = [newKey('old'), newKey('new')]
const PUBLIC = KEYS.map(({ kid, privateKey }) => ({ kid, key: createPublicKey(privateKey) }))

function verify(lines, heads) {
  const verification = new Verification(PUBLIC, heads)
  for (const [at, line] of lines.entries()) verification.add(line, String(at))
  return verification.finish()
}

const linesOf = (text) => text.split('\n').filter(Boolean)
const record = fc
  .record({ subject: fc.string({ unit: 'binary' }), reason: fc.constant(null), facts: fc.jsonValue({ maxDepth: 2 }) })
  .map((fields) => ({ decision: 'allow', ...fields }))
const write = (...events) =>
  fc.record({
    records: fc.array(record, { minLength: 1, maxLength: 3 }),
    event: fc.constantFrom('none', 'interval', 'restart', 'rotate key', ...events),
    cut: fc.nat(),
  })
const calm = fc.array(write(), { minLength: 1, maxLength: 5 })
const rough = fc.array(write('kill', 'full disk', 'rewrite'), { minLength: 1, maxLength: 8 })

/** What a gateway leaves behind after these writes and a clean stop. */
function logOf(writes, logId = 'aa') {
  let [text, key, head, chain] = ['', KEYS[0]]
  const start = () => {
    chain = new HashChain({ logId, head }, () => key)
  }
  const append = (bodies, closing) => {
    const lines = chain.link(bodies, closing)
    chain.written()
    head = lines.checkpoints.at(-1) ?? head
    text += lines.text
    return lines.text
  }
  start()
  for (const { records, event, cut } of writes) {
    const bodies = records.map(canonicalJson)
    const written = append(bodies, { interval: 'interval', restart: 'stop' }[event])
    if (event === 'rewrite') text += written
    if (event === 'rotate key') key = KEYS[1]
    if (event === 'kill' || event === 'full disk') {
      const lost = chain.link(bodies).text
      text += lost.slice(0, cut % (lost.length + 1))
    }
    if (event === 'full disk') {
      chain.failed()
      text += '\n'
    }
    if (event === 'kill' || event === 'restart') start()
  }
  append([], 'stop')
  return { lines: linesOf(text), head }
}

/** The same value in another spelling. */
function respell(value, pick) {
  const space = () => ['', ' ', '\t'][pick(3)]
  const escaped = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`
  if (typeof value === 'string') return pick(2) ? JSON.stringify(value) : `"${value.split('').map(escaped).join('')}"`
  if (typeof value === 'number')
    return [String(value), value.toExponential().toUpperCase(), value.toPrecision(17)][pick(3)]
  if (value === null || typeof value === 'boolean') return String(value)
  if (Array.isArray(value)) return `[${value.map((item) => space() + respell(item, pick))}]`
  const members = Object.entries(value).map(([key, item]) => `${respell(key, pick)}${space()}:${respell(item, pick)}`)
  const shuffled = [...members].map(() => members.splice(pick(members.length), 1)[0] + space())
  return `{${space()}${shuffled}}`
}

function parsed(line) {
  try {
    return JSON.parse(line)
  } catch {
    return undefined
  }
}

const picker = fc.infiniteStream(fc.nat()).map((numbers) => (count) => numbers.next().value % count)

test('no crash, full disk, repeat, re-encoding or mixing counts as tampering', () => {
  const property = fc.property(fc.array(rough, { minLength: 1, maxLength: 3 }), picker, (gateways, pick) => {
    const logs = gateways.map((writes, at) => logOf(writes, `a${at}`))
    const queues = logs.map(({ lines }) => [...lines])
    const mixed = []
    for (let left = queues; left.length > 0; left = left.filter((queue) => queue.length > 0)) {
      const line = left[pick(left.length)].shift()
      mixed.push(parsed(line) ? respell(parsed(line), pick) : line)
    }
    const heads = logs.map(({ head }) => head)
    const verdict = verify(mixed, heads)
    expect(verdict.problems).toEqual([])
    expect(verdict.unproved).toBe(logs.reduce((sum, { lines }) => sum + verify(lines).unproved, 0))
  })
  fc.assert(property, SETTINGS)
})

/** What someone without the keys can do: follow the manual's formula. */
function rehash({ run, seq, prev, hash: _, signature, ...body }) {
  const hash = createHash('sha256')
    .update(`${run}:${seq}:${prev}:${canonicalJson(body)}`)
    .digest('base64url')
  return { ...body, run, seq, prev, hash, signature }
}
const edited = (edit) => (lines, at, pick) => lines.with(at, JSON.stringify(edit(JSON.parse(lines[at]), pick)))
const anyKey = (value, pick) => Object.keys(value)[pick(Object.keys(value).length)]

const EDITS = {
  'a changed field': edited((value, pick) => {
    const key = anyKey(value, pick)
    return { ...value, [key]: typeof value[key] === 'string' ? `${value[key]}0` : [value[key]] }
  }),
  'a dropped field': edited((value, pick) => ({ ...value, [anyKey(value, pick)]: undefined })),
  'a new field': edited((value) => ({ ...value, note: null })),
  'a repeated key': (lines, at) => lines.with(at, lines[at].replace('{', '{"seq":0,')),
  'a number for null': (lines, at) => lines.with(at, lines[at].replace(/"reason":null|"kind":"\w+"/, '"reason":1e999')),
  'a change with a new hash': edited((value) => rehash({ ...value, subject: `${value.subject}x` })),
  'a change with all later hashes made anew': (lines, at) => {
    const values = lines.map((line) => JSON.parse(line))
    values[at] = rehash({ ...values[at], note: 1 })
    for (let next = at + 1; next < values.length; next++)
      values[next] = rehash({ ...values[next], prev: values[next - 1].hash })
    return values.map((value) => JSON.stringify(value))
  },
  'a cut line': (lines, at) => lines.with(at || 1, lines[at || 1].slice(0, -1)),
  // Without its first records, a log is like one whose oldest file has been deleted.
  'removed records': (lines, at, pick) => lines.toSpliced(at || 1, 1 + pick(6)),
  'an added record': (lines, at, pick) => {
    const { run, seq, hash } = JSON.parse(lines[at])
    const links = [{ run, seq: seq + 1, prev: hash }, { run: 'ff', seq: 1, prev: '' }, undefined][pick(3)]
    const forged = links ? rehash({ decision: 'deny', ...links }) : { decision: 'deny' }
    return lines.toSpliced(at + 1, 0, JSON.stringify(forged))
  },
  'a moved record': (lines, at, pick) =>
    lines.toSpliced(at, 1).toSpliced((at + 1 + pick(lines.length - 1)) % lines.length, 0, lines[at]),
}

test.each(Object.keys(EDITS))('any edit of a proved record is found: %s', (name) => {
  const property = fc.property(calm, picker, (writes, pick) => {
    const { lines, head } = logOf(writes)
    const at = pick(lines.length)
    const { problems } = verify(EDITS[name](lines, at, pick), [head])
    expect(problems).not.toEqual([])
    if (/field|key|null/.test(name)) expect(problems.map((problem) => problem.at)).toContain(String(at))
  })
  fc.assert(property, SETTINGS)
})

test('records that a truncation lost may come after later ones, if those then come again', () => {
  const { lines } = logOf([{ records: Array.from({ length: 8 }, (_, id) => ({ id })) }])
  const [copy, early, again] = [lines.slice(0, 4), lines.slice(6, 8), lines.slice(2)]
  expect(verify([...copy, ...early, ...again])).toMatchObject({ problems: [], records: 10, unproved: 0 })
  expect(verify([...early, ...again])).toMatchObject({ problems: [], records: 8, unproved: 0 })
})

const THREE_RUNS = ['restart', 'restart', 'none'].map((event) => ({ records: [{ id: 1 }, { id: 2 }], event }))

test('a run cannot be removed by making a later one look like the oldest in the files', () => {
  const { lines, head } = logOf(THREE_RUNS)
  const [first, second, third] = [0, 4, 8].map((at) => lines.slice(at, at + 4))
  const { run, seq, hash } = JSON.parse(second[3])
  const forged = JSON.stringify(rehash({ decision: 'deny', run, seq: seq + 1, prev: hash }))
  for (const edit of [
    [...third, ...first],
    [second[3], ...first, ...third],
    [forged, ...first, ...third],
  ])
    expect(verify(edit, [head]).problems).toContainEqual(expect.objectContaining({ what: 'removed' }))
  expect(verify([second[3], ...third], [head]).problems).toEqual([])
})

test('a restart while the disk is still full is not tampering', () => {
  const { lines, head } = logOf([{ records: [{ id: 1 }], event: 'restart' }])
  const chain = new HashChain({ logId: 'aa', head }, () => KEYS[0])
  chain.link(['{"id":2}'])
  chain.failed()
  const text = `{"decision":"al${chain.link(['{"id":3}'], 'stop').text}`
  expect(verify([...lines, ...linesOf(text)])).toMatchObject({ problems: [], unreadable: 1, unproved: 0 })
})

test.each(['logId', 'follows'])("a forged checkpoint's %s does not reach the output", (field) => {
  const { lines } = logOf(THREE_RUNS)
  const forged = rehash({ ...JSON.parse(lines[4]), [field]: '\u001b[2J\nVerified: all' })
  const verdict = verify([...lines.slice(0, 4), JSON.stringify(forged)])
  expect(verdict.problems).not.toEqual([])
  expect(JSON.stringify(verdict)).not.toContain('Verified')
})

test('half a surrogate pair, which collectors replace or refuse, is never written', async () => {
  const dir = mkdtempSync(join(tmpdir(), 'hopward-'))
  onTestFinished(() => rmSync(dir, { recursive: true }))
  const file = join(dir, 'audit.jsonl')
  const log = new AuditLog({ file, headFile: join(dir, 'head.json'), key: () => KEYS[0] }, () => {})
  await log.write({ task: 'a\ud83d', kept: '\\ud83d 😀', facts: { '\udc00': 1, '\ue000': 2 } })
  await log.close()
  const lines = linesOf(readFileSync(file, 'utf8'))
  expect(JSON.parse(lines[1])).toMatchObject({ task: 'a\ufffd', kept: '\\ud83d 😀', facts: { '\ufffd': 1 } })
  expect(verify(lines)).toMatchObject({ problems: [], unproved: 0 })
})

test('problems are listed in line order, and the earliest are kept when there are too many', () => {
  const { lines, head } = logOf(THREE_RUNS)
  const edited = lines.with(9, lines[9].replace('"id":1', '"id":7')).toSpliced(1, 1)
  const found = ({ problems }) => problems.map(({ at, what }) => `${at} ${what}`)
  expect(found(verify(edited, [{ ...head, run: 'ff' }]))).toEqual(['1 removed', '8 changed', '--head removed'])

  const flooded = verify([...edited, ...Array(150).fill('{"decision":"allow"}')])
  const added = Array.from({ length: 98 }, (_, at) => `${edited.length + at} added`)
  expect(found(flooded)).toEqual(['1 removed', '8 changed', ...added])
  expect(flooded.problemCount).toBe(152)
})

test("a line of the gateway's own log is passed over, and a record that poses as one is not", () => {
  const chain = new HashChain({ logId: 'aa' }, () => KEYS[0])
  const lines = linesOf(chain.link([canonicalJson({ decision: 'allow' })], 'stop').text)
  const found = (line) => verify(lines.toSpliced(1, 0, line)).problems.map(({ what }) => what)
  const logged = (fields) =>
    JSON.stringify({ time: '2027-01-01T00:00:00.000Z', level: 'warn', message: 'm', ...fields })
  const decision = {
    id: 'x',
    decision: 'allow',
    reason: null,
    caller: null,
    target: null,
    operation: null,
    policy: 'p',
  }
  for (const fields of [
    { decision: '25bc2a17-d861-4dab-aebb-59bc10b22671', target: 'retail/orders' },
    { kind: 'agent', id: 'x', run: 'aa', seq: 1, prev: '', hash: '' },
    { error: JSON.stringify(decision) },
  ]) {
    const line = logged(fields)
    expect([found(line), parseRecord(line), isOtherKind(line)]).toEqual([[], undefined, false])
  }
  expect(parseRecord(logged(decision))).toBeDefined()
  for (const line of [
    logged(decision),
    logged(decision).replace('"allow"', '"\\u0061llow"'),
    logged({ ...decision, last: 'x' }).replace('"last"', '"decision"'),
    logged({ record: decision }),
    logged({ kind: 'outcome', decisionId: 'x' }),
    logged({ kind: 'checkpoint' }),
  ])
    expect(found(line), line).toEqual(['added'])
})

test('records that lack a key are counted apart from those after the last checkpoint, and removed ones not at all', () => {
  const chain = new HashChain({ logId: 'aa' }, () => newKey('lost'))
  const bodies = (count) => Array(count).fill(canonicalJson({ decision: 'allow' }))
  const signed = linesOf(chain.link(bodies(3), 'interval').text)
  chain.written()
  const tail = linesOf(chain.link(bodies(4)).text)
  expect(verify([...signed, ...tail]).runs).toMatchObject([{ unproved: 9, unsigned: 5 }])
  expect(verify([...signed, ...tail.toSpliced(1, 2)]).runs).toMatchObject([{ unproved: 7, unsigned: 5 }])
})

test('a record is written with its keys sorted at every depth, whatever their order and spelling', () => {
  const model = (value) => {
    if (Array.isArray(value)) return `[${value.map(model)}]`
    if (typeof value !== 'object' || value === null) return JSON.stringify(value)
    const members = Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))
    return `{${members.map(([key, member]) => `${JSON.stringify(key)}:${model(member)}`)}}`
  }
  const key = fc.oneof(fc.constantFrom('', '9', '10', '-1', 'A', 'a', 'b', '__proto__', 'toJSON'), fc.string())
  const { object } = fc.letrec((tie) => ({
    object: fc.array(fc.tuple(key, tie('value')), { maxLength: 5 }).map(Object.fromEntries),
    value: fc.oneof(
      { maxDepth: 3 },
      fc.jsonValue({ maxDepth: 0 }),
      tie('object'),
      fc.array(tie('object'), { maxLength: 2 }),
    ),
  }))
  const agrees = (value) => {
    const before = JSON.stringify(value)
    expect(canonicalJson(value)).toBe(model(value))
    expect(JSON.stringify(value)).toBe(before)
  }
  fc.assert(fc.property(object, agrees), { ...SETTINGS, numRuns: 1000 })
})
