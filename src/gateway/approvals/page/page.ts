// The approver's page. It signs a person in, and then asks the same queue as the API, with their access token.
import type { Person } from '../../../chain/person.js'
import { entry } from '../../../core/collections.js'
import { Refusal } from '../../../core/refusal.js'
import { errorMessage, sha256 } from '../../../core/text.js'
import type { Presentation } from '../../../identity/presentation.js'
import { readBody } from '../../../protocols/http/read-body.js'
import type { Wire } from '../../../protocols/http/wire.js'
import { StoreError } from '../../../store/store.js'
import { MAX_WHY_LENGTH } from '../../approval-queue/types.js'
import type { Services } from '../../services.js'
import type { Snapshot } from '../../snapshot.js'
import { AuditedVisit } from './audit.js'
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
const MAX_DETAIL_LENGTH = 300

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
  #approver: Person | undefined
  readonly #audited: AuditedVisit

  constructor(
    private readonly services: Services,
    private readonly wire: Wire,
  ) {
    this.#snapshot = services.snapshot.current
    this.#cookies = new Cookies(wire, this.#snapshot.config.publicUrl)
    this.#sessions = new Sessions(this.#cookies, services.keys.current, services.store.values)
    this.#query = new URLSearchParams(wire.query)
    this.#id = idIn(this.#query)
    this.#audited = new AuditedVisit(services, wire)
  }

  async serve(): Promise<void> {
    const answer = await this.#route().catch((error) => {
      // The store logs its own outage, once.
      if (!(error instanceof StoreError))
        this.services.log('error', "the approvers' page cannot answer", { error: errorMessage(error) })
      return messages.gatewayFailed(this.#id)
    })
    // So that no way to fail is without a record.
    if ('status' in answer && answer.status >= 400) await this.#record(refusalFor(answer))
    await send(this.wire, answer, this.#cookies.changes, this.#session)
  }

  #record(refusal: Refusal): Promise<Refusal> {
    return this.#audited.refuse(this.#approver, this.#id, refusal)
  }

  async #notFromThisPage(detail: string, id?: string): Promise<View> {
    await this.#record(new Refusal('not_allowed', { detail }))
    return messages.notFromThisPage(id)
  }

  async #badForm(detail: string): Promise<View> {
    await this.#record(new Refusal('bad_request', { detail }))
    return messages.badForm(detail, this.#id)
  }

  async #route(): Promise<Answer> {
    const { method, path } = this.wire
    // Only a window may show the page. A script may not read it, even one on the gateway's own origin.
    if ((this.wire.header('sec-fetch-dest') ?? 'document') !== 'document')
      return this.#notFromThisPage('the page was not opened in a window', this.#id)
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
    this.#approver = approver
    const { policy } = this.#snapshot
    if (!this.#id) {
      const listing = await this.#audited.list(approver, this.#query.get('after') ?? undefined)
      return listing instanceof Refusal ? messages.gatewayFailed() : listView(listing, approver, policy)
    }
    const request = await this.#audited.show(approver, this.#id)
    return request instanceof Refusal ? messages.notOpen(request, this.#id) : requestView(request, session, policy)
  }

  async #submit(): Promise<Answer> {
    const { wire } = this
    if (wire.header('origin') !== this.#snapshot.config.publicUrl)
      return this.#notFromThisPage("the form's origin is not publicUrl")
    const body = await readBody(wire, MAX_FORM_BYTES)
    if (body instanceof Refusal) return this.#badForm(body.message)
    const form = new URLSearchParams(body.toString())
    this.#id = idIn(form)
    const session = await this.#sessions.current()
    // Digests are compared, so the time taken says nothing of the token.
    if (session && sha256(form.get('token') ?? '') !== sha256(session.formToken))
      return this.#notFromThisPage("the form's token is not its session's", this.#id)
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
    if (!approver || isExpired(approver)) {
      await this.#record(new Refusal('unauthenticated', { detail: 'the form came with no sign-in, or an expired one' }))
      return messages.signInEnded(id, why)
    }
    this.#session = session
    if (approver instanceof Refusal) return this.#turnAway(approver)
    this.#approver = approver
    if (!id || (decision !== 'approve' && decision !== 'reject')) return this.#badForm('The form is incomplete.')
    if (decision === 'reject' && !why) return this.#badForm('Give a reason for the rejection.')
    if (why && why.length > MAX_WHY_LENGTH) return this.#badForm(`A reason has at most ${MAX_WHY_LENGTH} characters.`)
    const ruled = await this.#audited.decide(approver, id, { decision, why })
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
    if (!attempt) {
      await this.#record(new Refusal('unauthenticated', { detail: 'this browser has no such sign-in under way' }))
      return messages.unknownAttempt()
    }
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
    const reason = view.status >= 500 ? 'unavailable' : 'unauthenticated'
    await this.#record(new Refusal(reason, { detail: `the sign-in failed: ${error}`.slice(0, MAX_DETAIL_LENGTH) }))
    await this.services.throttle.holdBackFailure(this.wire.peer)
    this.services.log('warn', 'an approver cannot sign in', { error })
    return view
  }

  async #turnAway(refusal: Refusal): Promise<View> {
    await this.#record(refusal)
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

const refusalFor = ({ status, title }: View) =>
  new Refusal(status >= 500 ? 'unavailable' : status === 404 ? 'not_found' : 'not_allowed', { detail: title })

const idIn = (fields: URLSearchParams) => fields.get('id')?.slice(0, MAX_ID_LENGTH) || undefined

const isExpired = (approver: Person | Refusal) => approver instanceof Refusal && approver.reason === 'unauthenticated'
