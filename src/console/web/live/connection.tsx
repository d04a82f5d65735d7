import { Badge } from '../parts.js'
import type { GatewayState } from './use-gateway.js'

/** Says Live only while the page shows what the gateway says now. */
export function Connection({ snapshot, error, isLate, isPaused }: GatewayState & { isPaused: boolean }) {
  if (error) return <Badge tone="bad">Offline</Badge>
  if (isLate) return <Badge tone="warn">Not answering</Badge>
  if (!snapshot) return <Badge>Connecting</Badge>
  return isPaused ? <Badge tone="warn">Paused</Badge> : <Badge tone="good">Live</Badge>
}
