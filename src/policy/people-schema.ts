import { z } from 'zod'
import { closed, text } from '../core/files/fields.js'

const mistake = (message: string, fix: string) => ({ message, params: { fix } })
const NO_WILDCARD = mistake('"*" is no wildcard here', 'a rule without `people` holds for everyone')
const exact = text
  .refine((value) => value !== '*', NO_WILDCARD)
  .refine(
    (value) => !value.startsWith('*@'),
    mistake('"*" is no wildcard here', 'name a claim that all these people share, such as a group'),
  )
  .refine((value) => value === value.trim(), mistake('has a space at one end, and is compared exactly', 'remove it'))

const scalarHint = ({ input }: { input?: unknown }) =>
  Array.isArray(input)
    ? 'takes one value. For any of several, define a set for each and list those in the rule'
    : typeof input === 'object' && input !== null
      ? 'takes one value. Write a nested claim as a dotted path, such as realm_access.roles'
      : undefined

const claimValue = z.union([z.boolean(), z.number(), z.string({ error: scalarHint }).pipe(exact)])

const onlySubject = exact
  .refine(
    (value) => !value.includes(','),
    mistake(
      'this is one subject with a comma in it',
      'write several as [a, b], or put this one in brackets and quotes',
    ),
  )
  .refine(
    // YAML also joins lines that lack their dashes with spaces.
    (value) => value.includes(',') || !/\S\s+\S/.test(value),
    mistake(
      'this is one subject with a space in it',
      'write several as [a, b], or put this one in brackets and quotes',
    ),
  )

export const peopleSet = closed({
  issuer: text.describe('A name under `issuers` in gateway.yaml.'),
  claims: z
    .record(text, claimValue)
    .refine((claims) => Object.keys(claims).length > 0, 'needs a claim')
    .optional()
    .describe("Claims that the person's token must all hold, by name or dotted path."),
  // `[]` is nobody. Were it an error, taking the last member out would leave the last good policy, and them, in force.
  subjects: z
    .union([z.array(exact), onlySubject])
    .transform((value) => [value].flat())
    .optional()
    .describe('The people, by their identifiers.'),
  why: z.string().nullish().describe('The reason, for reviewers and auditors.'),
})
  .refine(({ claims, subjects }) => claims || subjects, 'needs claims or subjects')
  .refine(
    ({ claims, subjects }) => !(claims && subjects),
    mistake('has both claims and subjects', 'define two sets, and list both in the rule'),
  )
