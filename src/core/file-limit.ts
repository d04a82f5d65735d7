/** For reloads, the store, the audit log, issuers, and the admin and console listeners. */
const RESERVE = 256

let known: number | undefined

/** How many files the process may have open. Node has already raised the soft limit to the hard one. */
export function fileLimit(): number {
  if (known !== undefined) return known
  // Otherwise the report looks up the name of every peer.
  const report = Object.assign(process.report, { excludeNetwork: true }).getReport()
  const { userLimits } = report as { userLimits?: { open_files: { soft: number | 'unlimited' } } }
  known = Number(userLimits?.open_files.soft) || Number.POSITIVE_INFINITY
  return known
}

/** The descriptors for each side of the gateway: callers' connections, and those to upstreams. */
export const socketsPerSide = () => Math.floor(Math.max(fileLimit() - RESERVE, fileLimit() / 2) / 2)

export const connectionLimit = (wanted: number) => Math.min(wanted, socketsPerSide())
