export type A2aVersion = '1.0' | '0.3'

/** By the names that cards give them, best first. */
export const TRANSPORTS = ['JSONRPC', 'HTTP+JSON', 'GRPC'] as const
export type Transport = (typeof TRANSPORTS)[number]

export interface A2aInterface {
  readonly transport: Transport
  readonly version: A2aVersion
}

/** The JSON forms of A2A: 0.3 has one for JSON-RPC and another, ProtoJSON, for REST. */
export type JsonForm = '1.0' | '0.3' | '0.3-proto'
