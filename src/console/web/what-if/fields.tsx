import type { InputType } from '../../../policy/schema.js'
import { wordsIn } from './question.js'
import type { Texts } from './typed-history.js'

export const MAX_SUGGESTIONS = 50

interface FieldProps {
  readonly label: string
  readonly value: string
  readonly onChange: (value: string) => void
  readonly choices?: readonly string[]
  readonly placeholder?: string
  readonly type?: 'text' | 'number'
}

export function Field({ label, value, onChange, choices = [], placeholder, type = 'text' }: FieldProps) {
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
export function Chips({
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

interface InputsProps {
  /** Goes before each input's name. */
  readonly label: string
  readonly declared: readonly (readonly [name: string, type: InputType])[]
  readonly texts: Texts | undefined
  readonly onChange: (texts: Texts) => void
}

export function InputFields({ label, declared, texts, onChange }: InputsProps) {
  const fields = declared.map(([name, type]) => {
    const value = texts?.get(name) ?? ''
    const set = (text: string) => onChange(new Map(texts).set(name, text))
    return type === 'boolean' ? (
      <label key={name}>
        <span>{`${label} ${name}`}</span>
        <select value={value} onChange={({ currentTarget }) => set(currentTarget.value)}>
          <option value="">Left out</option>
          <option>true</option>
          <option>false</option>
        </select>
      </label>
    ) : (
      <Field
        key={name}
        label={`${label} ${name}`}
        value={value}
        placeholder={type}
        type={type === 'string' ? 'text' : 'number'}
        onChange={set}
      />
    )
  })
  return <>{fields}</>
}
