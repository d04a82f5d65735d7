import { randomUUID } from 'node:crypto'
import { envelope } from './caller.js'
import { message } from './messages.js'
import { everyProtocol, startSdkAgent } from './sdk-agent.js'
import { startSdkAgentV03 } from './sdk-agent-v03.js'
import { messageToV03 } from './v03-json.js'

/** Options for a world's `agents`: one on the 1.x SDK that serves all five bindings, and one on the 0.3 SDK. */
export const everyBinding = { start: startSdkAgent, protocols: everyProtocol, legacy: true }
export const onlyV03 = { start: startSdkAgentV03, protocols: ['JSONRPC', 'HTTP+JSON'] }

/** The headers of a 0.3 client, for a raw caller. */
export const noVersion = { 'a2a-version': undefined }

/** The body of a 0.3 JSON-RPC send. `fields` go into the message as they are. */
export const rpcSendV03 = (skillId, fields, params) =>
  envelope('message/send', { message: { ...messageToV03(message(skillId)), ...fields }, ...params })

/** A message as 0.3 writes it over HTTP+JSON. */
export const protoMessageV03 = (skillId, fields) => ({
  messageId: randomUUID(),
  role: 'ROLE_USER',
  content: [{ text: 'hello' }],
  metadata: { skillId },
  ...fields,
})
