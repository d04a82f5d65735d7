import type { ElkNode, ElkPoint } from 'elkjs/lib/elk-api.js'
import { unique } from '../../../core/collections.js'
import type { Box, Drawing, Link } from './drawing.js'
import { layOutInWorker } from './layout-worker.js'

export interface Frame {
  readonly x: number
  readonly y: number
  readonly width: number
  readonly height: number
}

export interface Layout extends Frame {
  readonly regions: readonly (Frame & { readonly tenant: string })[]
  readonly boxes: readonly (Frame & Box)[]
  readonly links: readonly (Link & { readonly line: string })[]
}

const SPACING = {
  'elk.spacing.nodeNode': '16',
  'elk.spacing.edgeEdge': '8',
  'elk.spacing.edgeNode': '16',
  'elk.layered.spacing.nodeNodeBetweenLayers': '34',
  'elk.layered.spacing.edgeNodeBetweenLayers': '16',
  'elk.layered.nodePlacement.bk.fixedAlignment': 'BALANCED',
}

const frameOf = ({ x = 0, y = 0, width = 0, height = 0 }: Partial<Frame> = {}): Frame => ({ x, y, width, height })

/** Labels are monospaced, so their width is known without measuring. */
const nodeOf = ({ id, label, party }: Box): ElkNode => ({
  id,
  width: Math.max(party ? 124 : 168, label.length * 8 + 44),
  height: party ? 48 : 64,
})

/** An SVG path through the points, with rounded corners. */
function lineThrough(points: readonly ElkPoint[]): string {
  const toward = (from: ElkPoint, to: ElkPoint) => {
    const share = Math.min(0.5, 8 / Math.hypot(to.x - from.x, to.y - from.y))
    return `${from.x + (to.x - from.x) * share} ${from.y + (to.y - from.y) * share}`
  }
  return points
    .map((point, at) => {
      const [before, after] = [points[at - 1], points[at + 1]]
      const here = `${point.x} ${point.y}`
      return !before ? `M${here}` : !after ? `L${here}` : `L${toward(point, before)}Q${here} ${toward(point, after)}`
    })
    .join('')
}

export async function layOut({ boxes, links, packed }: Drawing): Promise<Layout> {
  const open = unique(boxes.filter(({ party }) => party).map(({ tenant }) => tenant))
  const regionOf = (tenant: string): ElkNode => ({
    id: tenant,
    layoutOptions: {
      ...SPACING,
      'elk.padding': '[top=44,left=16,bottom=16,right=16]',
      'elk.nodeSize.constraints': 'MINIMUM_SIZE',
      'elk.nodeSize.minimum': `(${tenant.length * 8 + 56},0)`,
      ...(packed && { 'elk.algorithm': 'box', 'elk.spacing.nodeNode': '8', 'elk.aspectRatio': '4' }),
    },
    children: boxes.filter((box) => box.tenant === tenant).map(nodeOf),
  })
  const graph: ElkNode = {
    id: '/',
    layoutOptions: {
      ...SPACING,
      'elk.algorithm': 'layered',
      'elk.direction': packed ? 'DOWN' : 'RIGHT',
      'elk.hierarchyHandling': packed ? 'SEPARATE_CHILDREN' : 'INCLUDE_CHILDREN',
      'elk.json.shapeCoords': 'ROOT',
      'elk.json.edgeCoords': 'ROOT',
    },
    children: [...open.map(regionOf), ...boxes.filter(({ party }) => !party).map(nodeOf)],
    edges: links.map(({ from, to }) => ({ id: `${from} ${to}`, sources: [from], targets: [to] })),
  }
  const root = await layOutInWorker(graph)
  const nodes = new Map(
    root.children?.flatMap((node) => [node, ...(node.children ?? [])]).map((node) => [node.id, node]),
  )
  const routes = new Map(root.edges?.map(({ id, sections }) => [id, sections ?? []]))
  return {
    ...frameOf(root),
    regions: open.map((tenant) => ({ tenant, ...frameOf(nodes.get(tenant)) })),
    boxes: boxes.map((box) => ({ ...box, ...frameOf(nodes.get(box.id)) })),
    links: links.map((link) => {
      const sections = routes.get(`${link.from} ${link.to}`) ?? []
      return {
        ...link,
        line: lineThrough(sections.flatMap((part) => [part.startPoint, ...(part.bendPoints ?? []), part.endPoint])),
      }
    }),
  }
}
