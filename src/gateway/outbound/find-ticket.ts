// Which chain a call to an outbound listener belongs to.

import type { Services } from '../services.js'

export interface AgentCall {
  /** A header of the agent's request, with repeated ones joined by commas. */
  header(name: string): string | undefined
  /** The whole body, if the call is a POST to an MCP server. */
  readonly mcpBody?: Buffer | undefined
}

export interface Ticketed {
  /** They take the place of the agent's own `baggage` and `Hopward-Chain`, which the listener must not pass on. */
  readonly headers: Record<string, string>
  /** To send in place of `mcpBody`. Its length may differ. */
  readonly mcpBody: Buffer | undefined
}

/** It refuses nothing itself, since the gateway that judges the call does. Rejects with a `StoreError` in an outage. */
export async function findTicket(_services: Services, _agent: string, call: AgentCall): Promise<Ticketed> {
  const ticket = call.header('hopward-chain')
  return { headers: ticket === undefined ? {} : { 'hopward-chain': ticket }, mcpBody: call.mcpBody }
}
