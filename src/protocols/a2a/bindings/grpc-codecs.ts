import { randomBytes } from 'node:crypto'
import * as a2a from '@a2a-js/sdk'
import { A2AService } from '@a2a-js/sdk/server/grpc'
import { BinaryReader, type WireType } from '@bufbuild/protobuf/wire'
import { readReplyJson } from '../../../core/json/read.js'
import type { View } from '../../../core/json/view.js'
import { writeJson } from '../../../core/json/write.js'
import { type JsonObject, objectOr } from '../../../core/json.js'
import { malformed, Refusal } from '../../../core/refusal.js'
import type { Operation } from './operations.js'
import { REPLY_VIEW, requestView } from './views.js'

export const SERVICE_PATH = '/lf.a2a.v1.A2AService/'

/** Between protobuf and the ProtoJSON that the rest of the gateway reads. */
export interface Codec {
  /** Throws on bytes that are not this message. */
  decode(bytes: Buffer): Promise<JsonObject | Refusal> | Refusal
  encode(json: unknown): Buffer
}

interface JsonType<T> {
  fromJSON(json: unknown): T
  toJSON(message: T): unknown
}

interface Method<Request, Reply> {
  requestSerialize(message: Request): Buffer
  requestDeserialize(bytes: Buffer): Request
  responseSerialize(message: Reply): Buffer
  responseDeserialize(bytes: Buffer): Reply
}

// The SDK's Struct codec loses the key `__proto__`, so it crosses the gateway under a name of the same length.
const PROTO_KEY = '\x0a\x09__proto__'
const STAND_IN = `\x0a\x09_${randomBytes(6).toString('base64url')}`

function swap(bytes: Buffer, from: string, to: string): Buffer {
  return bytes.includes(from) ? Buffer.from(bytes.toString('latin1').replaceAll(from, to), 'latin1') : bytes
}

const REQUEST_VIEW = requestView()

async function toJson<T>(type: JsonType<T>, message: T, view: View): Promise<JsonObject | Refusal> {
  // Through text, so that the JSON limits hold.
  const json = await readReplyJson(Buffer.from(JSON.stringify(type.toJSON(message))), view)
  return json instanceof Refusal ? json : objectOr(json.value)
}

const codec = <T>(type: JsonType<T>, read: (bytes: Buffer) => T, write: (message: T) => Buffer): Codec => ({
  decode: (bytes) => toJson(type, read(swap(bytes, PROTO_KEY, STAND_IN)), REPLY_VIEW),
  encode: (json) => swap(write(type.fromJSON(JSON.parse(writeJson(json)))), STAND_IN, PROTO_KEY),
})

/** Notes a field that the SDK's decoder passes over, at any depth. */
class WatchedReader extends BinaryReader {
  skipped: number | undefined
  #lastTag = 0

  // The decoder reads a tag as a number, just before it skips.
  constructor(bytes: Buffer) {
    super(bytes)
    const read = this.uint32.bind(this)
    this.uint32 = () => {
      this.#lastTag = read()
      return this.#lastTag
    }
  }

  override skip(wireType: WireType, fieldNo?: number): Uint8Array {
    this.skipped ??= this.#lastTag >>> 3
    return super.skip(wireType, fieldNo)
  }
}

/** A request is encoded anew, which would lose its unknown fields, so they are refused. */
function requestCodec<T>(type: JsonType<T>, method: Method<T, unknown>): Codec {
  return {
    ...codec(type, method.requestDeserialize, method.requestSerialize),
    decode(bytes) {
      const reader = new WatchedReader(swap(bytes, PROTO_KEY, STAND_IN))
      // The SDK's decoders take a reader in place of bytes.
      const message = method.requestDeserialize(reader as unknown as Buffer)
      if (reader.skipped !== undefined)
        return malformed(
          'params',
          `The message has field number ${reader.skipped}, which A2A 1.0 does not define there.`,
        )
      return toJson(type, message, REQUEST_VIEW)
    },
  }
}

const codecs = <Request, Reply>(
  method: Method<Request, Reply>,
  request: JsonType<Request>,
  reply: JsonType<Reply>,
) => ({
  request: requestCodec(request, method),
  reply: codec(reply, method.responseDeserialize, method.responseSerialize),
})

const Config = a2a.TaskPushNotificationConfig
const Empty = { fromJSON: () => ({}), toJSON: () => ({}) }

export const CODECS: Record<Operation, { request: Codec; reply: Codec }> = {
  SendMessage: codecs(A2AService.sendMessage, a2a.SendMessageRequest, a2a.SendMessageResponse),
  SendStreamingMessage: codecs(A2AService.sendStreamingMessage, a2a.SendMessageRequest, a2a.StreamResponse),
  GetTask: codecs(A2AService.getTask, a2a.GetTaskRequest, a2a.Task),
  CancelTask: codecs(A2AService.cancelTask, a2a.CancelTaskRequest, a2a.Task),
  SubscribeToTask: codecs(A2AService.subscribeToTask, a2a.SubscribeToTaskRequest, a2a.StreamResponse),
  ListTasks: codecs(A2AService.listTasks, a2a.ListTasksRequest, a2a.ListTasksResponse),
  CreateTaskPushNotificationConfig: codecs(A2AService.createTaskPushNotificationConfig, Config, Config),
  GetTaskPushNotificationConfig: codecs(
    A2AService.getTaskPushNotificationConfig,
    a2a.GetTaskPushNotificationConfigRequest,
    Config,
  ),
  ListTaskPushNotificationConfigs: codecs(
    A2AService.listTaskPushNotificationConfigs,
    a2a.ListTaskPushNotificationConfigsRequest,
    a2a.ListTaskPushNotificationConfigsResponse,
  ),
  DeleteTaskPushNotificationConfig: codecs(
    A2AService.deleteTaskPushNotificationConfig,
    a2a.DeleteTaskPushNotificationConfigRequest,
    Empty,
  ),
  GetExtendedAgentCard: codecs(A2AService.getExtendedAgentCard, a2a.GetExtendedAgentCardRequest, a2a.AgentCard),
}
