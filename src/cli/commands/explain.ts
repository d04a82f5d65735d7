import { type Command, Option } from 'commander'
import { z } from 'zod'
import { auditLines, parseRecord, type ReadRecord } from '../../analysis/audit-reader.js'
import { type Explanation, explain, explainPath, explainReading, stopNote } from '../../analysis/explain.js'
import { type NewBreach, newBreaches } from '../../analysis/new-breaches.js'
import { recordedFacts } from '../../analysis/recorded-facts.js'
import { readTexts, SAME_OUTCOME, unknownTextNote } from '../../analysis/recorded-texts.js'
import { errorMessage, oneLine, quote } from '../../core/text.js'
import { type DescribedCall, factsOf, mistakeInPeople } from '../../policy/described-call.js'
import { callersOf, ENDINGS, type Ending, type Facts } from '../../policy/facts.js'
import type { Policy } from '../../policy/model.js'
import { NOT_KNOWN } from '../../policy/work-checks.js'
import { earlierNotes } from '../earlier-notes.js'
import { addHistoryOptions, type HistoryOptions, pairsOption, readHistory, readInputs } from '../history-options.js'
import { keysOption, loadKeys } from '../keys-option.js'
import { print, printJson } from '../output/formats.js'
import { loadPolicy, partyNamed, peopleOption, policiesOption, scopesOption, setsNamed } from '../policy-source.js'

interface Options extends HistoryOptions {
  policies: string
  scopes?: string[]
  people?: string[]
  subject?: string
  input?: string[]
  webhook?: string
  ended?: Ending
  decision?: string
  audit?: string
  keys?: string[]
  json?: boolean
}

const MARKS = { passed: '✓', observed: '!', failed: '✗', 'not reached': '·' }

export function registerExplain(program: Command): void {
  const command = program
    .command('explain')
    .description('show each check of a call, the rule that decided, and the smallest change that would allow it')
    .argument('[path...]', 'the first caller, then each call')
    .addOption(policiesOption())
    .addOption(scopesOption("the scopes of the last caller's token"))
    .addOption(peopleOption("the sets that the chain's person is in").conflicts('decision'))
    .addOption(new Option('--subject <subject>', "the subject of the chain's person").conflicts('decision'))
    .addOption(pairsOption('--input <name=value>', 'an input of the last call'))
    .option('--webhook <url>', 'a webhook that the last call registers')
    .addOption(
      new Option('--ended <how>', "how the work that the last caller's ticket came with has ended")
        .choices(ENDINGS)
        .conflicts('decision'),
    )
  addHistoryOptions(command)
  command
    .option('--decision <id>', 'explain this decision instead, from --audit')
    .option('--audit <file>', 'an audit log')
    .addOption(keysOption())
    .option('--json', 'print JSON')
    .action(async (path: string[], options: Options) => {
      const record = options.decision === undefined ? undefined : await findRecord(options.decision, options.audit)
      const policy = await loadPolicy(options.policies).catch((error: unknown) => {
        if (!record) throw error
        printRecord(record, options.json)
        const advice =
          'The checks need a policy that loads. Name one with --policies PATH, such as a checkout of the last good revision.'
        throw new Error(`${errorMessage(error)}\n\n${advice}`)
      })
      const call = record ? undefined : describe(policy, path, options)
      const given = record ? recordedFacts(record) : call && factsOf(policy, call, Date.now())
      const keys = await loadKeys(options.keys)
      const reading = record && given && readTexts(policy, record, given, keys)
      const facts = reading?.facts ?? given
      const recorded = record && { outcome: record.reason ?? 'allow', policy: record.policy }
      if (!facts) {
        // Refused before the policy was asked, or failed after it had allowed.
        process.exitCode = record?.reason ? 1 : 0
        const cause = record?.detail ?? (record && approversNote(record))
        if (options.json) return printJson({ outcome: recorded?.outcome, cause, recorded })
        return print(
          `${recorded?.outcome}: ${oneLine(cause ?? 'no rule was needed')}\nThe record holds no call for the policy to judge.`,
        )
      }

      if (reading?.unknown.length) {
        process.exitCode = 1
        const cause = `${unknownTextNote(reading.unknown)} ${keys.advice}`
        if (options.json) return printJson({ outcome: 'cannot_tell', cause, recorded })
        const was = `It was decided as ${recorded?.outcome} under policy ${recorded?.policy}.`
        return print([`${pathOf(facts).join(' → ')}: cannot_tell`, cause, was].map(oneLine).join('\n'))
      }

      const explanation = call
        ? explainPath(policy, call, facts.now)
        : reading
          ? explainReading(policy, reading)
          : explain(policy, facts)
      const { proposed, ...shown } = explanation
      const breaches = newBreaches(policy, proposed, facts.now)
      const notes = [
        stopNote(explanation),
        reading?.open.length && `${unknownTextNote(reading.open)} ${SAME_OUTCOME} ${keys.advice}`,
        ...(record && options.audit ? await earlierNotes(record, options.audit) : []),
        record?.facts?.person && `The person is ${record.facts.person.subject}, of ${record.facts.person.issuer}.`,
        recorded &&
          recorded.policy !== policy.hash &&
          `It was decided as ${recorded.outcome} under another policy, ${recorded.policy}.`,
        recorded?.policy === policy.hash &&
          recorded.outcome !== explanation.outcome &&
          `It was still refused, as ${recorded.outcome}: ${record?.detail}`,
        record?.reason === 'unavailable' &&
          explanation.outcome === 'unavailable' &&
          record.detail !== explanation.cause &&
          record.detail &&
          `The record gives the cause: ${record.detail}`,
        call && explanation.cause?.endsWith(NOT_KNOWN) && "Give the first call's inputs with --first NAME=VALUE.",
      ].filter((note) => typeof note === 'string')
      process.exitCode = explanation.outcome === 'allow' ? 0 : 1
      if (options.json) printJson({ ...shown, breaches, recorded, notes })
      else print(report(call?.path ?? pathOf(facts), explanation, breaches, notes))
    })
}

/** What a record says beyond the facts that a policy judges. */
const verdict = z.object({
  chain: z.array(z.string()).catch([]),
  rule: z.string().nullish().catch(undefined),
  approval: z
    .object({
      id: z.string(),
      decisions: z.array(z.object({ decision: z.string(), by: z.object({ sub: z.string() }) })),
    })
    .optional()
    .catch(undefined),
  fallback: z
    .object({ lastGood: z.string(), added: z.array(z.string()), more: z.number().optional() })
    .optional()
    .catch(undefined),
})

type FullRecord = ReadRecord & z.output<typeof verdict>

const approversNote = ({ approval }: FullRecord) =>
  approval?.decisions.length
    ? `${approval.decisions.map(({ decision, by }) => `${by.sub} chose to ${decision}`).join(' and ')} request ${approval.id}`
    : undefined

function printRecord(
  { chain, target, skill, reason, rule, detail, policy, fallback }: FullRecord,
  json?: boolean,
): void {
  const path = target === null ? chain : [...chain, skill === undefined ? target : `${target}/${skill}`]
  const outcome = reason ?? 'allow'
  const added = [...(fallback?.added ?? []), ...(fallback?.more ? [`${fallback.more} more`] : [])].join(', ')
  const lines = [
    `${path.join(' → ')}: ${outcome}`,
    detail,
    rule && `Decided by ${rule}`,
    `This is what the record says. Its policy was ${policy}.`,
    fallback && `A fallback was in force: the last good policy ${fallback.lastGood}, with ${added || 'no rule'} added.`,
  ]
  if (json) printJson({ outcome, cause: detail, recorded: { outcome, policy, path, rule, fallback } })
  else print(lines.flatMap((line) => (line ? [oneLine(line)] : [])).join('\n'))
}

async function findRecord(id: string, audit: string | undefined): Promise<FullRecord> {
  if (audit === undefined) throw new Error('--decision needs --audit FILE')
  for await (const line of auditLines(audit)) {
    const record = line.includes(id) ? parseRecord(line) : undefined
    if (record?.id.startsWith(id) && id.length >= 8) return { ...record, ...verdict.parse(JSON.parse(line.trim())) }
  }
  throw new Error(`${audit} has no decision ${quote(id)}; give at least its first 8 characters`)
}

function describe(policy: Policy, path: readonly string[], options: Options): DescribedCall {
  const { scopes = [], people, subject, input, webhook, ended } = options
  if (path.length < 2) throw new Error('give the first caller and at least one call, or --decision and --audit')
  for (const name of path) partyNamed(policy, name)
  const nobody = mistakeInPeople(policy, { path, subject })
  if (nobody) throw new Error(nobody)
  const inputs = readInputs(policy, path.at(-1), '--input', input) ?? {}
  const sets = setsNamed(policy, path, people)
  return { path, scopes, people: sets, subject, webhook, ended, inputs, ...readHistory(policy, path, options) }
}

const pathOf = (facts: Facts) => [
  ...callersOf(facts),
  facts.skill === undefined ? facts.target : `${facts.target}/${facts.skill}`,
]

function report(
  path: readonly string[],
  { outcome, checks, observed, cause, rules, people, changes }: Explanation,
  breaches: readonly NewBreach[],
  notes: readonly string[],
): string {
  const blocks = [
    [`${path.join(' → ')}: ${outcome}`, ...notes],
    checks.flatMap(({ check, result }) => [
      `  ${MARKS[result]} ${check}`,
      ...(result === 'failed' ? [`      ${cause}`] : []),
    ]),
    observed ? ['It passes only because of unsafeObserve:', ...observed.map((lack) => `  ${lack}`)] : [],
    people.length > 0
      ? [
          "Is the chain's person in these sets?",
          ...people.map(({ set, holds, why, rules }) => `  ${set} (${rules.join(', ')}): ${holds}, as ${why}`),
        ]
      : [],
    rules.map(({ id, at, why }) => `Decided by ${id} (${at})${why ? `: ${why}` : ''}`),
    changes.length > 0
      ? ['The smallest change that would allow it:', ...changes.map((change, at) => `  ${at + 1}. ${change}`)]
      : [],
    breaches.map(({ message }) => message),
  ]
  return blocks
    .filter((lines) => lines.length > 0)
    .map((lines) => lines.map(oneLine).join('\n'))
    .join('\n\n')
}
