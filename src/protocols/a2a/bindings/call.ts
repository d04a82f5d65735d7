import { unique } from '../../../core/collections.js'
import { arrayOr, foldKey, isObject, type JsonObject, objectOr, textOr } from '../../../core/json.js'
import { malformed, Refusal } from '../../../core/refusal.js'
import { quote } from '../../../core/text.js'
import { isId, refuseLookalikes, unhonoured } from '../../http/shape.js'
import type { Dialect } from './dialect.js'
import { OPERATIONS, type Operation } from './operations.js'
import { ENVELOPE_FOREIGN } from './spellings.js'

export interface A2aRequest {
  readonly operation: Operation
  /** In the binding's dialect. */
  readonly params: JsonObject
  /** The agent's name, where the path cannot carry it. */
  readonly addressee?: string
  /** Members beside JSON-RPC's own. */
  readonly envelope?: JsonObject | undefined
  /** The query parameters that are among `params`. */
  readonly queryRead?: readonly string[]
}

/** A request with everything in it that a decision rests on, whichever wire it came by. */
export interface A2aCall extends A2aRequest {
  /** The task that it acts on or continues. */
  readonly task: string | undefined
  /** Other tasks that it names. */
  readonly references: readonly string[]
  readonly context: string | undefined
  readonly skill: string | undefined
  readonly webhook: string | undefined
  /** The content of each data part. */
  readonly data: readonly unknown[]
}

export function readCall(dialect: Dialect, request: A2aRequest, skillHeader: string | undefined): A2aCall | Refusal {
  const { operation, params, envelope } = request
  const shape = dialect.shapes[operation]
  if (!shape) return malformed('method', `A2A ${dialect.version} has no ${operation}.`)
  const misshapen = shape.conform(params, 'params') ?? dialect.reconcile?.(operation, params)
  if (misshapen) return misshapen
  const misplaced = Object.keys(envelope ?? {}).find((key) => ENVELOPE_FOREIGN.has(foldKey(key)))
  if (misplaced) return malformed('envelope', `${quote(misplaced)} cannot be outside params.`)
  dropReservedMetadata(params)

  const intent = OPERATIONS[operation]
  if (intent === 'list' || intent === 'card') {
    const [unknown] = Object.keys(params).filter((key) => !shape.knows(key))
    if (unknown !== undefined) return unhonoured(unknown, 'params')
    const [other] = Object.keys(envelope ?? {})
    if (other !== undefined) return unhonoured(other, 'the request')
  }
  const push = pushConfigOf(dialect, request)
  // A push configuration without a URL is judged too, and matches no allow-list.
  const webhook = push !== undefined || operation === 'CreateTaskPushNotificationConfig' ? urlOf(push) : undefined
  if (intent !== 'work') {
    const field = intent === 'list' || intent === 'card' ? undefined : dialect.taskField(operation)
    const task = field && textOr(params[field])
    if (field && !task) return malformed('params', `params.${field} is required.`)
    const context = intent === 'list' ? textOr(params.contextId) : undefined
    return { operation, params, envelope, task, references: [], context, skill: undefined, webhook, data: [] }
  }

  const { message } = params
  if (!isObject(message)) return malformed('params', 'params.message is required.')
  dropReservedMetadata(message)
  const skill = namedSkill([message.metadata, params.metadata], skillHeader)
  if (skill instanceof Refusal) return skill

  const data: unknown[] = []
  for (const part of arrayOr(dialect.parts(message)).filter(isObject)) {
    dropReservedMetadata(part)
    const contents = dialect.contents(part)
    if (contents.length > 1) return malformed('params', `A part cannot be both ${contents.join(' and ')}.`)
    if (contents[0] === 'data' || (contents.length === 0 && 'data' in part)) data.push(dialect.data(part))
  }
  const references = unique([...arrayOr(message.referenceTaskIds), objectOr(push).taskId].filter(isId))
  const [task, context] = [textOr(message.taskId), textOr(message.contextId)]
  return { operation, params, envelope, task, references, context, skill, webhook, data }
}

const pushConfigOf = (dialect: Dialect, { operation, params }: A2aRequest) =>
  OPERATIONS[operation] === 'work' || operation === 'CreateTaskPushNotificationConfig'
    ? dialect.pushConfig(operation, params)
    : undefined

const urlOf = (pushConfig: unknown) => textOr(objectOr(pushConfig).url) ?? ''

/** Only the gateway writes `metadata.hopward`, under any spelling. */
function dropReservedMetadata({ metadata }: JsonObject): void {
  if (!isObject(metadata)) return
  for (const key of Object.keys(metadata)) if (foldKey(key) === 'hopward') delete metadata[key]
}

function namedSkill(places: readonly unknown[], header: string | undefined): string | undefined | Refusal {
  let skill = textOr(header)
  for (const metadata of places) {
    if (!isObject(metadata)) continue
    const lookalike = refuseLookalikes(metadata, ['skillId'], 'metadata')
    if (lookalike) return lookalike
    const named = metadata.skillId
    if (named === undefined || named === null || named === '') {
      delete metadata.skillId
      continue
    }
    if (!isId(named)) return malformed('params', 'metadata.skillId must be text.')
    if (skill !== undefined && skill !== named) return malformed('params', 'The request names two different skills.')
    skill = named
  }
  return skill === undefined || isId(skill) ? skill : malformed('params', 'The Hopward-Skill header is too long.')
}

export interface Stamp {
  /** The upstream's own routing key. */
  readonly tenant: string | undefined
  readonly context: string | undefined
  readonly skill: string | undefined
  readonly hopward: JsonObject
}

/** Writes what the gateway has settled into the request that goes on. */
export function stampCall(dialect: Dialect, request: A2aRequest, stamp: Stamp): void {
  const { operation, params } = request
  const push = pushConfigOf(dialect, request)
  if (isObject(push) && 'tenant' in push) push.tenant = undefined
  if (dialect.version === '1.0') params.tenant = stamp.tenant
  if (operation === 'ListTasks') params.contextId = stamp.context
  if (OPERATIONS[operation] !== 'work' || !isObject(params.message)) return
  const metadata = objectOr(params.message.metadata)
  metadata.skillId = stamp.skill
  metadata.hopward = stamp.hopward
  params.message.metadata = metadata
  params.message.contextId = stamp.context
}
