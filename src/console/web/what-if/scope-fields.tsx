import { unique } from '../../../core/collections.js'
import { splitName } from '../../../core/names.js'
import { heldAt } from '../../../policy/entitlements.js'
import { skillsAt } from '../../../policy/history.js'
import type { Policy } from '../../../policy/model.js'
import { Chips, Field } from './fields.js'

interface Props {
  readonly policy: Policy
  readonly path: readonly string[]
  readonly scopes: string
  readonly onChange: (scopes: string) => void
}

/** Only a token's scopes can be chosen. Those of a caller without one come from the policy. */
export function ScopeFields({ policy, path, scopes, onChange }: Props) {
  const [caller, target] = path.slice(-2).map((step) => policy.parties.get(splitName(step).agent))
  const skills = skillsAt(policy, path.at(-1))
  if (caller && !caller.identity.oauth) {
    const held = target && unique(skills.flatMap((skill) => heldAt(caller, 'scopes', target, skill)))
    return (
      <small>
        {caller.name} has no token, so its scopes come from the policy.
        {held && ` Here it holds ${held.join(', ') || 'none'}.`}
      </small>
    )
  }
  const asked = unique(skills.flatMap((skill) => [skill, ...skill.requirements]).flatMap((one) => one.scopes))
  return (
    <>
      <Field label="Scopes of the last caller's token" value={scopes} placeholder="None" onChange={onChange} />
      <Chips words={asked} text={scopes} onChange={onChange} />
    </>
  )
}
