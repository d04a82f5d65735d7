// Lets the tour stop a demo agent mid-task, so that what happens meanwhile needs no timing.
import { randomUUID } from 'node:crypto'

export interface Hold {
  /** Goes in a message's data, as `hold`. */
  id: string
  /** Lets the work go on, and settles as it does. */
  release(): Promise<string>
}

export class Holds {
  readonly #open = new Map<unknown, (work: () => Promise<string>) => Promise<string>>()

  create(): Hold {
    const id = randomUUID()
    let letGo = () => {}
    const released = new Promise<void>((resolve) => {
      letGo = resolve
    })
    let result: Promise<string> | undefined
    this.#open.set(id, (work) => {
      result = released.then(work)
      return result
    })
    const release = () => {
      this.#open.delete(id)
      letGo()
      return result ?? Promise.reject(new Error('The work never reached its agent'))
    }
    return { id, release }
  }

  /** Work that names no open hold runs at once. */
  run(id: unknown, work: () => Promise<string>): Promise<string> {
    return this.#open.get(id)?.(work) ?? work()
  }
}
