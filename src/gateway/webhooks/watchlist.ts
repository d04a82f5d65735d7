const MAX_WATCHED = 10_000

/** A direct registration. It needs no judging until the snapshot changes, `until` comes, or one of `flags` is raised. */
export interface Watched {
  readonly agent: string
  readonly id: string
  snapshot?: WeakRef<object>
  until: number
  flags: readonly string[]
  /** The id of the audit record, once it has been refused. */
  decision?: string | undefined
  failures: number
  isDeleting?: boolean
}

export const unjudged = (agent: string, id: string): Watched => ({ agent, id, until: 0, flags: [], failures: 0 })

/** The newest direct registrations, by id, which are looked at on every tick. The others wait for a sweep. */
export class Watchlist extends Map<string, Watched> {
  get hasRoom(): boolean {
    return this.size < MAX_WATCHED
  }

  add(watched: Watched): void {
    if (this.has(watched.id)) return
    const [oldest = ''] = this.keys()
    if (!this.hasRoom) this.delete(oldest)
    this.set(watched.id, watched)
  }
}
