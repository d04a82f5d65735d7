import { setTimeout as sleep } from 'node:timers/promises'
import type { Send } from '../../chain/tasks.js'
import { isObject, objectOr, textOr } from '../../core/json.js'
import type { Refusal } from '../../core/refusal.js'
import { StoreError } from '../../store/store.js'
import { protocolError } from '../answered.js'
import type { Channel } from '../http/channel.js'
import { type Outline, OutlineTap } from '../http/outline.js'
import { isId } from '../http/shape.js'
import type { Exchange, Recover } from '../protocol.js'
import { answeredBy } from './answered.js'
import type { Subject } from './bindings/dialect.js'
import { findLostTask } from './find-lost-task.js'
import type { JudgedCall } from './judged-call.js'
import { taskIdOf } from './ownership.js'
import type { PushCall } from './push-call.js'

/** The pauses before each look for a task that the agent has not told of. */
const LOOKUP_PAUSES_MS = [0, 250, 1000, 4000, 15_000, 60_000, 240_000]
const LEAST_OUTLINED_BYTES = 128 * 1024 * 1024
const STORE_RETRY_MS = 1000

/**
 * A send whose first answer has not been stored. If the caller leaves or the reply is refused, the agent has the task
 * all the same, so the gateway reads on, and asks the agent's list, until the task has its owner.
 */
export class PendingSend {
  readonly tap: OutlineTap
  readonly #send: Send
  /** The first answer, once it has come. It is not kept once stored, since a stream may go on for long. */
  #answer: Subject | 'error' | 'stored' | undefined
  #stored = false

  constructor(
    private readonly judged: JudgedCall,
    private readonly channel: Channel,
    private readonly exchange: Exchange,
    private readonly push: PushCall | undefined,
  ) {
    const room = Math.max(2 * judged.wire.limits.maxReplyBytes, LEAST_OUTLINED_BYTES)
    this.tap = new OutlineTap(room, (outline) => this.#answerIn(outline) !== undefined)
    this.#send = { ticket: exchange.ticket, inputs: exchange.allow.facts.inputs, onJoin: exchange.onJoin }
    judged.wire.onGone(() => {
      if (!this.#stored && this.tap.wasSent) exchange.linger((signal, inTurn) => this.#recover(signal, inTurn))
      else this.tap.close()
    })
  }

  /** Like `Ownership.release`, for each answer to the send. */
  async release(subject: Subject): Promise<Refusal | undefined> {
    this.#answer ??= subject
    const refusal = await this.judged.ownership.release(subject, this.#send)
    // Even if the answer is refused, the agent has the task and its webhook.
    const task = this.push && taskIdOf(subject)
    if (isId(task) && (await this.judged.ownership.task(task))) await this.push?.sent(task)
    this.#stored = true
    if (this.#answer !== 'error') this.#answer = 'stored'
    if (refusal) return refusal
    const id = textOr(taskIdOf(subject))
    if (id) this.exchange.noteTask(id)
    this.exchange.noteAnswer(answeredBy(subject))
    return undefined
  }

  /** The agent has answered with an error. If that is its first answer, the send has no work left. */
  async failed(code?: unknown): Promise<void> {
    this.exchange.noteAnswer(protocolError(code))
    if (this.#answer !== undefined && this.#answer !== 'error') return
    this.#answer = 'error'
    await this.judged.ownership.tasks.endSend(this.#send)
    this.#stored = true
  }

  #recover: Recover = async (signal, inTurn) => {
    const close = () => this.tap.close()
    if (signal.aborted || this.#answer) close()
    signal.addEventListener('abort', close)
    const { binding, task } = this.judged
    const replyOver = new AbortController()
    const reading = this.#readReply(signal)
    // Its failure is met below, where it is awaited.
    reading.then(
      () => this.tap.wasCut || replyOver.abort(),
      () => replyOver.abort(),
    )
    // Only 1.0 has a list, and a follow-up's task is known.
    const mayLook = !task && binding.dialect.version === '1.0'
    for (const pause of mayLook ? LOOKUP_PAUSES_MS : []) {
      await sleep(pause, undefined, { signal: AbortSignal.any([signal, replyOver.signal]), ref: false }).catch(() => {})
      if (signal.aborted || this.#answer) break
      const isLast = replyOver.signal.aborted
      const found = await inTurn(async () =>
        this.#answer ? undefined : findLostTask(this.judged, this.channel.unattended(signal), this.exchange.decisionId),
      )
      if (isObject(found)) await this.#store({ kind: 'task', object: found }, signal)
      if (found || isLast) break
    }
    // The reply may yet say that the work is over.
    await reading
    return this.#stored || task !== undefined
  }

  async #readReply(signal: AbortSignal): Promise<void> {
    if (this.#answer === 'stored') return
    if (this.#answer) return this.#store(this.#answer, signal)
    const outline = await this.tap.read()
    const first = outline && this.#answerIn(outline)
    if (first) await this.#store(first, signal)
  }

  #answerIn(outline: Outline): Subject | 'error' | undefined {
    const { binding } = this.judged
    const answer = binding.readOutline?.(outline)
    if (!answer?.failed) return binding.dialect.subject(objectOr(answer?.result))
    this.exchange.noteAnswer(protocolError(answer.code))
    return 'error'
  }

  /** Waits out an outage of the store. */
  async #store(answer: Subject | 'error', signal: AbortSignal): Promise<void> {
    do {
      try {
        if (answer === 'error') return await this.failed()
        return void (await this.release(answer))
      } catch (error) {
        if (!(error instanceof StoreError)) throw error
      }
      await sleep(STORE_RETRY_MS, undefined, { signal, ref: false }).catch(() => {})
    } while (!signal.aborted)
  }
}
