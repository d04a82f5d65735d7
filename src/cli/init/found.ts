import { errorMessage } from '../../core/text.js'
import { type Credentials, redact } from './credentials.js'

/** What a tool's annotations say, where they say it. */
export interface Hints {
  readonly readOnly?: boolean | undefined
  readonly openWorld?: boolean | undefined
}

/** A skill, tool or prompt, in its owner's own words. */
export interface Offer {
  readonly name: string
  readonly description?: string | undefined
  readonly hints?: Hints | undefined
}

/** A resource or a template. */
export interface Addressed extends Offer {
  readonly uri: string
}

interface Common {
  /** What it calls itself. */
  readonly title: string
  /** Its keys under `upstreams`. */
  readonly addresses: Readonly<Record<string, string | undefined>>
  /** What the user should look into. */
  readonly notes: readonly string[]
}

export interface FoundAgent extends Common {
  readonly kind: 'agent'
  readonly skills: readonly Offer[]
}

export interface FoundServer extends Common {
  readonly kind: 'server'
  readonly tools: readonly Offer[]
  readonly prompts: readonly Offer[]
  readonly resources: readonly Addressed[]
  readonly templates: readonly Addressed[]
}

export type Found = FoundAgent | FoundServer

/** A failure in one short line. Its message may hold a whole page from the other side. */
export const causeOf = (error: unknown, credentials: Credentials) =>
  redact(errorMessage(error), credentials).replace(/\s+/g, ' ').slice(0, 300)
