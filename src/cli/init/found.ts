/** A skill, tool or prompt, in its owner's own words. */
export interface Offer {
  readonly name: string
  readonly description?: string | undefined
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
  readonly resources: readonly (Offer & { uri: string })[]
  readonly templates: readonly (Offer & { uriTemplate: string })[]
}

export type Found = FoundAgent | FoundServer
