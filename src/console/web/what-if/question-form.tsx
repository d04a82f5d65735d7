import { useLayoutEffect, useMemo, useRef } from 'preact/hooks'
import { mistakeInEnding, mistakeInPeople } from '../../../policy/described-call.js'
import { ENDINGS } from '../../../policy/facts.js'
import { skillsAt } from '../../../policy/history.js'
import type { Policy } from '../../../policy/model.js'
import { Chips, Field, InputFields, MAX_SUGGESTIONS } from './fields.js'
import { HistoryFields } from './history-fields.js'
import type { Question } from './question.js'
import { ScopeFields } from './scope-fields.js'

interface Props {
  readonly policy: Policy
  readonly question: Question
  readonly onChange: (change: Partial<Question>) => void
}

export function QuestionForm({ policy, question, onChange }: Props) {
  const { path, scopes, people, inputs, webhook, ended, history = {} } = question
  const [callers, targets] = useMemo(() => {
    const parties = [...policy.parties.values()]
    return [parties.filter(({ kind }) => kind === 'agent'), parties.flatMap(({ skills }) => [...skills.values()])].map(
      (list) => list.map(({ name }) => name),
    )
  }, [policy])
  const form = useRef<HTMLFormElement>(null)
  const length = useRef(path.length)
  useLayoutEffect(() => {
    if (path.length !== length.current) form.current?.querySelectorAll('input')[path.length - 1]?.focus()
    length.current = path.length
  }, [path.length])
  const skills = skillsAt(policy, path.at(-1))
  const sets = [...policy.people.sets.values()].filter((set) => !mistakeInPeople(policy, { path, people: [set] }))
  const setPeople = (value: string) => onChange({ people: value })
  return (
    <form ref={form} class="body fields" onSubmit={(event) => event.preventDefault()}>
      {path.map((step, at) => (
        <Field
          key={at}
          label={at === 0 ? 'First caller' : `Call ${at}`}
          value={step}
          choices={at === 0 ? callers : targets}
          placeholder={at === 0 ? 'tenant/agent' : 'tenant/agent/skill'}
          onChange={(value) => onChange({ path: path.with(at, value.trim()) })}
        />
      ))}
      <div class="row">
        <button type="button" onClick={() => onChange({ path: [...path, ''] })}>
          Add a call
        </button>
        <button type="button" disabled={path.length <= 2} onClick={() => onChange({ path: path.slice(0, -1) })}>
          Remove the last
        </button>
      </div>
      <ScopeFields {...{ policy, path, scopes }} onChange={(value) => onChange({ scopes: value })} />
      {(sets.length > 0 || people !== '') && (
        <>
          <Field label="Sets that the chain's person is in" value={people} placeholder="None" onChange={setPeople} />
          <Chips words={sets.slice(0, MAX_SUGGESTIONS).map(({ name }) => name)} text={people} onChange={setPeople} />
        </>
      )}
      <InputFields
        label="Input"
        declared={[...new Map(skills.flatMap((skill) => skill.inputs))]}
        texts={inputs}
        onChange={(texts) => onChange({ inputs: texts })}
      />
      <HistoryFields {...{ policy, path, history }} onChange={(value) => onChange({ history: value })} />
      <Field label="Webhook" value={webhook} placeholder="None" onChange={(value) => onChange({ webhook: value })} />
      <label>
        <span>The last caller's work</span>
        <select
          value={ended ?? ''}
          onChange={({ currentTarget }) => onChange({ ended: ENDINGS.find((one) => one === currentTarget.value) })}
        >
          <option value="">Has not ended</option>
          {ENDINGS.map((one) => (
            <option key={one} value={one} disabled={mistakeInEnding({ path, ended: one }) !== undefined}>
              {one}
            </option>
          ))}
        </select>
      </label>
    </form>
  )
}
