import { sizeOf, textOf } from '../core/body.js'
import { encodeJson } from '../core/json/write.js'
import { Refusal } from '../core/refusal.js'
import { errorMessage } from '../core/text.js'
import { skillsNeeded } from '../policy/lookup.js'
import type { Wire } from '../protocols/http/wire.js'
import { readInputValues } from '../protocols/inputs.js'
import type { AuditTrail } from './audit-trail.js'
import { requestBody } from './engines/dialects.js'
import type { Engine } from './engines/engine.js'
import { evaluationOf } from './engines/evaluation.js'
import { type Fetched, type Judged, Refused } from './request.js'
import type { Services } from './services.js'
import { originTenant } from './throttle.js'

const MAX_REQUEST_BYTES = 1024 * 1024
const TOO_LARGE = new Refusal('too_large', { message: 'The inputs are too large for the policy engine to be asked.' })

/** Asks the engines that a refusal names, all at once. Only `decide` turns their answers into a verdict. */
export async function askEngines(
  services: Services,
  request: Judged,
  { fields: { ask = [], rule } }: Refusal,
  trail: AuditTrail,
): Promise<Fetched | Refused | Refusal> {
  const { snapshot, facts, call, fetched } = request
  const target = snapshot.policy.parties.get(facts.target)
  if (!target) throw new Error(`${facts.target} is not in the policy`)
  const data = call.inputData
  const inputs =
    facts.inputs && data !== undefined
      ? await readInputValues(skillsNeeded(target, facts.skill), data, facts.inputs)
      : undefined
  const evaluation = evaluationOf(request, target, inputs)

  const asking = Promise.all(
    ask.map(async (name) => {
      const engine = snapshot.engines.get(name)
      if (!engine) return [name, noAnswer(name, 'it is not configured', rule)] as const
      const body = await encodeJson(requestBody(engine.config.kind, evaluation))
      if (sizeOf(body) > MAX_REQUEST_BYTES) return [name, TOO_LARGE] as const
      const answer = await measured(
        services,
        engine,
        engine.ask(textOf(body), trail.id, [originTenant(request), facts.caller]),
      ).catch((cause) => noAnswer(name, errorMessage(cause), rule))
      return [name, answer] as const
    }),
  )
  // The call would never be forwarded, so it must not go on to mark or spend.
  const outcomes = await unlessGone(request.wire, asking)
  if (!outcomes) return new Refused(request, noAnswer(ask.join(' or '), 'the caller left before it came', rule))
  const answers = outcomes.flatMap(([name, outcome]) => (outcome instanceof Refusal ? [] : [[name, outcome] as const]))
  const engines = { ...facts.engines, ...Object.fromEntries(answers) }
  const failure = outcomes.map(([, outcome]) => outcome).find((outcome) => outcome instanceof Refusal)
  // One veto settles it, whatever became of the others.
  if (failure && answers.every(([, allows]) => allows))
    return new Refused({ ...request, facts: { ...facts, engines } }, failure)
  return { ...fetched, facts: { ...fetched?.facts, engines } }
}

const unlessGone = <Result>(wire: Wire, work: Promise<Result>) =>
  new Promise<Result | undefined>((resolve, reject) => {
    const stopListening = wire.onGone(() => resolve(undefined))
    work.then(resolve, reject).finally(stopListening)
  })

const noAnswer = (name: string, cause: string, rule: string | undefined) =>
  new Refusal('unavailable', { rule, detail: `no answer from the engine ${name}: ${cause}` })

async function measured({ metrics }: Services, { name }: Engine, asking: Promise<boolean>): Promise<boolean> {
  const stop = metrics.engineDuration.startTimer({ engine: name })
  let answer = 'none'
  try {
    const allows = await asking
    answer = allows ? 'allow' : 'veto'
    return allows
  } finally {
    stop()
    metrics.engineAnswers.inc({ engine: name, answer })
  }
}
