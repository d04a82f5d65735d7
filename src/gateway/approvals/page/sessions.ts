// Who is signed in at a browser. All of it is in cookies or the store, so any replica can serve the next step.
import { randomBytes } from 'node:crypto'
import type { KeySet } from '../../../chain/key-set.js'
import type { Person } from '../../../chain/person.js'
import { sha256 } from '../../../core/text.js'
import type { Values } from '../../../store/values.js'
import type { Cookies } from './cookies.js'
import type { Attempt, SignedIn } from './provider.js'

const ATTEMPT_MS = 15 * 60_000
/** Each tab may be at the provider with its own. */
const MAX_ATTEMPTS = 8
/** It ends sooner if its access token does. */
const SESSION_MS = 8 * 3_600_000
const MAX_SESSIONS_PER_PERSON = 20
const SIGNED_OUT_MS = 30 * 24 * 3_600_000

export interface Session extends SignedIn {
  /** Each form carries it, and another site cannot read it. */
  readonly formToken: string
}

export interface Pending extends Attempt {
  /** The request to come back to. */
  readonly id: string | undefined
}

const secret = () => randomBytes(32).toString('base64url')
/** A digest, so that the store's contents sign nobody in. */
const storedName = (cookie: string) => `approver-session ${sha256(cookie)}`
const ATTEMPT = 'sign-in-'

export class Sessions {
  constructor(
    private readonly cookies: Cookies,
    private readonly keys: KeySet,
    private readonly values: Values,
  ) {}

  /** The provider may still remember whoever signed out. */
  get hasSignedOut(): boolean {
    return this.cookies.get('signed-out') !== undefined
  }

  keepAttempt(pending: Pending): void {
    for (const old of this.cookies.namesFrom(ATTEMPT).slice(0, 1 - MAX_ATTEMPTS)) this.cookies.remove(old)
    const name = ATTEMPT + pending.state
    const now = Date.now()
    this.cookies.set(name, this.keys.seal(name, { ...pending, expiresAt: now + ATTEMPT_MS }, now), ATTEMPT_MS)
  }

  takeAttempt(state: string): Pending | undefined {
    const name = ATTEMPT + state
    const kept = this.keys.open<Pending & { expiresAt: number }>(name, this.cookies.get(name) ?? '')
    if (kept) this.cookies.remove(name)
    return kept && kept.expiresAt > Date.now() ? kept : undefined
  }

  async start(signedIn: SignedIn, person: Person): Promise<void> {
    await this.#forget()
    const cookie = secret()
    const name = storedName(cookie)
    const now = Date.now()
    const text = this.keys.seal(name, { ...signedIn, formToken: secret() }, now)
    const quota = { group: `approver-sessions ${person.key}`, limit: MAX_SESSIONS_PER_PERSON }
    await this.values.put(name, { text, expiresAt: now + SESSION_MS }, quota)
    this.cookies.set('session', cookie, SESSION_MS)
    this.cookies.remove('signed-out')
  }

  async current(): Promise<Session | undefined> {
    const cookie = this.cookies.get('session')
    if (!cookie) return undefined
    const stored = await this.values.get(storedName(cookie))
    return stored && this.keys.open(storedName(cookie), stored.text)
  }

  async end(): Promise<void> {
    await this.#forget()
    this.cookies.remove('session')
    this.cookies.set('signed-out', '1', SIGNED_OUT_MS)
  }

  async #forget(): Promise<void> {
    const cookie = this.cookies.get('session')
    if (cookie) await this.values.remove(storedName(cookie))
  }
}
