import type { Frame, Layout } from './layout.js'

/** Left to right, and down each column. Frames of one column differ in width, so they need only overlap. */
function byColumn<T extends Frame>(frames: readonly T[]): T[] {
  const columns: T[][] = []
  let right = Number.NEGATIVE_INFINITY
  for (const frame of frames.toSorted((a, b) => a.x - b.x)) {
    if (frame.x >= right) {
      columns.push([])
      right = Number.POSITIVE_INFINITY
    }
    columns.at(-1)?.push(frame)
    right = Math.min(right, frame.x + frame.width)
  }
  return columns.flatMap((column) => column.sort((a, b) => a.y - b.y))
}

/** The name of each tenant as it is laid out, followed by those of its members. */
export const tabOrder = ({ regions, boxes }: Layout): string[] =>
  byColumn([...regions, ...boxes.filter(({ party }) => !party)]).flatMap(({ tenant }) => [
    tenant,
    ...byColumn(boxes.filter((box) => box.party && box.tenant === tenant)).map(({ id }) => id),
  ])
