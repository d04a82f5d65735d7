import { Countdown } from '../countdown.js'

/** Names whose turn a task takes, from the widest group to the narrowest. */
export type Share = readonly unknown[]

export class QueueFull extends Error {}

interface Waiter {
  start(): void
  refuse(why: string): void
}

/** The waiters of one group. A Map keeps its order, so the first member is the one whose turn it is. */
class Group {
  size = 0
  readonly members = new Map<unknown, Group>()
  waiter: Waiter | undefined

  add([name, ...rest]: Share, waiter: Waiter): void {
    const member = this.members.get(name) ?? new Group()
    this.members.set(name, member)
    this.size++
    if (rest.length > 0) member.add(rest, waiter)
    else Object.assign(member, { size: 1, waiter })
  }

  remove([name, ...rest]: Share): void {
    const member = this.members.get(name)
    this.size--
    if (member?.size === 1) this.members.delete(name)
    else member?.remove(rest)
  }

  /** Sends each group on the way to the back of its line. */
  next(): Waiter | undefined {
    for (const [name, member] of this.members) {
      this.members.delete(name)
      this.members.set(name, member)
      return member.next()
    }
    return this.waiter
  }

  /** The latest waiter of the group that has most. */
  greediest(): Waiter | undefined {
    let most: Group | undefined
    for (const member of this.members.values()) if (member.size >= (most?.size ?? 0)) most = member
    return most ? most.greediest() : this.waiter
  }
}

/** Runs a few tasks at once. The rest wait, and groups take turns, however many tasks each has. */
export class FairQueue {
  readonly #waiting = new Group()
  #running = 0

  constructor(private readonly limits: { running: number; waiting: number; waitMs: number }) {}

  /** Rejects with `QueueFull` if the task has waited too long, or its group has to make room for others. */
  async run<T>(share: Share, task: () => Promise<T>): Promise<T> {
    if (this.#running < this.limits.running) this.#running++
    else await this.#turn(share)
    try {
      return await task()
    } finally {
      const next = this.#waiting.next()
      if (next) next.start()
      else this.#running--
    }
  }

  #turn(share: Share): Promise<void> {
    const { waiting, waitMs } = this.limits
    return new Promise((resolve, reject) => {
      const path = [...share, Symbol()]
      const leave = () => {
        clock.stop()
        this.#waiting.remove(path)
      }
      const refuse = (why: string) => {
        leave()
        reject(new QueueFull(why))
      }
      const clock = new Countdown(waitMs, () => refuse(`no turn came within ${waitMs / 1000} s`))
      this.#waiting.add(path, { start: () => resolve(leave()), refuse })
      if (this.#waiting.size > waiting) this.#waiting.greediest()?.refuse(`over ${waiting} are waiting`)
    })
  }
}
