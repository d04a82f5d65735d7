/** One proxy's account of its client: values by lower-case key. */
export type XfccElement = ReadonlyMap<string, readonly string[]>

const PAIR = /([A-Za-z]+)=(?:"((?:[^"\\]|\\.)*)"|([^",;]*))([,;]|$)/y

/**
 * Parses `x-forwarded-client-cert` whole, or not at all. The caller wrote everything before the last element,
 * and an unclosed quote there could swallow what the proxy added.
 */
export function parseXfcc(header: string): XfccElement[] | undefined {
  const elements: XfccElement[] = []
  let element = new Map<string, string[]>()
  PAIR.lastIndex = 0
  for (;;) {
    const [, key, quoted, plain = '', separator] = PAIR.exec(header) ?? []
    if (key === undefined) return undefined
    const values = element.get(key.toLowerCase()) ?? []
    values.push(quoted?.replace(/\\(.)/g, '$1') ?? plain)
    element.set(key.toLowerCase(), values)
    if (separator === ';') continue
    elements.push(element)
    if (separator === '') return elements
    element = new Map()
  }
}
