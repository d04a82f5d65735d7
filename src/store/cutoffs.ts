// A cutoff is a flag that can be raised again, each time with a later time. Work notes the time that it had when the work
// began, and is cut off once it has a later one. So no clock is compared with another, and nothing renews or forgets it.

const PREFIX = 'cutoff '

export const cutoffFlag = (id: string) => PREFIX + id

export const isCutoff = (flag: string) => flag.startsWith(PREFIX)

/** Stands for a cutoff among a transaction's flags, and counts as raised if that has moved past `seen`. */
export const movedPast = (cutoff: string, seen: number) => `${cutoff}@${seen}`

/** The stored flag that one of a transaction's flags stands for, and the time that it must have passed. */
export function parseFlag(asked: string): [flag: string, seen?: number] {
  if (!isCutoff(asked)) return [asked]
  const [flag = '', seen = '0'] = asked.split('@')
  return [flag, Number(seen)]
}
