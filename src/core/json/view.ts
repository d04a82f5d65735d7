import { foldKey } from '../json.js'

/** For a member whose text is of no interest, and may be long. */
export const UNOPENED = 'unopened'
type Members = Readonly<Record<string, View | typeof UNOPENED>>

/**
 * What to read of an object, or of each item of a list. Members are known by their folded names, so a look-alike is
 * read too. An object or a list that the view does not name stays `RawJson`.
 */
export class View {
  readonly #members = new Map<string, View | typeof UNOPENED>()
  /** The folded names of the members that are read, if not all are. */
  readonly only: ReadonlySet<string> | undefined
  readonly #initials: ReadonlySet<number>

  /** With `only`, other members than those and the named ones are left unread. */
  constructor(members: Members = {}, only?: readonly string[]) {
    this.opening(members)
    this.only = only && new Set([...only.map(foldKey), ...this.#members.keys()])
    this.#initials = new Set([...(this.only ?? [])].map((name) => name.charCodeAt(0)))
  }

  /** For a view that names itself. */
  opening(members: Members): this {
    for (const [name, view] of Object.entries(members)) this.#members.set(foldKey(name), view)
    return this
  }

  of(folded: string): View | typeof UNOPENED | undefined {
    return this.#members.get(folded)
  }

  /** Whether its first byte shows that a key is none of `only`. */
  rulesOut(byte: number): boolean {
    const isLetter = (byte | 0x20) >= 0x61 && (byte | 0x20) <= 0x7a
    return (isLetter || (byte >= 0x30 && byte <= 0x39)) && !this.#initials.has(byte | 0x20)
  }
}

/** Reads an object's or a list's own texts and numbers. */
export const FLAT = new View()

/** Gives each name the same view. */
export const viewing = (names: string, view: View | typeof UNOPENED): Members =>
  Object.fromEntries(names.split(' ').map((name) => [name, view]))
