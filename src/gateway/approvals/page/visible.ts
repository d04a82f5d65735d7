// Callers' text as HTML in which nothing can hide, or move its neighbours.
import { html, raw } from 'hono/html'

const SLICE_LENGTH = 16_384

/** Controls, format characters, odd spaces, blank glyphs, and accents piled high enough to cover another line. */
const HIDDEN = String.raw`(?![ \n])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800\ufffc\u{1d159}]|(?<=\p{M}{4})\p{M}`
const RIGHT_TO_LEFT = String.raw`(?:(?!${HIDDEN})[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufeff\u{10800}-\u{10fff}\u{1e800}-\u{1efff}])`
const SPECIAL = new RegExp(String.raw`(${HIDDEN})\1*|(${RIGHT_TO_LEFT}(?: ?${RIGHT_TO_LEFT})*)|[&<>"']`, 'gu')
const ANY_HIDDEN = new RegExp(HIDDEN, 'u')

function mark(run: string, character: string): string {
  const code = character.codePointAt(0)?.toString(16).toUpperCase().padStart(4, '0')
  const count = run.length / character.length
  return `<mark>U+${code}${count > 1 ? ` ×${count}` : ''}</mark>`
}

/** Right-to-left words are isolated, or they would reorder the numbers and punctuation around them. */
const toHtml = (text: string) =>
  text.replace(SPECIAL, (found, hidden?: string, words?: string) => {
    if (hidden) return mark(found, hidden)
    return words ? `<bdi dir="rtl">${words}</bdi>` : String(html`${found}`)
  })

export const hasHidden = (text: string) => ANY_HIDDEN.test(text)

/** For a name or a header, in which a line break is worth showing too. */
export const visible = (text: string) => raw(toHtml(text).replaceAll('\n', mark('\n', '\n')))

/** For a long text, so that its HTML is never in memory whole. */
export function* visibleSlices(text: string): Generator<string> {
  for (let start = 0, end = 0; start < text.length; start = end) {
    end = start + SLICE_LENGTH
    if ((text.codePointAt(end - 1) ?? 0) > 0xffff) end++
    yield toHtml(text.slice(start, end))
  }
}
