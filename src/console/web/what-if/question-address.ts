// A question as the address holds it: `#what-if?path=…&path=…&scopes=…&input.NAME=…`.
import { APPROVAL_STATES, ENDINGS } from '../../../policy/facts.js'
import type { Policy } from '../../../policy/model.js'
import { go, linkTo, linkWith, type Params, useAddress } from '../address.js'
import { firstQuestion, type Question } from './question.js'
import type { Texts } from './typed-history.js'

const VIEW = 'what-if'

const prefixed = (prefix: string, texts: Texts = new Map()) =>
  Object.fromEntries([...texts].map(([name, text]) => [prefix + name, text]))

function paramsOf({ inputs, history = {}, ...plain }: Question): Params {
  const { recentMarks, spent, first, ...plainHistory } = history
  return {
    ...plain,
    ...prefixed('input.', inputs),
    ...plainHistory,
    ...prefixed('recent.', recentMarks),
    ...prefixed('spent.', spent),
    ...prefixed('first.', first),
  }
}

function questionIn(params: URLSearchParams): Question {
  const text = (name: string) => params.get(name) ?? ''
  const texts = (prefix: string) =>
    new Map(
      [...params].flatMap(([name, value]) => (name.startsWith(prefix) ? [[name.slice(prefix.length), value]] : [])),
    )
  const [caller = '', call = '', ...later] = params.getAll('path')
  return {
    path: [caller, call, ...later],
    scopes: text('scopes'),
    people: text('people'),
    inputs: texts('input.'),
    webhook: text('webhook'),
    ended: ENDINGS.find((one) => one === text('ended')),
    history: {
      marks: params.getAll('marks'),
      recentMarks: texts('recent.'),
      spent: texts('spent.'),
      first: texts('first.'),
      subject: text('subject'),
      vetoedBy: params.getAll('vetoedBy'),
      approval: APPROVAL_STATES.find((one) => one === text('approval')),
    },
  }
}

export const linkToQuestion = (question: Question) => linkTo(VIEW, paramsOf(question))

export function useQuestion(policy: Policy) {
  const { params } = useAddress()
  const question = params.has('path') ? questionIn(params) : firstQuestion(policy)
  const change = (part: Partial<Question>) => go(linkWith(VIEW, paramsOf({ ...question, ...part })), 'edit')
  return [question, change] as const
}
