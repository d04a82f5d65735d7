/** Counts the callers that have given up on an upstream since its last answer. */
export class Unanswered {
  #left = 0
  #cancelled = 0

  /** A caller that cancels may hang up too, and is one caller still. */
  get count(): number {
    return Math.max(this.#left, this.#cancelled)
  }

  noteLeft(): void {
    this.#left++
  }

  /** An MCP client with a session gives up by saying so, and keeps its connection open. */
  noteCancelled(): void {
    this.#cancelled++
  }

  clear(): void {
    this.#left = 0
    this.#cancelled = 0
  }
}
