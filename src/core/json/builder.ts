import { foldKey, numberOf, type PartlyRead, RawJson, UNREAD, UnreadMembers } from '../json.js'
import { type Tally, WEIGHTS } from '../tally.js'
import { keyAt } from './keys.js'
import { type Listener, MAX_TOKEN_BYTES, tooLarge } from './scanner.js'
import { UNOPENED, type View } from './view.js'

const MAX_MEMBERS = 10_000
const FEW_MEMBERS = 4

interface Name {
  readonly key: string
  readonly folded: string
}

/** Recent short keys by their hash. Protocols use few, and making the strings costs more than all else. */
const names = new Array<Name | undefined>(1024).fill(undefined)

function nameAt(bytes: Buffer, start: number, end: number, hash: number): Name {
  const known = names[hash & 1023]
  if (known?.key.length === end - start - 2) {
    let at = 0
    while (at < known.key.length && known.key.charCodeAt(at) === bytes[start + 1 + at]) at++
    if (at === known.key.length) return known
  }
  const key = keyAt(bytes, start)
  const name = { key, folded: foldKey(key) }
  // Only then is each character of the key one byte of the text.
  if (key.length === end - start - 2 && key.length <= 64) names[hash & 1023] = name
  return name
}

const FAR_INDEX = 2 ** 30

/** V8 would give `{"999":1}` a list of a thousand places, unless the object has once had a far larger index. */
function keepSparse(holder: object): void {
  if (Object.hasOwn(holder, FAR_INDEX)) return
  Reflect.set(holder, FAR_INDEX, 0)
  Reflect.deleteProperty(holder, FAR_INDEX)
}

interface Frame {
  readonly outer: Frame | undefined
  readonly view: View
  readonly holder: PartlyRead | unknown[]
  /** Of the member that is being read. None in a list, or while a member is left unread. */
  name: Name | undefined
  members: number
  /** Where the unread members since the last read one begin and end. */
  runStart: number
  runEnd: number
  lastRun: UnreadMembers | undefined
}

const frameOf = (outer: Frame | undefined, view: View, holder: Frame['holder']): Frame => ({
  outer,
  view,
  holder,
  name: undefined,
  members: 0,
  runStart: -1,
  runEnd: -1,
  lastRun: undefined,
})

/** Makes values of what a view asks for, as the scanner passes it. */
export class Builder implements Listener {
  readonly #root: unknown[] = []
  #frame: Frame

  constructor(
    private readonly bytes: Buffer,
    view: View,
    private readonly tally: Tally,
  ) {
    this.#frame = frameOf(undefined, view, this.#root)
  }

  get result(): unknown {
    return this.#root[0]
  }

  key(start: number, end: number, hash: number): void {
    const frame = this.#frame
    const { only } = frame.view
    const name =
      only && frame.view.rulesOut(this.bytes[start + 1] as number) ? undefined : nameAt(this.bytes, start, end, hash)
    frame.name = only && name && !only.has(name.folded) ? undefined : name
    if (!frame.name) {
      if (frame.runStart === -1) frame.runStart = start
      return
    }
    this.#endRun()
    // Where any key is read, each may give its object a layout of its own.
    if (!only || frame.members >= FEW_MEMBERS) this.#count(WEIGHTS.key + end - start, 0)
    const initial = frame.name.key.charCodeAt(0)
    if (initial >= 0x30 && initial <= 0x39) keepSparse(frame.holder)
    if (++frame.members > MAX_MEMBERS) tooLarge(`has a protocol object of more than ${MAX_MEMBERS} members`)
  }

  enter(isList: boolean): boolean {
    const { holder, view, name } = this.#frame
    const inner = Array.isArray(holder) ? view : name && view.of(name.folded)
    if (!inner || inner === UNOPENED) return false
    const value = isList ? [] : {}
    this.#add(value, isList ? WEIGHTS.list : WEIGHTS.object)
    this.#frame = frameOf(this.#frame, inner, value)
    return true
  }

  leave(): void {
    this.#endRun()
    this.#frame = this.#frame.outer ?? this.#frame
  }

  value(start: number, end: number): void {
    const frame = this.#frame
    if (frame.runStart !== -1) frame.runEnd = end
    else {
      const value = this.#read(start, end)
      this.#add(value, value instanceof RawJson ? WEIGHTS.span : WEIGHTS.scalar + end - start)
    }
  }

  #read(start: number, end: number): unknown {
    const { bytes } = this
    const first = bytes[start] as number
    if (first === 0x22) {
      const { view, name } = this.#frame
      const isLeft = end - start > MAX_TOKEN_BYTES || (name && view.of(name.folded) === UNOPENED)
      if (isLeft) return new RawJson(bytes, start, end)
      const text = bytes.toString('utf8', start + 1, end - 1)
      return text.includes('\\') ? JSON.parse(`"${text}"`) : text
    }
    if (first === 0x7b || first === 0x5b) return new RawJson(bytes, start, end)
    if (first > 0x40) return first === 0x6e ? null : first === 0x74
    return numberOf(bytes.toString('latin1', start, end))
  }

  #count(weight: number, values: number): void {
    const excess = this.tally.add(weight, values)
    if (excess) tooLarge(excess)
  }

  #add(value: unknown, weight: number): void {
    this.#count(weight, 1)
    const { holder, name } = this.#frame
    if (Array.isArray(holder)) holder.push(value)
    else if (name?.key === '__proto__') {
      Object.defineProperty(holder, name.key, { value, enumerable: true, writable: true, configurable: true })
    } else if (name) holder[name.key] = value
  }

  #endRun(): void {
    const frame = this.#frame
    if (frame.runStart === -1 || Array.isArray(frame.holder)) return
    this.#count(WEIGHTS.object, 0)
    const run = new UnreadMembers(this.bytes, frame.runStart, frame.runEnd)
    run.after = frame.members
    if (frame.lastRun) frame.lastRun.next = run
    else frame.holder[UNREAD] = run
    frame.lastRun = run
    frame.runStart = -1
  }
}
