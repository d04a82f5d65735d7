/** What `map` holds for this key, made on first use. */
export function remembered(map, key, make) {
  if (!map.has(key)) map.set(key, make())
  return map.get(key)
}
