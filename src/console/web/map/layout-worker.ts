// Loading ELK and laying out a large map would each stop the page, so both happen in a worker.
import ELK, { type ElkNode } from 'elkjs/lib/elk-api.js'
import source from 'elkjs/lib/elk-worker.min.js'

/** From a blob, because a report is one file. */
function startWorker(): Worker {
  const url = URL.createObjectURL(new Blob([source], { type: 'text/javascript' }))
  // Where a browser has Trusted Types, the page takes no plain text as a script's address.
  return new Worker(
    window.trustedTypes?.createPolicy('layout', { createScriptURL: () => url }).createScriptURL('') ?? url,
  )
}

function start() {
  const worker = startWorker()
  const elk = new ELK({ workerFactory: () => worker })
  const failure = new Promise<never>((_, reject) =>
    worker.addEventListener('error', () => reject(new Error('The browser did not run its worker.'))),
  )
  return (graph: ElkNode): Promise<ElkNode> => Promise.race([elk.layout(graph), failure])
}

let started: ReturnType<typeof start> | undefined

export function layOutInWorker(graph: ElkNode): Promise<ElkNode> {
  started ??= start()
  return started(graph)
}
