import { sha256 } from '../core/text.js'
import { chainOfOldTask, type OwnedId, type OwnerRecord } from './store.js'

const digest = (parts: readonly unknown[]) => sha256(JSON.stringify(parts)).slice(0, 22)

export const chainBearer = (chainId: string) => `chain ${chainId}`

/** By the agent's name for it. A caller can name a context before it has a record. */
export const contextBearer = (agent: string, id: string) => `context ${digest([agent, id])}`

export const originBearer = (...parts: readonly unknown[]) => `origin ${digest(parts)}`

export const isContextBearer = (name: string) => name.startsWith('context ')

/** The bearers whose marks a task or context has: the chain that made it, and its conversation. */
export function bearersOf(owned: OwnedId, record: OwnerRecord | undefined): string[] {
  const chainId = record?.chainId ?? (owned.kind === 'task' ? chainOfOldTask(owned) : undefined)
  const context = owned.kind === 'context' ? owned.id : record?.context
  return [
    ...(chainId === undefined ? [] : [chainBearer(chainId)]),
    ...(context === undefined ? [] : [contextBearer(owned.agent, context)]),
  ]
}
