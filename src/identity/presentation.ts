import type { Socket } from 'node:net'

/** What the identity checks see of a request. */
export interface Presentation {
  readonly method: string
  readonly path: string
  readonly socket: Socket
  readonly peer: string | undefined
  /** Whether the caller has hung up. */
  readonly gone: boolean
  header(name: string): string | undefined
  isRepeated(name: string): boolean
  /** Ends the connection after this request, so that the next one has a fresh handshake. */
  retireConnection(): void
}
