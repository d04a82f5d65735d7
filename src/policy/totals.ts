// What a call adds to the policy's totals.
import { isNegative } from '../core/decimal.js'
import type { Facts, FirstCall } from './facts.js'
import { decimalOf, inputNamed } from './inputs.js'
import type { Skill, Total } from './model.js'
import { ofSkills } from './requirements.js'

/** Amounts are decimals; see core/decimal.ts. */
export interface Spend {
  readonly total: Total
  /** 1 for a count. Never negative. */
  readonly amount: string
  /** The total may reach this, and not pass it. A first call's input may be negative, and then nothing fits. */
  readonly max: string
}

/** For a follow-up to a task whose chain kept nothing of its first call. It matches no rule. */
export const UNKNOWN_START: FirstCall = { target: '' }

/** A first caller's call is its chain's first, unless it is a follow-up. */
export const firstCallOf = (facts: Facts): FirstCall | undefined =>
  facts.first ?? (facts.chain.ticket === 'none' ? facts : undefined)

export const totalsOf = (skills: readonly Skill[]) => ofSkills(skills, (skill) => skill.totals)

/** Undefined for an input that cannot be added up. */
export function amountOf({ sum }: Total, { inputs }: Facts): string | undefined {
  const amount = sum === undefined ? '1' : decimalOf(inputNamed(inputs, sum))
  return amount === undefined || isNegative(amount) ? undefined : amount
}

export const maxOf = ({ max }: Total, facts: Facts) =>
  typeof max === 'string' ? max : decimalOf(inputNamed(firstCallOf(facts)?.inputs, max.first))

/** A total whose amount or maximum is unknown is left out: `decide` refuses such a call. */
export function spendsOf(facts: Facts, skills: readonly Skill[]): Spend[] {
  if (facts.bareFollowUp) return []
  return totalsOf(skills).flatMap((total) => {
    const [amount, max] = [amountOf(total, facts), maxOf(total, facts)]
    return amount === undefined || max === undefined ? [] : { total, amount, max }
  })
}
