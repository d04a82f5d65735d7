import { entry } from '../core/collections.js'

/** A set of a few numbers. Equal sets of one family are one object, so a union is worked out once. */
export class SmallSet {
  readonly #unions = new Map<SmallSet, SmallSet>()

  private constructor(
    readonly id: number,
    /** In rising order. */
    readonly members: readonly number[],
    private readonly family: Map<string, SmallSet>,
  ) {}

  /** The first of a new family. */
  static empty(): SmallSet {
    const family = new Map<string, SmallSet>()
    return entry(family, '', () => new SmallSet(0, [], family))
  }

  with(added: readonly number[]): SmallSet {
    const members = [...new Set([...this.members, ...added])].sort((a, b) => a - b)
    return entry(this.family, members.join(), () => new SmallSet(this.family.size, members, this.family))
  }

  union(other: SmallSet): SmallSet {
    return other === this || other.id === 0 ? this : entry(this.#unions, other, () => this.with(other.members))
  }

  isSubsetOf(other: SmallSet): boolean {
    if (other === this) return true
    let at = 0
    return this.members.every((member) => {
      at = other.members.indexOf(member, at)
      return at !== -1
    })
  }
}
