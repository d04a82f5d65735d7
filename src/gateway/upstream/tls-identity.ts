import type { PeerCertificate, SecureContext } from 'node:tls'

/** What the gateway presents to an agent, and how it judges the agent's certificate. */
export interface TlsIdentity {
  readonly context: SecureContext
  /** Runs after the chain has been verified, in place of the host name check. */
  verify(host: string, certificate: PeerCertificate): Error | undefined
  /** Calls `cut` once the certificate is no longer good. Returns how to stop watching. */
  watch(certificate: PeerCertificate, cut: () => void): () => void
}
