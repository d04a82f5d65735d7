import { useLayoutEffect, useMemo, useRef } from 'preact/hooks'
import { unique } from '../../../core/collections.js'
import { mistakeInEnding } from '../../../policy/described-call.js'
import { ENDINGS } from '../../../policy/facts.js'
import type { Policy } from '../../../policy/model.js'
import { type Question, skillsAt, wordsIn } from './question.js'

const MAX_SUGGESTIONS = 50

interface FieldProps {
  readonly label: string
  readonly value: string
  readonly onChange: (value: string) => void
  readonly choices?: readonly string[]
  readonly placeholder?: string
  readonly type?: 'text' | 'number'
}

function Field({ label, value, onChange, choices = [], placeholder, type = 'text' }: FieldProps) {
  const list = `choices-${encodeURIComponent(label)}`
  const offered = choices.filter((choice) => choice.includes(value)).slice(0, MAX_SUGGESTIONS)
  return (
    <div>
      <label>
        <span>{label}</span>
        <input
          {...{ type: type as 'text', value, placeholder, list }}
          step="any"
          autocomplete="off"
          spellcheck={false}
          onInput={({ currentTarget }) => onChange(currentTarget.value)}
        />
      </label>
      <datalist id={list}>
        {offered.map((choice) => (
          <option key={choice} value={choice} />
        ))}
      </datalist>
    </div>
  )
}

/** Each puts its word in a field's text, or takes it out. */
function Chips({
  words,
  text,
  onChange,
}: {
  words: readonly string[]
  text: string
  onChange: (text: string) => void
}) {
  const held = wordsIn(text)
  const toggle = (word: string) =>
    onChange((held.includes(word) ? held.filter((one) => one !== word) : [...held, word]).join(' '))
  if (words.length === 0) return null
  return (
    <div class="row">
      {words.map((word) => (
        <button key={word} type="button" class="chip" aria-pressed={held.includes(word)} onClick={() => toggle(word)}>
          {word}
        </button>
      ))}
    </div>
  )
}

interface Props {
  readonly policy: Policy
  readonly question: Question
  readonly onChange: (change: Partial<Question>) => void
}

export function QuestionForm({ policy, question, onChange }: Props) {
  const { path, scopes, people, inputs, webhook, ended } = question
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
  const asked = unique(
    skills.flatMap((skill) => [...skill.scopes, ...skill.requirements.flatMap((rule) => rule.scopes)]),
  )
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
      <Field
        label="Scopes of the last caller's token"
        value={scopes}
        placeholder="None"
        onChange={(value) => onChange({ scopes: value })}
      />
      <Chips words={asked} text={scopes} onChange={(value) => onChange({ scopes: value })} />
      {(policy.people.sets.size > 0 || people !== '') && (
        <>
          <Field label="Sets that the chain's person is in" value={people} placeholder="None" onChange={setPeople} />
          <Chips words={[...policy.people.sets.keys()].slice(0, MAX_SUGGESTIONS)} text={people} onChange={setPeople} />
        </>
      )}
      {[...new Map(skills.flatMap((skill) => skill.inputs))].map(([name, type]) => {
        const value = inputs.get(name) ?? ''
        const set = (text: string) => onChange({ inputs: new Map(inputs).set(name, text) })
        return type === 'boolean' ? (
          <label key={name}>
            <span>Input {name}</span>
            <select value={value} onChange={({ currentTarget }) => set(currentTarget.value)}>
              <option value="">Left out</option>
              <option>true</option>
              <option>false</option>
            </select>
          </label>
        ) : (
          <Field
            key={name}
            label={`Input ${name}`}
            value={value}
            placeholder={type}
            type={type === 'string' ? 'text' : 'number'}
            onChange={set}
          />
        )
      })}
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
