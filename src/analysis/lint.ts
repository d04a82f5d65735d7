import type { Place, Problem } from '../core/problem.js'

export interface Lint extends Problem {
  readonly lint:
    | 'expired'
    | 'dead'
    | 'redundant'
    | 'untested'
    | 'unbacked'
    | 'partial'
    | 'no-why'
    | 'unreachable'
    | 'unused'
    | 'no-person'
    | 'observed'
    | 'self-approval'
    | 'restart'
    | 'no-sum'
}

export const lint = (name: Lint['lint'], place: Place, message: string, fix: string): Lint => ({
  ...place,
  lint: name,
  message,
  fix,
})
