import { useMemo } from 'preact/hooks'
import { cardView } from '../../../analysis/cards.js'
import { explainPath, stopNote } from '../../../analysis/explain.js'
import { Refusal } from '../../../core/refusal.js'
import { ENDING_FIX, factsOf, mistakeInEnding } from '../../../policy/described-call.js'
import type { Policy } from '../../../policy/model.js'
import { Explained } from '../explanation.js'
import { Badge, Card, Empty, Notice, Outcome, Steps, Table } from '../parts.js'
import { callOf, mistakeIn, mistakeInPerson, type Question } from './question.js'
import { useQuestion } from './question-address.js'
import { QuestionForm } from './question-form.js'
import { textsNeeded } from './unrecorded-texts.js'

function Answer({ policy, question, now }: { policy: Policy; question: Question; now: number }) {
  const call = callOf(policy, question)
  const facts = factsOf(policy, call, now)
  const explanation = explainPath(policy, call, now)
  const stop = stopNote(explanation)
  const needed = stop ? [] : textsNeeded(policy, question, facts)
  const outcome = needed.length > 0 ? <Badge tone="warn">cannot tell</Badge> : <Outcome outcome={explanation.outcome} />
  // A request for a card names no skill and no webhook.
  const card = cardView(policy, { ...facts, skill: undefined, webhook: undefined })
  return (
    <>
      <p class="card verdict-cue screen-only" aria-hidden="true">
        Outcome {outcome}
      </p>
      <Card title="Decision">
        <div class="body">
          <p class="verdict" role="status">
            {outcome} <Steps names={question.path} />
          </p>
          {stop && <Notice tone="warn">{stop}</Notice>}
          {needed.length > 0 ? (
            <Notice tone="warn">
              The decision depends on text that is not recorded. Type a value for {needed.join(' and ')}.
            </Notice>
          ) : (
            <Explained policy={policy} now={now} explanation={explanation} />
          )}
        </div>
      </Card>
      <Card title="Card" note={`What ${facts.caller} is shown of ${facts.target}`}>
        <Table
          head={['Skill or tool', 'Scopes']}
          rows={
            stop || card instanceof Refusal
              ? []
              : card.skills.map(({ id, scopes }) => [<code key={id}>{id}</code>, scopes.join(' ') || '–'])
          }
          empty={
            stop
              ? 'No chain gets far enough to ask.'
              : card instanceof Refusal
                ? `It is shown nothing (${card.reason}).`
                : 'Its card lists no skills.'
          }
        />
      </Card>
    </>
  )
}

export function WhatIf({ policy, now }: { policy: Policy; now: number }) {
  const [question, change] = useQuestion(policy)
  const mistake = useMemo(
    () => question.path.map((step) => mistakeIn(policy, step)).find(Boolean),
    [policy, question.path.join()],
  )
  const nobody = mistakeInPerson(policy, question)
  const ending = mistakeInEnding(question)
  return (
    <div class="what-if">
      <Card title="The call" note="Judged up to the first refusal">
        <QuestionForm policy={policy} question={question} onChange={change} />
      </Card>
      {mistake ? (
        <div class="card">
          <Empty title="Name a caller and each call">
            {question.path.includes('') ? 'The decision appears as you type. Nothing is sent to any agent.' : mistake}
          </Empty>
        </div>
      ) : nobody ? (
        <div class="card">
          <Empty title="No chain has this person">Here {nobody}</Empty>
        </div>
      ) : ending ? (
        <div class="card">
          <Empty title="This call has no ticket">
            Here {ending}: {ENDING_FIX}.
          </Empty>
        </div>
      ) : (
        <Answer policy={policy} question={question} now={now} />
      )}
    </div>
  )
}
