/** What a request has proved. Only the identity checks make these; the policy says whose they are. */
export interface Credentials {
  readonly workload?: Workload
  readonly token?: AccessToken
}

export interface Proof {
  /** False once the credential has expired or its trust has been withdrawn. */
  holds(now: number): boolean
}

export interface Workload extends Proof {
  readonly spiffeId: string
}

export interface AccessToken extends Proof {
  /** The issuer's name in gateway.yaml. */
  readonly issuer: string
  /** The token's `iss`, which outlives a renamed entry. */
  readonly issuerUrl: string
  readonly client: string
  readonly subject: string
  readonly scopes: readonly string[]
  /** How many `act` claims are nested in it. */
  readonly actors: number
  /** When its audience is not the whole gateway: the MCP servers, by URI, at which it counts. */
  readonly onlyFor?: readonly string[] | undefined
  readonly claims: Readonly<Record<string, unknown>>
}
