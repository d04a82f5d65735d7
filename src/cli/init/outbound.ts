// An outbound entry for each agent that was found, through which it calls the others.
import { once } from 'node:events'
import { createServer } from 'node:net'
import { newSecret } from '../../core/credentials.js'
import type { Planned } from './plan.js'

const [USUAL_PORT, FIRST_OUTBOUND_PORT, PORTS_PER_GATEWAY] = [8443, 15_001, 10]

export interface PlannedOutbound {
  readonly name: string
  readonly port: number
  /** Only where there are several, so that no agent can use another's port. */
  readonly secret: string | undefined
}

/** Gateways that were drafted with different ports may run side by side, so each begins elsewhere. */
export const defaultOutboundPort = (gatewayPort: number) =>
  FIRST_OUTBOUND_PORT + ((gatewayPort + 9000 - USUAL_PORT) % 1000) * PORTS_PER_GATEWAY

/** Takes ports from `first` upward, passing over the gateway's own and those in use. */
export async function planOutbound(parties: readonly Planned[], first: number, gatewayPort: number) {
  const agents = parties.filter(({ found }) => found.kind === 'agent')
  const entries: PlannedOutbound[] = []
  let port = first
  for (const { name } of agents) {
    while (port <= 65_535 && (port === gatewayPort || (await isInUse(port)))) port++
    if (port > 65_535) throw new Error(`there is no free port for ${name}: give a lower --outbound-port`)
    entries.push({ name, port: port++, secret: agents.length > 1 ? newSecret() : undefined })
  }
  return entries
}

async function isInUse(port: number): Promise<boolean> {
  const probe = createServer().listen(port, '127.0.0.1')
  try {
    await once(probe, 'listening')
  } catch {
    return true
  }
  await once(probe.close(), 'close')
  return false
}

/** Beside the agent's key, so that gateway.yaml holds no secret. */
export const secretFileOf = (agent: string) => `certs/${agent}.secret`

export const baseUrlOf = ({ port, secret }: PlannedOutbound) => `http://127.0.0.1:${port}${secret ? `/${secret}` : ''}`
