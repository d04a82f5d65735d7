/** The value at `key`, made and stored first if there is none. */
export function entry<K, V>(
  map: { get(key: K): V | undefined; set(key: K, value: V): unknown },
  key: K,
  make: () => NoInfer<V>,
): V {
  let value = map.get(key)
  if (value === undefined) {
    value = make()
    map.set(key, value)
  }
  return value
}

/** Remembers the latest result. Under load, many calls share an argument such as the millisecond. */
export function latest<In, Out>(make: (from: In) => Out): (from: In) => Out {
  let last: { from: In; made: Out } | undefined
  return (from) => {
    if (!last || last.from !== from) last = { from, made: make(from) }
    return last.made
  }
}

export const unique = <T>(items: Iterable<T>) => [...new Set(items)]

/** Orders by code unit, so that results do not depend on the locale. */
export const compareText = (a: string, b: string) => (a < b ? -1 : a > b ? 1 : 0)
