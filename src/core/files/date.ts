import { z } from 'zod'
import { quote } from '../text.js'

const MONTHS = 'january february march april may june july august september october november december'.split(' ')
const DAY = 86_400_000
const TIME = /(?:T|,? +)(\d{1,2}):(\d\d)(?::(\d\d)(?:\.\d+)?)? ?([ap]m)? ?(Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?$/i

/** The moment at which something ends: a day alone lasts through that day, and times are UTC unless they say. */
export const deadline = z.union([z.string(), z.number()]).transform((written, context) => {
  const moment = parseDeadline(String(written).trim())
  if (typeof moment === 'number') return moment
  context.addIssue({
    code: 'custom',
    message: `${quote(String(written))} ${moment}`,
    params: { fix: 'write the year first, as 2027-03-31 or 2027-03-31T17:00:00Z' },
  })
  return z.NEVER
})

/** A time, or why there is none. */
function parseDeadline(written: string): number | string {
  const time = TIME.exec(written)
  const parts = yearMonthDay(time ? written.slice(0, time.index) : written)
  if (typeof parts === 'string') return parts
  const [year, month, day] = parts
  const start = new Date(Date.UTC(year, month - 1, day))
  if (start.getUTCMonth() !== month - 1 || start.getUTCDate() !== day) return 'is not a day of the calendar'
  if (!time) return start.getTime() + DAY

  const [, hours, minutes, seconds = '0', half, zone = 'Z'] = time
  if (Number(hours) > (half ? 12 : 23) || Number(minutes) > 59 || Number(seconds) > 59) return 'is not a time of day'
  const hour = half ? (Number(hours) % 12) + (half.toLowerCase() === 'pm' ? 12 : 0) : Number(hours)
  const [, sign, zoneHours = '0', zoneMinutes = '0'] = /([+-])(\d\d):?(\d\d)?/.exec(zone) ?? []
  const offset = (sign === '-' ? -1 : 1) * (Number(zoneHours) * 60 + Number(zoneMinutes))
  return start.getTime() + ((hour * 60 + Number(minutes) - offset) * 60 + Number(seconds)) * 1000
}

function yearMonthDay(written: string): [number, number, number] | string {
  const words = written
    .toLowerCase()
    .replace(/^(\d{4})(\d\d)(\d\d)$/, '$1-$2-$3')
    .replace(/(?<=\d)(?:st|nd|rd|th)\b/, '')
    .split(/[\s,./-]+/)
    .filter(Boolean)
  if (words.length !== 3) return 'is not a date'
  const yearAt = words.findIndex((word) => /^\d{4}$/.test(word))
  if (yearAt === -1) return 'is ambiguous: it has no four-digit year'
  const year = Number(words[yearAt])
  const [first = '', second = ''] = words.filter((_, at) => at !== yearAt)

  if (monthNamed(first) && /^\d+$/.test(second)) return [year, monthNamed(first), Number(second)]
  if (monthNamed(second) && /^\d+$/.test(first)) return [year, monthNamed(second), Number(first)]
  if (!/^\d+$/.test(first + second) || yearAt === 1) return 'is not a date'
  const [a, b] = [Number(first), Number(second)]
  if (yearAt === 0 || b > 12 || a === b) return [year, a, b]
  return a > 12 ? [year, b, a] : 'is ambiguous: the day or the month could come first'
}

const monthNamed = (word: string) => (word.length < 3 ? 0 : MONTHS.findIndex((name) => name.startsWith(word)) + 1)
