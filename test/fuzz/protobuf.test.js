// The gateway's protobuf reader and writer against the official SDK's.
import { isUtf8 } from 'node:buffer'
import * as a2a from '@a2a-js/sdk'
import { A2AService } from '@a2a-js/sdk/server/grpc'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { View } from '../../dist/core/json/view.js'
import { openStruct, readProtobuf } from '../../dist/core/protobuf/read.js'
import { RawMessage } from '../../dist/core/protobuf/schema.js'
import { encodeProtobuf } from '../../dist/core/protobuf/write.js'
import { Refusal } from '../../dist/core/refusal.js'
import { METHODS } from '../../dist/protocols/a2a/bindings/grpc-messages.js'
import { STATES } from '../../dist/protocols/a2a/bindings/states.js'
import { field, join, numberValue, structValue } from '../support/protobuf.js'
import { byteEdits, editBytes, fuzz } from './fuzz.js'

const some = (fields) => fc.record(fields, { requiredKeys: [] })
const few = (item) => fc.array(item, { maxLength: 3 })
const text = fc.constantFrom('', 'a', 'task-1', '倉庫 🏭', 'x'.repeat(200))
const count = fc.integer()
const key = fc.constantFrom('amount', 'Amount', 'skillId', 'hopward', 'decisionId', 'other', '')
const { value, struct } = fc.letrec((tie) => ({
  value: fc.oneof({ maxDepth: 2 }, text, count, fc.boolean(), fc.constant(null), tie('struct'), few(tie('value'))),
  struct: fc.dictionary(key, tie('value'), { maxKeys: 3, noNullPrototype: true }),
}))
const time = fc.date({ min: new Date('0001-01-01'), max: new Date('9999-01-01'), noInvalidDate: true })
const timestamp = time.map((date) => date.toISOString())
const state = fc.constantFrom(...STATES)
const ids = { taskId: text, contextId: text }
const parts = few(some({ data: value, metadata: struct, text, url: text, raw: fc.constant('AP8='), filename: text }))
const message = some({ ...ids, messageId: text, parts, metadata: struct, referenceTaskIds: few(text) })
const status = some({ state, message, timestamp })
const artifact = some({ artifactId: text, name: text, parts, metadata: struct, extensions: few(text) })
const task = some({ id: text, contextId: text, status, artifacts: few(artifact), history: few(message) })
const names = { tenant: text, id: text, taskId: text }
const config = some({ ...names, url: text, token: text, authentication: some({ scheme: text, credentials: text }) })
const paging = { pageSize: count, pageToken: text, historyLength: count }
const request = some({ ...names, ...paging, metadata: struct })
const configuration = some({
  taskPushNotificationConfig: config,
  historyLength: count,
  returnImmediately: fc.boolean(),
})
const filters = { contextId: text, status: state, statusTimestampAfter: timestamp, includeArtifacts: fc.boolean() }
const event = fc.oneof(
  some({ task }),
  some({ message }),
  some({ statusUpdate: some({ ...ids, status, metadata: struct }) }),
  some({ artifactUpdate: some({ ...ids, artifact, append: fc.boolean(), metadata: struct }) }),
)

const CASES = [
  ['SendMessage', 'request', 'SendMessageRequest', some({ tenant: text, message, configuration, metadata: struct })],
  ['SendMessage', 'reply', 'SendMessageResponse', event],
  ['SubscribeToTask', 'reply', 'StreamResponse', event],
  ['GetTask', 'reply', 'Task', task],
  ['ListTasks', 'request', 'ListTasksRequest', some({ tenant: text, ...paging, ...filters })],
  ['ListTasks', 'reply', 'ListTasksResponse', some({ tasks: few(task), nextPageToken: text, totalSize: count })],
  ['CreateTaskPushNotificationConfig', 'request', 'TaskPushNotificationConfig', config],
  [
    'ListTaskPushNotificationConfigs',
    'reply',
    'ListTaskPushNotificationConfigsResponse',
    some({ configs: few(config) }),
  ],
  ...['GetTask', 'CancelTask', 'SubscribeToTask', 'ListTaskPushNotificationConfigs']
    .concat('GetTaskPushNotificationConfig', 'DeleteTaskPushNotificationConfig')
    .map((operation) => [operation, 'request', `${operation}Request`, request]),
]
const types = { ...a2a }

/** Whatever the gateway has read, the SDK reads too. ProtoJSON leaves defaults out. */
async function expectAgrees(read, official, name) {
  if (read instanceof RawMessage) {
    const data = name === 'data' && (await openStruct(read, new View({}, ['amount'])))
    if (!data) return
    await expectAgrees(data, official)
    if (official?.amount !== undefined) expect(Object.keys(data)).toContain('amount')
  } else if (/timestamp/i.test(name)) expect(Math.abs(Date.parse(read) - Date.parse(official))).toBeLessThan(2)
  else if (typeof read === 'object' && read !== null) {
    for (const inner of Object.keys(read)) await expectAgrees(read[inner], official?.[inner], inner)
    for (const inner of ['taskId', 'contextId', 'referenceTaskIds', 'message', 'task', 'taskPushNotificationConfig']) {
      if (official?.[inner]) expect(read).toHaveProperty(inner)
    }
  } else if (/^(state|status)$/.test(name)) expect(STATES[read] ?? 'UNRECOGNIZED').toBe(official ?? STATES[0])
  else expect(read || undefined).toBe(official || undefined)
}

test.each(CASES)('the %s %s is read and passed on as the SDK reads it', (operation, side, name, json) => {
  const method = A2AService[operation[0].toLowerCase() + operation.slice(1)]
  const prefix = side === 'reply' ? 'response' : side
  const encode = (each) => method[`${prefix}Serialize`](types[name].fromJSON(each))
  const decode = (bytes) => types[name].toJSON(method[`${prefix}Deserialize`](bytes))
  const type = METHODS[operation][side]

  async function check([first, second, changes]) {
    const joined = Buffer.concat([first, second].filter(Boolean).map(encode))
    const bytes = editBytes(joined, changes ?? [])
    const read = await readProtobuf(bytes, type)
    if (!second && !changes) expect(read).not.toBeInstanceOf(Refusal)
    if (read instanceof Refusal) return false
    const official = decode(bytes)
    await expectAgrees(read, official)
    expect(decode(Buffer.concat(await encodeProtobuf(read, type)))).toEqual(official)
    return true
  }
  return fuzz(fc.tuple(json, fc.option(json, { freq: 2 }), fc.option(byteEdits)), check, { share: 0.3 })
})

test('a text is accepted just when it is UTF-8', () => {
  const byte = fc.constantFrom(0x41, 0x80, 0x8f, 0x90, 0x9f, 0xa0, 0xbf, 0xc1, 0xc2, 0xe0, 0xed, 0xef, 0xf0, 0xf4, 0xf5)
  return fuzz(fc.array(byte, { maxLength: 4 }), async (bytes) => {
    const read = await readProtobuf(field(5, bytes), METHODS.CreateTaskPushNotificationConfig.request)
    expect(read instanceof Refusal).toBe(!isUtf8(Buffer.from(bytes)))
    return !(read instanceof Refusal)
  })
})

test('an entry with a number is judged alike whether or not its length takes one byte', () =>
  fuzz(fc.tuple(fc.constantFrom('', '7', 'größe', 'k'.repeat(114)), byteEdits, fc.boolean()), async (input) => {
    const [key, changes, isSound] = input
    const sound = join(field(1, key), field(2, numberValue(1)))
    const content = isSound ? sound : editBytes(sound, changes)
    if (content.length > 127) return false
    const refusals = []
    for (const length of [[content.length], [content.length | 128, 0]]) {
      const data = field(4, structValue([10, ...length], content, field(1, sound)))
      const read = await readProtobuf(field(2, field(5, data)), METHODS.SendMessage.request)
      refusals.push(read instanceof Refusal && read.message)
    }
    expect(refusals[0]).toBe(refusals[1])
    return !refusals[0]
  }))
