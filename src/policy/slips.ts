/** Whether `written` is `word` but for its case, and one letter that is added, lost, changed or swapped. */
export function isSlipOf(word: string, written: string): boolean {
  const [a, b] = [word.toLowerCase(), written.toLowerCase()]
  let at = 0
  while (at < a.length && a[at] === b[at]) at++
  const restIsSame = (inA: number, inB: number) => a.slice(at + inA) === b.slice(at + inB)
  const isSwapped = a[at] === b[at + 1] && a[at + 1] === b[at] && restIsSame(2, 2)
  return isSwapped || restIsSame(1, 1) || restIsSame(0, 1) || restIsSame(1, 0)
}
