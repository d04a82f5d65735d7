// The approver's page. It signs a person in, and then asks the same desk as the API, with their access token.
import type { Person } from '../../../chain/person.js'
import { entry } from '../../../core/collections.js'
import { Refusal } from '../../../core/refusal.js'
import { errorMessage, sha256 } from '../../../core/text.js'
import type { Presentation } from '../../../identity/presentation.js'
import { readBody } from '../../../protocols/http/read-body.js'
import type { Wire } from '../../../protocols/http/wire.js'
import { StoreError } from '../../../store/store.js'
import { MAX_WHY_LENGTH } from '../../desk/desk.js'
import type { Services } from '../../services.js'
import type { Snapshot } from '../../snapshot.js'
import { auditedDesk } from './audited-desk.js'
import { Cookies } from './cookies.js'
import { type Redirect, send, type View } from './document.js'
import * as messages from './messages.js'
import { PATHS, pathTo } from './paths.js'
import { newAttempt, Provider, providerError } from './provider.js'
import { type Session, Sessions } from './sessions.js'
import { listView, requestView } from './views.js'

/** The longest reason fits, at nine bytes for each character. */
const MAX_FORM_BYTES = 32 * 1024
const MAX_ID_LENGTH = 100

type Answer = View | Redirect

const providers = new WeakMap<Snapshot, Provider>()

/** For the paths of `isPagePath`, on a gateway that has `approvals`. */
export const servePage = (services: Services, wire: Wire) => new Visit(services, wire).serve()

class Visit {
  readonly #snapshot: Snapshot
  readonly #cookies: Cookies
  readonly #sessions: Sessions
  readonly #query: URLSearchParams
  /** The request that the approver is at, to which every failure leads back. */
  #id: string | undefined
  #session: Session | undefined

  constructor(
    private readonly services: Services,
    private readonly wire: Wire,
  ) {
    this.#snapshot = services.snapshot.current
    this.#cookies = new Cookies(wire, this.#snapshot.config.publicUrl)
    this.#sessions = new Sessions(this.#cookies, services.keys.current, services.store.values)
    this.#query = new URLSearchParams(wire.query)
    this.#id = idIn(this.#query)
  }

  async serve(): Promise<void> {
    const answer = await this.#route().catch((error) => {
      // The store logs its own outage, once.
      if (!(error instanceof StoreError))
        this.services.log('error', "the approvers' page cannot answer", { error: errorMessage(error) })
      return messages.gatewayFailed(this.#id)
    })
    await send(this.wire, answer, this.#cookies.changes, this.#session)
  }

  async #route(): Promise<Answer> {
    const { method, path } = this.wire
    // Only a window may show the page. A script may not read it, even one on the gateway's own origin.
    if ((this.wire.header('sec-fetch-dest') ?? 'document') !== 'document') return messages.notFromThisPage(this.#id)
    const isForm = path === PATHS.decide || path === PATHS.signOut
    if (method === 'POST' && isForm) return this.#submit()
    if (method !== 'GET' && method !== 'HEAD') return messages.noSuchPage()
    if (isForm) return { location: PATHS.home }
    if (path === PATHS.callback) return this.#finishSignIn()
    return path === PATHS.home ? this.#show() : messages.noSuchPage()
  }

  async #show(): Promise<Answer> {
    const session = await this.#sessions.current()
    const approver = session && (await this.#approverOf(session.accessToken))
    if (!session || !approver || isExpired(approver)) return this.#startSignIn()
    this.#session = session
    if (approver instanceof Refusal) return this.#turnAway(approver)
    const { policy } = this.#snapshot
    const desk = auditedDesk(this.services, this.wire, approver)
    if (!this.#id) {
      const listing = await desk.list(this.#query.get('after') ?? undefined)
      return listing instanceof Refusal ? messages.gatewayFailed() : listView(listing, approver, policy)
    }
    const request = await desk.show(this.#id)
    return request instanceof Refusal ? messages.notOpen(request, this.#id) : requestView(request, session, policy)
  }

  async #submit(): Promise<Answer> {
    const { wire } = this
    if (wire.header('origin') !== this.#snapshot.config.publicUrl) return messages.notFromThisPage()
    const body = await readBody(wire, MAX_FORM_BYTES)
    if (body instanceof Refusal) return messages.badForm(body.message)
    const form = new URLSearchParams(body.toString())
    this.#id = idIn(form)
    const session = await this.#sessions.current()
    // Digests are compared, so the time taken says nothing of the token.
    if (session && sha256(form.get('token') ?? '') !== sha256(session.formToken))
      return messages.notFromThisPage(this.#id)
    if (wire.path === PATHS.decide) return this.#decide(form, session)
    await this.#sessions.end()
    return messages.signedOut()
  }

  async #decide(form: URLSearchParams, session: Session | undefined): Promise<Answer> {
    const id = this.#id
    const decision = form.get('decision')
    // A browser sends each line break as two characters, and counted it as one.
    const why = form.get('why')?.replaceAll('\r\n', '\n').trim() || undefined
    const approver = session && (await this.#approverOf(session.accessToken))
    if (!approver || isExpired(approver)) return messages.signInEnded(id, why)
    this.#session = session
    if (approver instanceof Refusal) return this.#turnAway(approver)
    if (!id || (decision !== 'approve' && decision !== 'reject')) return messages.badForm('The form is incomplete.', id)
    if (decision === 'reject' && !why) return messages.badForm('Give a reason for the rejection.', id)
    if (why && why.length > MAX_WHY_LENGTH)
      return messages.badForm(`A reason has at most ${MAX_WHY_LENGTH} characters.`, id)
    const ruled = await auditedDesk(this.services, this.wire, approver).decide(id, { decision, why })
    return ruled instanceof Refusal ? messages.notOpen(ruled, id) : messages.decided(ruled)
  }

  async #startSignIn(): Promise<Answer> {
    const attempt = newAttempt()
    try {
      const location = await this.#provider().signInUrl(attempt, this.#sessions.hasSignedOut)
      this.#sessions.keepAttempt({ ...attempt, id: this.#id })
      return { location }
    } catch (error) {
      return this.#signInFailed(errorMessage(error), messages.providerFailed(this.#id))
    }
  }

  async #finishSignIn(): Promise<Answer> {
    const attempt = this.#sessions.takeAttempt(this.#query.get('state') ?? '')
    if (!attempt) return messages.unknownAttempt()
    const { id } = attempt
    this.#id = id
    const signedIn = await this.#provider()
      .finish(attempt, this.#query)
      .catch((error) => {
        const said = providerError(error)
        if (said) return this.#signInFailed(said, messages.signInRefused(said, id))
        // Without its cause, which may quote a token.
        return this.#signInFailed(error.message || error.code, messages.providerFailed(id))
      })
    if (!('accessToken' in signedIn)) return signedIn
    const approver = await this.#approverOf(signedIn.accessToken)
    if (approver instanceof Refusal) {
      const view = approver.reason === 'unavailable' ? messages.providerFailed(id) : messages.tokenRefused(id)
      return this.#signInFailed(approver.fields.detail ?? approver.message, view)
    }
    await this.#sessions.start(signedIn, approver)
    return { location: pathTo(id) }
  }

  async #signInFailed(error: string, view: View): Promise<View> {
    await this.services.throttle.holdBackFailure(this.wire.peer)
    this.services.log('warn', 'an approver cannot sign in', { error })
    return view
  }

  #turnAway(refusal: Refusal): View {
    return refusal.reason === 'unavailable' ? messages.providerFailed(this.#id) : messages.notAnApprover(refusal)
  }

  /** The token is checked at each visit, as if it had come to the API in a header. */
  async #approverOf(accessToken: string): Promise<Person | Refusal> {
    const { wire } = this
    const presented: Presentation = {
      method: wire.method,
      path: wire.path,
      socket: wire.socket,
      peer: wire.peer,
      get gone() {
        return wire.gone
      },
      header: (name) => (name === 'authorization' ? `Bearer ${accessToken}` : wire.header(name)),
      isRepeated: (name) => wire.isRepeated(name),
      retireConnection: () => wire.retireConnection(),
    }
    const credentials = await this.#snapshot.authenticator.authenticate(presented, undefined, Date.now())
    if (credentials instanceof Refusal) return credentials
    return credentials.token ? this.services.approvals.approverOf(credentials.token) : new Refusal('unauthenticated')
  }

  #provider(): Provider {
    return entry(providers, this.#snapshot, () => {
      const { config, authenticator } = this.#snapshot
      const issuer = authenticator.tokens.issuers.find(({ name }) => name === config.approvals?.issuer)
      if (!issuer || !config.approvals) throw new Error('approvals.issuer is not set')
      return new Provider(issuer, config.approvals, config.publicUrl + PATHS.callback)
    })
  }
}

const idIn = (fields: URLSearchParams) => fields.get('id')?.slice(0, MAX_ID_LENGTH) || undefined

const isExpired = (approver: Person | Refusal) => approver instanceof Refusal && approver.reason === 'unauthenticated'
