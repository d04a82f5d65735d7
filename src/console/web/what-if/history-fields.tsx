import { APPROVAL_STATES } from '../../../policy/facts.js'
import type { Policy } from '../../../policy/model.js'
import { Chips, Field, InputFields } from './fields.js'
import { wordsIn } from './question.js'
import { type TypedHistory, whatMatters } from './typed-history.js'

interface Props {
  readonly policy: Policy
  readonly path: readonly string[]
  readonly history: TypedHistory
  readonly onChange: (history: TypedHistory) => void
}

export function HistoryFields({ policy, path, history, onChange }: Props) {
  const asked = whatMatters(policy, path)
  const set = (change: TypedHistory) => onChange({ ...history, ...change })
  const choices = (key: 'marks' | 'vetoedBy', label: string, words: readonly string[]) =>
    words.length > 0 && (
      <fieldset>
        <legend>{label}</legend>
        <Chips words={words} text={history[key]?.join(' ') ?? ''} onChange={(text) => set({ [key]: wordsIn(text) })} />
      </fieldset>
    )
  const amount = (key: 'recentMarks' | 'spent', name: string, label: string, placeholder: string) => (
    <Field
      key={name}
      {...{ label, placeholder }}
      type="number"
      value={history[key]?.get(name) ?? ''}
      onChange={(text) => set({ [key]: new Map(history[key]).set(name, text) })}
    />
  )
  return (
    <>
      {choices('marks', "Marks that the chain bears, besides its path's", asked.marks)}
      {asked.marks.map((mark) => amount('recentMarks', mark, `Minutes since another chain bore ${mark}`, 'Never'))}
      {asked.totals.map((name) => amount('spent', name, `Already spent of ${name}`, '0'))}
      <InputFields
        label="The first call's"
        declared={asked.first}
        texts={history.first}
        onChange={(first) => set({ first })}
      />
      {asked.subject && (
        <Field label="The person's subject" value={history.subject ?? ''} onChange={(subject) => set({ subject })} />
      )}
      {choices('vetoedBy', 'Engines that refuse', asked.engines)}
      {asked.approval && (
        <label>
          <span>Approval</span>
          <select
            value={history.approval ?? ''}
            onChange={({ currentTarget }) =>
              set({ approval: APPROVAL_STATES.find((one) => one === currentTarget.value) })
            }
          >
            <option value="">Not decided</option>
            {APPROVAL_STATES.map((one) => (
              <option key={one}>{one}</option>
            ))}
          </select>
        </label>
      )}
    </>
  )
}
